"""Tests, classifiers and distances for any profiles."""
