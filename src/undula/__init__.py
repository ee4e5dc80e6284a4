"""From video of C. elegans to midlines, features and a report."""
