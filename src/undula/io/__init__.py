"""Every file format."""

import lazy_loader

# Lazily, so that importing a module of this package does not load every reader.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
