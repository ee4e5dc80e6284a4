"""The routes of one open study: how far it has come, its forms, and the commands that they run."""

from collections import Counter
from contextlib import suppress
from threading import Lock
from typing import Any

from undula.analyses.listing import analysis_names, summary_of
from undula.app import commands, forms
from undula.app.files import PREVIEW, file_routes, served_file
from undula.app.forms import Values
from undula.app.labels import label_routes, label_values
from undula.app.memory import StudyMemory, recent_studies, remember_study
from undula.app.scale import (
    calibrations,
    calibrations_in_sheet,
    keep_given_calibration,
    scale_routes,
)
from undula.app.study import Study
from undula.app.tasks import Runner, Task, shell_command
from undula.commands.plot.command import figure_titles
from undula.io.atomic import stamp_of
from undula.io.local_server import Request, Route, page_text
from undula.model.errors import UndulaError
from undula.model.wording import counted
from undula.study.fingerprints import hash_of
from undula.study.stored_analyses import StoredAnalyses
from undula.viewer.server import ViewerRoutes
from undula.viewer.updater import tables_are_behind


class Workflow:
    """Answers the page of one study.

    Attributes
    ----------
    routes
        Its requests, as `LocalServer` takes them, without the viewer's.
    """

    def __init__(self, study: Study) -> None:
        self.study, self._lock = study, Lock()
        self._memory = StudyMemory(study.results)
        self._runner = Runner(self._record)
        self._started_with: Values | None = None
        self._previewing: dict[str, str] = {}
        self._viewer: ViewerRoutes | None = None
        self._edits_checked: tuple[object, bool] = None, False
        self.routes: dict[str, Route] = {
            **label_routes(study),
            **scale_routes(study),
            **file_routes(study),
            "GET /study": self._state,
            "GET /recordings": self._recordings,
            "GET /groups": lambda _: [*label_values(study).items()],
            "GET /form": self._form,
            "GET /tasks": lambda _: self._memory.tasks,
            "GET /edits": self._edits,
            "GET /analyses": lambda _: {name: summary_of(name) for name in analysis_names()},
            "GET /findings": self._findings,
            "GET /figures/titles": lambda _: figure_titles(study.results),
            "POST /step": self._note_step,
            "POST /search": lambda _: study.search_again(),
            "POST /draft": self._save_draft,
            "POST /start": self._start,
            "POST /stop": lambda _: self._runner.stop(),
        }

    def viewer_routes(self) -> dict[str, Route]:
        """Return the viewer's routes, which exist only once there are tracks."""
        with self._lock:
            self._viewer = self._viewer or ViewerRoutes(self.study.store)
        return self._viewer.routes

    def close(self) -> None:
        """End any command, and close the viewer."""
        self._runner.stop("interrupted")
        if self._viewer:
            self._viewer.close()

    def _state(self, _: Request) -> dict[str, Any]:
        study, control = self.study, self._values("run").get("control")
        study.use_stills("stills" in self._values("run"))
        statuses = Counter(entry.status for entry in study.entries)
        state = {
            "name": page_text(study.folder.name or study.folder),
            "folder": page_text(study.folder),
            "results": page_text(study.results),
            "step": recent_studies().get(str(study.folder), ""),
            "recordings": len(study.recordings),
            "tracked": statuses["done"] + statuses["cut"],
            "failed": statuses["failed"],
            "control": control,
            "has_stored_control": bool(study.read_settings().control),
            "has_preview": bool(served_file(study, PREVIEW)),
            "preview_changes": self._preview_changes(),
            "has_report": bool(served_file(study, "report.html")),
            "has_mixed_options": len({repr(entry.overrides) for entry in study.entries}) > 1,
            "changes": self._changes(statuses["waiting"]),
        }
        try:
            scales = [values.get("um_per_px") for values in calibrations(study).values()]
            return state | {"scaled": sum(map(bool, scales)), "columns": [*label_values(study)]}
        except UndulaError as error:  # the other screens still work
            return state | {"scaled": 0, "columns": [], "sheet_error": page_text(error)}

    def _changes(self, waiting: int) -> list[str]:
        """Return the reasons why the results, if there are any, need another run."""
        study, changes = self.study, []
        if not study.entries:
            return []
        known = {path for entry in study.entries for path in entry.all_paths}
        new = sum(str(source.files[0]) not in known for source in study.recordings)
        if waiting + new:
            changes.append(f"{counted(waiting + new, 'recording')} still to be processed")
        elif self._has_unfinished_run():
            changes.append("a run has begun and not finished")
        if study.has_changed_sheet():
            changes.append("the labels or the scale have changed")
        if study.has_outdated_features():
            changes.append("the tables and the report lack an earlier change")
        elif self._is_behind_edits():
            changes.append("tracks were edited")
        if self._values("run") != commands.stored_values(study, "run"):
            changes.append("the control or the options have changed")
        return changes

    def _preview_inputs(self) -> dict[str, str]:
        """Return a hash of each thing that a preview depends on, by its name for the user."""
        study, values = self.study, self._values("preview")
        options = sorted(each for each in values.items() if each[0] != "jobs")
        inputs = {
            "the settings": hash_of(options),
            "the recordings": hash_of([*map(study.name_of, study.recordings)]),
        }
        with suppress(UndulaError):  # the page names a damaged sheet
            inputs["the scale or the frame rate"] = hash_of(calibrations_in_sheet(study))
        return inputs

    def _preview_file(self) -> str:
        return hash_of(stamp_of(self.study.results / PREVIEW))

    def _preview_changes(self) -> list[str]:
        """Return what has changed since the preview, unless that was made outside the app."""
        then = self._memory.previewed
        if then.get("file") != self._preview_file():
            return []
        return [name for name, now in self._preview_inputs().items() if now != then.get(name)]

    def _has_unfinished_run(self) -> bool:
        # A run stores the new labels and options first, and writes the report last.
        task, store = self._memory.tasks.get("run"), self.study.store
        is_cut_short = task is not None and task.outcome != "finished"
        return is_cut_short and stamp_of(store.report) < stamp_of(store.settings)

    def _is_behind_edits(self) -> bool:
        # The check reads every recording, so it is repeated only after an edit or a command.
        store = self.study.store
        if (stamps := (store.edit_stamps(), stamp_of(store.log))) != self._edits_checked[0]:
            self._edits_checked = stamps, tables_are_behind(store)
        return self._edits_checked[1]

    def _recordings(self, _: Request) -> dict[str, list[str]]:
        found = self.study.found
        return {
            "names": [*map(self.study.name_of, found.sources)],
            "errors": [*map(page_text, found.errors)],
        }

    def _note_step(self, request: Request) -> None:
        remember_study(self.study.folder, str(request.body.get("step"))[:100])

    def _values(self, command: str) -> Values:
        draft = self._memory.drafts.get(command)
        if command == "preview":  # it shows what a run would do, so it has the run's options
            draft = self._values("run") | (draft or {})
        if draft is None:
            return commands.stored_values(self.study, command)
        return forms.values_of(commands.options_of(command), draft)

    def _shown(self, command: str) -> str:
        arguments = commands.command_line(self.study, command, self._values(command), "pdf")
        return shell_command(arguments, self.study.folder)

    def _form(self, request: Request) -> dict[str, Any]:
        command = request.query.get("command", "")
        fields = commands.form_of(self.study, command)
        return {"fields": fields, "values": self._values(command), "shown": self._shown(command)}

    def _save_draft(self, request: Request) -> str:
        """Change some of a form's values, and return its command as it would be typed."""
        command, changes = str(request.body.get("command")), request.body.get("values")
        options = commands.options_of(command)
        if not isinstance(changes, dict):
            raise UndulaError("A form's values must be given by name.")
        with self._lock:
            values = forms.values_of(options, self._values(command) | changes)
            if command == "preview":
                of_run = forms.values_of(commands.options_of("run"), self._values("run") | changes)
                self._memory.drafts["run"] = of_run
                values = {name: value for name, value in values.items() if name not in of_run}
            self._memory.drafts[command] = values
            self._memory.save()
        return self._shown(command)

    def _start(self, request: Request) -> dict[str, Task]:
        study, command = self.study, str(request.body.get("command"))
        with self._lock:
            self._runner.check_idle()
            values = self._values(command)
            if command == "run":
                study.search_again()
                keep_given_calibration(study)
            elif command == "preview":
                study.search_again()
                self._previewing = self._preview_inputs()
            arguments = commands.command_line(study, command, values, request.body.get("format"))
            self._started_with = values
            self._runner.start(arguments, study.folder)
        return self._memory.tasks

    def _record(self, task: Task) -> None:
        command, memory = task.arguments[0], self._memory
        memory.tasks[command] = task
        # The results now have these values, and a later command in a terminal may change them.
        is_stored = task.outcome == "finished" and command not in ("preview", "plot")
        if is_stored and memory.drafts.get(command) == self._started_with:
            del memory.drafts[command]
        if command == "preview" and task.outcome == "finished":
            memory.previewed = self._previewing | {"file": self._preview_file()}
        memory.save()

    def _edits(self, _: Request) -> dict[str, Any]:
        study = self.study
        return {
            "edited": len(study.store.edit_stamps()),
            "shown": shell_command(["view", study.typed_path(study.results)], study.folder),
        }

    def _findings(self, request: Request) -> dict[str, Any] | None:
        command, stored = request.query.get("command", ""), StoredAnalyses(self.study.store)
        if command not in stored.records or not stored.records[command].section:
            return None
        section = stored.section(command)
        return {
            "findings": section.findings,
            "warnings": section.warnings,
            "is_outdated": stored.is_outdated(command),
        }
