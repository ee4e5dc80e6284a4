"""Microscope files, whose images also differ in stage position, channel and z plane."""
