"""The files of other programs, a module for each. `formats` tells them apart."""
