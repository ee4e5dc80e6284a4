"""Videos, TIFF stacks and image sequences."""
