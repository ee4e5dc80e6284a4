"""Segment a frame into blobs and measure them, with parameters calibrated on sampled frames."""
