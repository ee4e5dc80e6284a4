"""The file formats of other trackers and cameras. `formats` lists them."""
