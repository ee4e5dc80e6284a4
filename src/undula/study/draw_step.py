"""The step that draws what the report shows of one recording."""

from dataclasses import dataclass
from pathlib import Path

from undula.io.stored.page import write_page
from undula.report.page_builder import build_page
from undula.study.feature_steps import MeasureStep, measured_inputs
from undula.study.regions import regions_as_stored
from undula.study.steps import Step
from undula.study.stored_recording import StoredRecording


@dataclass(frozen=True)
class DrawStep(Step):
    """Writes ``page.h5``. It follows the steps that check and measure the tracks."""

    name = "page"
    code = ("undula.report", *MeasureStep.all_code())

    def path(self, stored: StoredRecording) -> Path:
        return stored.folder.page(stored.id)

    def inputs(self, stored: StoredRecording) -> object:
        return measured_inputs(stored), stored.entry.recording.stimuli, stored.entry.notes

    def compute(self, stored: StoredRecording, fingerprint: str) -> None:
        tracking = stored.tracking
        regions = regions_as_stored(tracking, stored.shapes, stored.calibration.um_per_px)
        page = build_page(
            stored.recording, tracking, stored.series, stored.entry.notes, regions=regions
        )
        write_page(self.path(stored), page.to_json(), {"fingerprint": fingerprint})
