"""Learning from a user's examples of worms that were missed, and of objects that are no worms."""
