"""Estimate lifespans or times to paralysis, and test them against a control."""
