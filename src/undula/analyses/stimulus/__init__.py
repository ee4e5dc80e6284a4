"""Align time series to stimuli, and test the responses against a control."""
