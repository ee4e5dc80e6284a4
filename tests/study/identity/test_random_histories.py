"""Whatever is done to the files between runs, each video keeps its own tracks, edits and labels."""

import csv
import os
import random
import shutil
from itertools import count
from pathlib import Path

import pytest

import undula
from undula.io.stored.edits import Edit, add_edit, read_history
from undula.io.stored.results_folder import ResultsFolder
from undula.io.stored.tracks import read_tracks

NAMES = [Path("videos", folder, f"MVI_{n}.tif") for folder in ("card", "disk") for n in (1, 2, 3)]


class Lab:
    """A person who handles files carelessly, and what the results must then hold of each video."""

    def __init__(self, write_film, seed, sheet):
        self.write_film, self.random, self.sheet = write_film, random.Random(seed), sheet
        self.numbers = count(1)
        self.files, self.archive, self.rows = {}, set(), {}
        self.ids, self.labels, self.edits = {}, {}, {}

    def film(self):
        self.put(next(self.numbers))

    def copy(self):
        self.put(self.random.choice([*self.files.values()]))

    def restore(self):
        self.put(self.random.choice(sorted(self.archive)))

    def put(self, number):
        path = self.random.choice(NAMES)
        self.write_film(path, number)
        os.utime(path, (0, 0))  # as a camera without a clock does
        self.files[path] = number
        self.archive.add(number)

    def move(self):
        old, new = self.random.choice([*self.files]), self.random.choice(NAMES)
        new.parent.mkdir(exist_ok=True)
        self.files[old.replace(new)] = self.files.pop(old)

    def swap(self):
        first, second = self.random.choices([*self.files], k=2)
        if first != second:
            first.replace("spare")
            second.replace(first)
            Path("spare").replace(second)
            self.files[first], self.files[second] = self.files[second], self.files[first]

    def delete(self):
        if len(self.files) > 1:
            (path := self.random.choice([*self.files])).unlink()
            del self.files[path]

    def move_study(self):
        """Go on in a copy of everything, with or without the original left behind."""
        old = Path.cwd()
        os.chdir(shutil.copytree(old, old.with_name(f"copy{next(self.numbers)}")))
        if self.random.random() < 0.5:
            shutil.rmtree(old)

    def edit(self):
        number = self.random.choice([*self.ids])
        edit = Edit(kind="scale", um_per_px=float(number))
        add_edit(ResultsFolder("out").edits(self.ids[number]), edit)
        self.edits.setdefault(number, []).append(edit)

    def relabel(self, *, delete=False):
        path, number = self.random.choice([*self.files.items()])
        has_row = not self.sheet or number in dict(self.rows.values())
        delete = delete and has_row
        label = self.labels[number] = None if delete else f"{number}-{next(self.numbers)}"
        if self.sheet:
            self.rows = {at: row for at, row in self.rows.items() if row[0] != number}
            self.rows |= {path: (number, label)} if label else {}
            lines = [f"{at},{text}\n" for at, (_, text) in self.rows.items()]
            Path(self.sheet).write_text("file,strain\n" + "".join(lines))
        else:
            with Path("out/study.csv").open(newline="") as file:
                rows = [*csv.DictReader(file)]
            with Path("out/study.csv").open("w", newline="") as file:
                writer = csv.DictWriter(file, [*rows[0]])
                writer.writeheader()
                for row in rows:
                    if row["recording"] != self.ids[number]:
                        writer.writerow(row)
                    elif label:
                        writer.writerow(row | {"strain": label})

    def run(self):
        is_given = self.rows and self.random.random() < 0.5
        is_given = is_given or (self.rows and not ResultsFolder("out").read_settings().sheet)
        results = undula.track("videos", "out", sheet=self.sheet if is_given else None, jobs=1)
        assert results.failures == []
        folder, expected = ResultsFolder("out"), {*self.ids, *self.files.values()}
        entries = folder.read_entries()
        numbers = [read_tracks(folder.tracks(entry.id)).tracks[0].id for entry in entries]
        assert sorted(numbers) == sorted(expected)
        for number, entry in zip(numbers, entries, strict=True):
            assert (entry.id, entry.status) == (self.ids.setdefault(number, entry.id), "done")
            assert entry.recording.labels.get("strain") == self.labels.get(number)
            assert read_history(folder.edits(entry.id)).edits == self.edits.get(number, [])
            if number in self.files.values():
                assert self.files[entry.source.relative_to(Path.cwd())] == number


@pytest.mark.parametrize("sheet", [None, "sheet.csv"])
@pytest.mark.parametrize("seed", range(3))
def test_no_track_edit_or_label_is_lost_or_given_to_another_film(film, monkeypatch, seed, sheet):
    Path("study").mkdir()
    monkeypatch.chdir("study")
    lab = Lab(film, seed, sheet)
    lab.film()
    changes = [lab.film, lab.copy, lab.restore, lab.move, lab.swap, lab.delete] * 2
    for _ in range(10):
        for change in lab.random.choices([*changes, lab.move_study], k=lab.random.randint(1, 3)):
            change()
        lab.run()
        lab.edit()
        if lab.random.random() < 0.7:
            lab.relabel(delete=lab.random.random() < 0.2)
            lab.run()
    assert sorted(film.tracked) == sorted(lab.ids)
