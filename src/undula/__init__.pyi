# The public names. Python reads this list too, and imports each name when it is first used.

from .analyses.chemotaxis.command import chemotaxis as chemotaxis
from .analyses.classify.command import classify as classify
from .analyses.compare.command import compare as compare
from .analyses.curve.command import curve as curve
from .analyses.embed.command import embed_recordings as embed_recordings
from .analyses.embed.search import similar_clips as similar_clips
from .analyses.motifs.command import find_motifs as find_motifs
from .analyses.network.command import network as network
from .analyses.phases.command import phases as phases
from .analyses.screen.command import screen as screen
from .analyses.stimulus.command import stimulus as stimulus
from .analyses.survival.command import survival as survival
from .analyses.thrashing.command import thrashing as thrashing
from .commands.export.command import export as export
from .commands.fetch.command import fetch as fetch
from .commands.fetch.search import search_database as search_database
from .commands.plot.command import figure_titles as figure_titles
from .commands.plot.command import plot as plot
from .commands.preview import preview as preview
from .commands.run import measure as measure
from .commands.run import run as run
from .commands.run import track as track
from .commands.run import write_report as write_report
from .commands.simulation import demo as demo
from .commands.simulation import save_simulation as save_simulation
from .commands.simulation import simulate_study as simulate_study
from .commands.simulation import simulate_video as simulate_video
from .io import open_frames as open_frames
from .live import follow as follow
from .model.errors import InputError as InputError
from .model.errors import UndulaError as UndulaError
from .model.profiles import Profiles as Profiles
from .model.track import Track as Track
from .model.tracking import Tracking as Tracking
from .study.execution.cluster import cluster as cluster
from .study.loading import load as load
from .study.loading import read_tierpsy_summary as read_tierpsy_summary
from .study.loading import read_tracks as read_tracks
from .study.naming import explain as explain
from .study.naming import feature_names as feature_names
from .study.progress import Progress as Progress
from .study.results import Results as Results
from .tracking import track_frames as track_frames
from .viewer import view as view

__version__: str
