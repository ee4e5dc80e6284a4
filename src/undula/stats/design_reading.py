"""Inference of a study's design from its label columns. Every analysis calls `read_design`.

A column with a standard name, such as ``day`` or ``plate``, has that meaning. The role of any other
follows from its structure. It may describe the groups, be a condition, collect the replicates of
one group into units, or be a block that several groups share. Where the labels are ambiguous, as
when numbering may restart, the measurements decide: rows of one plate or animal are alike.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from undula.model.errors import UndulaError
from undula.model.label_names import (
    are_readings,
    describes_groups,
    holds_own_animals,
    kind_of,
    words_of,
)
from undula.model.wording import counted, typed
from undula.stats.contrasts import FACTORS
from undula.stats.design import Design
from undula.stats.design_draft import DesignDraft, are_alike, quoted
from undula.stats.grouping import codes, is_nested, linked
from undula.stats.t_tests import MIN_UNITS

_MIN_FEATURES = 5
_MANY_GROUPS = 10  # with this many, a column that follows the groups is a description, not a batch


def read_design(
    labels: Any,
    by: str,
    values: np.ndarray,
    *,
    within: Sequence[str] = (),
    block: Sequence[str] = (),
    unit: str | None = None,
) -> Design:
    """Infer the blocks, units and conditions of a table from its labels.

    Parameters
    ----------
    labels
        Text columns by name: a data frame, or a dict.
    by
        The column of the groups. If there is none of that name, all rows are one group.
    values
        (rows, features), used where the labels are ambiguous.
    within, block, unit
        The user's choice of condition columns, block columns and unit column, if any.

    Returns
    -------
    Design
        Its `notes` and `warnings` say how the labels were interpreted.

    Raises
    ------
    UndulaError
        If the role of a column cannot be inferred.

    Examples
    --------
    >>> labels = {"strain": list("aaaabbbb"), "batch": list("11223344")}
    >>> read_design(labels, "strain", np.zeros((8, 1))).units.tolist()
    [0, 0, 1, 1, 2, 2, 3, 3]
    """
    return _DesignReader(labels, by, values, list(within), list(block), unit).design()


class _DesignReader(DesignDraft):
    """Assigns a role to each column. Each step depends on the earlier ones."""

    def design(self) -> Design:
        self.check_blanks()
        self.fill_blank_labels()
        self.drop_descriptions()
        self.find_named_conditions()
        if self.finds_units:
            self.resolve_wells()
            self.find_nested_units()
            self.resolve_worms()
        self.find_repeated_measures()
        if self.finds_units:
            self.find_renumbered_units()
        if self.finds_blocks:
            self.find_blocks()
        if self.finds_units:
            self.resolve_plates()
            self.resolve_repeat_recordings()
            self.resolve_days()
        return self.finished()

    def check_blanks(self) -> None:
        """Refuse a label that may have been typed only on the first row of its block."""
        plate = ["plate"] if self.finds_units else []
        for name in [*self.blocks, *plate, *self.undecided]:
            text = self.text(name)[self.has_group]
            blank = text == ""
            if blank.all() or 2 * blank.sum() < len(blank):
                continue
            given, recordings = codes(text[~blank]), self.recordings[self.has_group][~blank]
            is_typed_once = given.any() and is_nested(given, recordings)
            if is_typed_once or name in self.blocks:
                raise UndulaError(
                    f"`{name}` is blank in {blank.sum():,} of {counted(len(blank), 'row')}, so it "
                    f"is not known which belong together. Type it on every row, or give --ignore "
                    f"{typed(name)}."
                )
            if name in self.undecided and kind_of(name) == "unknown" and not given.any():
                self.undecided.remove(name)  # a comment on a few rows

    def fill_blank_labels(self) -> None:
        """Give a distinct label to each recording that lacks a plate, well or worm."""
        for name in filter(self.has, ("plate", "well", "worm")):
            is_blank = self.labels[name] == ""
            if is_blank.any():
                filler = np.strings.add("unlabelled ", self.recordings.astype(str))
                self.relabel(name, np.where(is_blank, filler, self.labels[name]))

    def restates_groups(self, name: str) -> bool:
        """Return whether a column, which never varies within a group, only describes the groups."""
        by, code = self.code(self.by), self.code(name)
        others = [n for n in (*FACTORS, *self.conditions) if not is_nested(self.code(n), by)]
        pairs = set(zip(self.text(self.by), self.text(name), strict=True))
        names_group = all({*words_of(group)} < {*words_of(label)} for group, label in pairs)
        return (
            describes_groups(name)
            or kind_of(self.by) == "batch"
            or (names_group and kind_of(name) != "batch")
            or all(words_of(group) == words_of(label) for group, label in pairs)
            or is_nested(self.code(*others), code)  # it is constant in each comparison
            or is_nested(code, self.current_design().replicates)
        )

    def drop_descriptions(self) -> None:
        """Drop the columns that never vary within a group, unless they are batches."""
        cell, unclear = self.cell, []
        for name in [column for column in self.undecided if is_nested(cell, self.code(column))]:
            if not self.restates_groups(name):
                if kind_of(name) == "batch":
                    continue
                if kind_of(name) == "unknown" and self.code(self.by).max() + 1 < _MANY_GROUPS:
                    unclear.append(name)
                else:
                    self.warnings.append(
                        f"`{name}` changes together with `{self.by}`, so either could cause a "
                        "difference."
                    )
            self.undecided.remove(name)
        if unclear and self.finds_blocks and self.finds_units:
            raise UndulaError(
                f"{quoted(unclear)} never varies within a group. If it marks batches, no test can "
                f"tell them from `{self.by}`; give --unit {typed(unclear[0])} for the effect "
                "sizes. If it only describes the groups, give --ignore "
                f"{' --ignore '.join(map(typed, unclear))}."
            )

    def add_condition(self, name: str) -> None:
        self.conditions.append(name)
        self.undecided.remove(name)

    def find_named_conditions(self) -> None:
        """Make a condition of each column that is named like one and that groups share."""
        for name in [column for column in self.undecided if kind_of(column) == "condition"]:
            is_replicated = 2 * (self.code(self.by, name).max() + 1) <= len(self.values)
            if is_nested(self.cell, self.code(name)):
                self.undecided.remove(name)  # the same condition under another name
            elif is_replicated and self.is_shared(name) and not are_readings(self.text(name)):
                self.add_condition(name)

    def resolve_wells(self) -> None:
        """Separate the wells of one plate that have one name under different cameras."""
        if not (self.has("well") and self.has("plate")):
            return
        columns = ("day", "plate", "well", "age", "window", *self.conditions)
        position, contents = self.code(*columns), self.code("strain", "treatment", "dose")
        is_mixed = not is_nested(position, contents)
        for name in self.undecided:
            code = self.code(name)
            is_camera = kind_of(name) == "part" and is_nested(self.code("recording"), code)
            explains = is_mixed and is_nested(codes(position, code), contents)
            if explains or (is_camera and not is_nested(position, code)):
                self.split_labels("well", code)
                self.notes.append(f"Wells of one name are different wells where `{name}` differs.")
                return
        if is_mixed and self.has("recording"):
            recording = self.code("recording")
            if self.are_alike(codes(position, contents), units=recording) is False:
                self.split_labels("well", recording)
                self.notes.append("Wells of one name are different wells in each recording.")

    def is_position(self, name: str) -> bool:
        """Return whether a column names parts of a multi-well plate, such as cameras or rows."""
        plate = self.code("day", "plate" if self.has("plate") else "recording")
        is_part = self.has("well") and not is_nested(plate, self.code(name))
        return is_part and kind_of(name) != "batch"

    def find_nested_units(self) -> None:
        """Make a unit of each label that only one group has."""
        for name in list(self.undecided):
            if not is_nested(self.code(name), self.code(self.by)) or self.is_position(name):
                continue
            self.undecided.remove(name)
            text, replicates = self.text(name), self.current_design().replicates
            code = codes(text, np.where(text == "", replicates, 0))
            if not is_nested(code, replicates):
                self.clusters[name] = code
        if self.has("plate"):
            for cluster in self.enclosing_clusters("plate"):
                self.split_labels("plate", cluster)

    def resolve_worms(self) -> None:
        """Make worm labels distinct if the numbering restarts in each recording, unit or day."""
        if not self.has("worm"):
            return
        animal, enclosing_clusters = self.code("strain", "worm"), self.enclosing_clusters("worm")
        if self.has("recording") and not is_nested(self.code("recording", "well"), animal):
            enclosing_clusters.append(self.code("recording", "well"))
        location = codes(self.code(*self.blocks), *enclosing_clusters)
        if is_nested(codes(animal, self.group), location):
            return
        # A label that no other group uses is a name, and an animal with several ages was followed.
        is_name = is_nested(self.code("worm"), self.code(self.by))
        is_followed = is_name or not is_nested(animal, self.code("age"))
        is_twice_at_once = not is_nested(codes(animal, self.cell, self.code("day")), location)
        if is_followed and not enclosing_clusters:
            return
        given = codes(location, self.code("plate"), self.cell)
        if (is_twice_at_once and not is_name) or (
            self.are_alike(codes(animal, self.group), given, units=animal) is False
        ):
            self.split_labels("worm", location)
            self.notes.append("Worms are numbered anew, so equal labels are different animals.")

    def subjects(self) -> list[tuple[str, np.ndarray]]:
        """Return the sets of rows that may be of the same worms, with the column that says so."""
        subjects = list(self.clusters.items())
        has_mixed_plates = not is_nested(self.code("day", "plate"), self.group)
        for name, columns in [
            ("recording", ["recording", "well"]),
            ("worm", ["day", "plate", "well", "worm"]),
            ("plate", ["day", "plate", "well"] if has_mixed_plates else ["day", "plate"]),
            ("well", ["day", "plate", "well"]),
        ]:
            if self.has(name):
                subjects.append((name, codes(self.code(*columns), self.group)))
        return subjects

    def find_repeated_measures(self) -> None:
        """Make a condition of each column that varies within a replicate, whatever its name."""
        for name in list(self.undecided):
            code, kind = self.code(name), kind_of(name)
            for column, subject in self.subjects():
                if is_nested(subject, code):
                    continue
                is_certain = column not in ("plate", "well", "worm") or (
                    kind != "batch" and is_nested(self.code(column), self.group)
                )
                level = codes(code, self.cell)
                is_other_animal = column == "worm" and holds_own_animals(name)
                if not is_certain and (
                    (is_other_animal and not is_nested(self.code("worm"), self.group))
                    or self.are_alike(subject, level, units=subject) is False
                ):
                    self.split_labels(column, code)  # its numbering restarts
                    continue
                # Repeats of one measurement are averaged, unless their order has an effect.
                may_repeat = kind == "batch" or are_readings(self.text(name))
                is_repeat = kind == "part" or (
                    may_repeat and not self.are_alike(level, subject, units=subject)
                )
                if self.is_shared(name) and not is_repeat:
                    self.add_condition(name)
                else:
                    self.undecided.remove(name)
                break

    def find_renumbered_units(self) -> None:
        """Make units of labels that groups share only because each numbers its own from 1."""
        names = [name for name in reversed(self.undecided) if not self.is_position(name)]
        trials = [(names, self.blocks)] if len(names) > 1 else []
        trials += [([name], self.blocks) for name in names]
        trials += [([name], []) for name in names if self.blocks]
        for columns, blocks in trials:
            if not {*columns} <= {*self.undecided}:
                continue
            shared = codes(self.code(*blocks, *columns), *self.enclosing_clusters(columns[0]))
            code, units = codes(shared, self.group), self.current_design().units
            # With few features the test has little power, so batches are assumed to matter.
            is_assumed = (
                self.values.shape[1] < _MIN_FEATURES
                and all(kind_of(name) == "batch" for name in columns)
                and shared.max() + 1 >= MIN_UNITS
                and self.current_design().unit_name == "replicate"
            )
            if not is_nested(code, units) and (
                is_assumed or self.are_alike(code, shared, units=units)
            ):
                self.clusters[" and ".join(columns)] = code
                self.notes.append(
                    f"Groups share the labels of {quoted(columns)}, but one group's rows with the "
                    f"same label {'may be' if is_assumed else 'are'} alike, so they count once."
                )
                self.find_repeated_measures()

    def find_blocks(self) -> None:
        """Compare within the labels that groups share, if those have an effect."""
        for name in self.undecided:
            code, units = self.code(name), self.current_design().units
            is_known = is_nested(self.code(*self.blocks), code) or is_nested(code, units)
            if is_known or not is_nested(units, code):
                continue
            # One replicate of each group under a label may be a pair, or merely a row number.
            has_replicates = not is_nested(codes(code, self.cell), units)
            is_evident = kind_of(name) == "batch" and has_replicates and not self.blocks
            if not (is_evident or self.are_alike(code, units=units)):
                if name not in self.clusters:
                    self.notes.append(f"`{name}` is no block, as it has no evident effect.")
            elif self.is_position(name) and linked(code, self.group).any():
                self.warnings.append(
                    f"`{name}` has an effect, but some groups share none, so it cannot be allowed "
                    f"for. Spread each group over the plate."
                )
            elif 2 * self.count_shared_rows(*self.blocks, name) < self.count_shared_rows(
                *self.blocks
            ):
                self.clusters[name] = codes(self.code(*self.blocks, name), self.group)
            else:
                self.blocks = [*self.blocks, name]

    def resolve_plates(self) -> None:
        """Make plate labels distinct if each group numbers its plates from 1."""
        plates = self.code(*self.blocks, "plate")
        has_layout = self.has("well") and is_nested(codes(plates, self.code("well")), self.group)
        if not self.has("plate") or has_layout or is_nested(plates, self.group):
            return
        code, replicates = codes(plates, self.group), self.current_design().replicates
        if is_nested(code, replicates):
            are_apart = self.are_alike(plates, units=replicates) is False
        else:
            are_apart = bool(self.are_alike(code, plates, units=replicates))
        if are_apart:
            self.split_labels("plate", self.group)
            self.notes.append(
                "Several groups have the same plate label, but their measurements do not look like "
                "those of one plate, so each group's plates count as its own."
            )

    def resolve_repeat_recordings(self) -> None:
        """Merge the recordings of a plate or well recorded again, such as on another day."""
        is_whole = self.has("plate") and is_nested(self.code(*self.blocks, "plate"), self.group)
        name = "well" if self.has("well") and not is_whole else "plate"
        if not self.has(name):
            return
        contents = self.code("strain", "treatment", "dose")
        code = codes(self.code("plate", name), contents if name == "well" else self.code())
        units = self.current_design().units
        if name == "plate":  # its rows of one day are alike in any case
            units = linked(units, codes(self.code(*self.blocks), code, self.group))
        # With the same contents in several groups, a well is compared with itself.
        is_paired = name == "well" and self.has("plate") and self.by in self.varying_within(code)
        cluster = codes(code, self.group)
        if is_paired or (
            not is_nested(cluster, units) and self.are_alike(cluster, units=units) is not False
        ):
            self.clusters[name] = code
            self.notes.append(f"A {name} that was recorded again under the same label counts once.")

    def resolve_days(self) -> None:
        """Merge a group's rows of one day if they look like animals from one unlabelled plate."""
        design = self.current_design()
        if design.days is None or design.plates is not None or self.clusters:
            return
        code, given = codes(design.days, self.group), [self.cell, design.days]
        if (
            design.names["replicate"] == "replicate"
            and not is_nested(code, design.units)
            and are_alike(self.values, code, given=given, units=design.units, strict=True)
        ):
            self.clusters["batch"] = code
            self.notes.append(
                f"The rows of one group and one {quoted(self.blocks)} are alike, as if from one "
                "plate, so they count as one batch. A column of plates would settle that."
            )
