"""Find the behaviours that worms repeat, and profile each replicate by them."""
