"""WCON, the Worm tracker Commons Object Notation."""
