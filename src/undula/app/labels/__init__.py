"""The labelling screen: a table of labels that is kept the same as ``study.csv``."""

from undula.app.labels.routes import label_routes, label_values, read_labels, write_calibration

__all__ = ["label_routes", "label_values", "read_labels", "write_calibration"]
