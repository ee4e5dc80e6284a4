"""Test how each group differs from the control."""
