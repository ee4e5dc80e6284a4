"""Compare each well with itself, before, during and after a stimulus."""
