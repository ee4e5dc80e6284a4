"""Live tracking of one worm, under a camera that follows it."""
