"""The commands that are not analyses, as Python functions."""
