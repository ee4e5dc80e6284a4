"""Geometry of midlines and bodies, shared by every method."""
