"""Map the plates of a screen, check its quality, and rank its hits."""
