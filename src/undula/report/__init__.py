"""The offline report and the overlay, made from model objects alone.

`build_page` reduces one recording to a small `RecordingPage`, which can be stored as JSON;
`render_report` joins such pages into one HTML file. `draw_overlay` marks worms on video frames.
"""

from undula.report.document import render_report, with_sections
from undula.report.methods import Procedure
from undula.report.overlay import Overlay, draw_overlay
from undula.report.page import PAGE_VERSION, Failure, RecordingPage, build_page

__all__ = [
    "PAGE_VERSION",
    "Failure",
    "Overlay",
    "Procedure",
    "RecordingPage",
    "build_page",
    "draw_overlay",
    "render_report",
    "with_sections",
]
