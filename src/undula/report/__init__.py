"""The offline report, the preview page and the video overlay, made from model objects alone.

`build_page` reduces one recording to a small `RecordingPage`, which can be stored as JSON.
`render_report` joins such pages into one HTML file. `draw_overlay` draws tracks on video frames.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
