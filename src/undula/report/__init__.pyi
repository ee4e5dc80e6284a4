from .document import render_report as render_report
from .document import with_analyses as with_analyses
from .methods import Procedure as Procedure
from .overlay import Overlay as Overlay
from .overlay import draw_overlay as draw_overlay
from .page import Failure as Failure
from .page import RecordingPage as RecordingPage
from .page_builder import build_page as build_page
