"""Fit a response over dose, time or repeated stimuli, for its EC50, half-time or rate."""
