"""Turn the worms' pixels into vectors for pose and behaviour, and profile each replicate."""
