"""Classifiers, cross-validation and recursive feature elimination."""
