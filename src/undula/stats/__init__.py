"""The statistics that analyses share: study designs, tests, classifiers and feature selection."""
