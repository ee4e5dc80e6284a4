"""From video of C. elegans to midlines, features and a report.

Examples
--------
>>> import undula
>>> results = undula.run("videos", "results", sheet="videos/sheet.csv")
>>> results.features.groupby("strain")["length_50th"].median().idxmin()
'dumpy'
"""

import lazy_loader

__version__ = "0.1.0.dev0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
