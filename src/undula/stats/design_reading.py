"""The design of a study, read from its label columns. Every analysis calls `read_design`.

A column with an agreed name, such as ``day`` or ``plate``, means what it says. Any other is read
by its structure: it may describe the groups, mark a condition, gather the replicates of one group
into units, or be a block that several groups share. Where labels can be read in two ways, as when
numbering may start anew, the measurements decide: the rows of one plate or animal are alike.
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
from undula.stats.cluster_test import are_alike
from undula.stats.contrasts import FACTORS
from undula.stats.design import Design
from undula.stats.design_draft import Draft, quoted
from undula.stats.grouping import codes, is_nested, linked
from undula.stats.t_tests import LEAST_UNITS

_ENOUGH_FEATURES = 5
_MANY_GROUPS = 10  # nobody gives each of so many a batch of its own, but many annotate them


def read_design(
    labels: Any,
    by: str,
    values: np.ndarray,
    *,
    within: Sequence[str] = (),
    block: Sequence[str] = (),
    unit: str | None = None,
) -> Design:
    """Return how the rows of a table were gathered, with sentences that say how that was read.

    Parameters
    ----------
    labels
        Text columns by name: a data frame, or a dict.
    by
        The column of the groups. If there is none of that name, all rows are one group.
    values
        (rows, features), which settle labels that can be read in two ways.
    within, block, unit
        The user's own choice of conditions, and as for `find_design` of blocks and units.

    Raises
    ------
    UndulaError
        If only the user can know what a column is.

    Examples
    --------
    >>> labels = {"strain": list("aaaabbbb"), "batch": list("11223344")}
    >>> read_design(labels, "strain", np.zeros((8, 1))).units.tolist()
    [0, 0, 1, 1, 2, 2, 3, 3]
    """
    return _Reader(labels, by, values, list(within), list(block), unit).design()


class _Reader(Draft):
    """Gives each column a role, in steps that build on each other."""

    def design(self) -> Design:
        self.check_blanks()
        self.label_the_rest()
        self.set_descriptions_aside()
        self.find_named_conditions()
        if self.finds_units:
            self.tell_wells_apart()
            self.find_nested_units()
            self.resolve_worms()
        self.find_repeated_measures()
        if self.finds_units:
            self.find_renumbered_units()
        if self.finds_blocks:
            self.find_blocks()
        if self.finds_units:
            self.resolve_plates()
            self.resolve_refilming()
            self.resolve_days()
        return self.finished()

    def check_blanks(self) -> None:
        """Refuse a label that may have been typed only on the first row of its block."""
        plate = ["plate"] * self.finds_units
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
                self.undecided.remove(name)  # a mark on a few rows

    def label_the_rest(self) -> None:
        """Give each recording that lacks a plate, well or worm one of its own."""
        for name in filter(self.has, ("plate", "well", "worm")):
            if (is_blank := self.labels[name] == "").any():
                own = np.strings.add("unlabelled ", self.recordings.astype(str))
                self.relabel(name, np.where(is_blank, own, self.labels[name]))

    def restates_groups(self, name: str) -> bool:
        """Return whether a column, which never varies within a group, only describes the groups."""
        by, own = self.code(self.by), self.code(name)
        others = [n for n in (*FACTORS, *self.conditions) if not is_nested(self.code(n), by)]
        pairs = set(zip(self.text(self.by), self.text(name), strict=True))
        names_group = all({*words_of(group)} < {*words_of(label)} for group, label in pairs)
        return (
            describes_groups(name)
            or kind_of(self.by) == "batch"
            or (names_group and kind_of(name) != "batch")
            or all(words_of(group) == words_of(label) for group, label in pairs)
            or is_nested(self.code(*others), own)  # it is constant in each comparison
            or is_nested(own, self.so_far().replicates)
        )

    def set_descriptions_aside(self) -> None:
        """Drop the columns that never vary within a group, unless they are batches."""
        cell, unclear = self.cell, []
        for name in [each for each in self.undecided if is_nested(cell, self.code(each))]:
            if not self.restates_groups(name):
                if kind_of(name) == "batch":
                    continue
                if kind_of(name) == "unknown" and self.code(self.by).max() + 1 < _MANY_GROUPS:
                    unclear.append(name)
                else:
                    self.doubts.append(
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

    def keep_apart(self, name: str) -> None:
        self.conditions.append(name)
        self.undecided.remove(name)

    def find_named_conditions(self) -> None:
        for name in [each for each in self.undecided if kind_of(each) == "condition"]:
            is_replicated = 2 * (self.code(self.by, name).max() + 1) <= len(self.values)
            if is_nested(self.cell, self.code(name)):
                self.undecided.remove(name)  # the same condition under another name
            elif is_replicated and self.is_shared(name) and not are_readings(self.text(name)):
                self.keep_apart(name)

    def tell_wells_apart(self) -> None:
        """Separate the wells of one plate that have one name under different cameras."""
        if not (self.has("well") and self.has("plate")):
            return
        place = ("day", "plate", "well", "age", "window", *self.conditions)
        spot, contents = self.code(*place), self.code("strain", "treatment", "dose")
        is_mixed = not is_nested(spot, contents)
        for name in self.undecided:
            own = self.code(name)
            is_camera = kind_of(name) == "part" and is_nested(self.code("recording"), own)
            explains = is_mixed and is_nested(codes(spot, own), contents)
            if explains or (is_camera and not is_nested(spot, own)):
                self.refine("well", own)
                self.notes.append(f"Wells of one name are different wells where `{name}` differs.")
                return
        if is_mixed and self.has("recording"):
            recording = self.code("recording")
            if self.are_alike(codes(spot, contents), units=recording) is False:
                self.refine("well", recording)
                self.notes.append("Wells of one name are different wells in each recording.")

    def is_position(self, name: str) -> bool:
        """Return whether a column marks parts of a plate of wells, as a camera or a row does."""
        plate = self.code("day", "plate" if self.has("plate") else "recording")
        is_part = self.has("well") and not is_nested(plate, self.code(name))
        return is_part and kind_of(name) != "batch"

    def find_nested_units(self) -> None:
        """Make a unit of each label that only one group has."""
        for name in list(self.undecided):
            if not is_nested(self.code(name), self.code(self.by)) or self.is_position(name):
                continue
            self.undecided.remove(name)
            text, replicates = self.text(name), self.so_far().replicates
            own = codes(text, np.where(text == "", replicates, 0))
            if not is_nested(own, replicates):
                self.clusters[name] = own
        if self.has("plate"):
            for holder in self.holders("plate"):
                self.refine("plate", holder)

    def resolve_worms(self) -> None:
        """Tell worms apart if they are numbered anew in each recording, unit or day."""
        if not self.has("worm"):
            return
        animal, holders = self.code("strain", "worm"), self.holders("worm")
        if self.has("recording") and not is_nested(self.code("recording", "well"), animal):
            holders.append(self.code("recording", "well"))
        place = codes(self.code(*self.blocks), *holders)
        if is_nested(codes(animal, self.group), place):
            return
        # A label that no other group uses is a name, and an animal with several ages was followed.
        is_name = is_nested(self.code("worm"), self.code(self.by))
        is_followed = is_name or not is_nested(animal, self.code("age"))
        is_twice_at_once = not is_nested(codes(animal, self.cell, self.code("day")), place)
        if is_followed and not holders:
            return
        given = codes(place, self.code("plate"), self.cell)
        if (is_twice_at_once and not is_name) or (
            self.are_alike(codes(animal, self.group), given, units=animal) is False
        ):
            self.refine("worm", place)
            self.notes.append("Worms are numbered anew, so equal labels are different animals.")

    def subjects(self) -> list[tuple[str, np.ndarray]]:
        """Return the sets of rows that may be of the same worms, with the column that says so."""
        found = list(self.clusters.items())
        holds_groups = not is_nested(self.code("day", "plate"), self.group)
        for name, columns in [
            ("recording", ["recording", "well"]),
            ("worm", ["day", "plate", "well", "worm"]),
            ("plate", ["day", "plate", *(["well"] if holds_groups else [])]),
            ("well", ["day", "plate", "well"]),
        ]:
            if self.has(name):
                found.append((name, codes(self.code(*columns), self.group)))
        return found

    def find_repeated_measures(self) -> None:
        """Keep apart the labels that vary within a replicate, whatever they are called."""
        for name in list(self.undecided):
            own, kind = self.code(name), kind_of(name)
            for column, subject in self.subjects():
                if is_nested(subject, own):
                    continue
                is_certain = column not in ("plate", "well", "worm") or (
                    kind != "batch" and is_nested(self.code(column), self.group)
                )
                level = codes(own, self.cell)
                is_other_animal = column == "worm" and holds_own_animals(name)
                if not is_certain and (
                    (is_other_animal and not is_nested(self.code("worm"), self.group))
                    or self.are_alike(subject, level, units=subject) is False
                ):
                    self.refine(column, own)  # its labels start anew
                    continue
                # Repeats of one measurement are averaged, unless their order has an effect.
                may_repeat = kind == "batch" or are_readings(self.text(name))
                is_repeat = kind == "part" or (
                    may_repeat and not self.are_alike(level, subject, units=subject)
                )
                if self.is_shared(name) and not is_repeat:
                    self.keep_apart(name)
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
            shared = codes(self.code(*blocks, *columns), *self.holders(columns[0]))
            own, units = codes(shared, self.group), self.so_far().units
            # A few measurements too often miss that the rows of a batch are alike.
            is_assumed = (
                self.values.shape[1] < _ENOUGH_FEATURES
                and all(kind_of(name) == "batch" for name in columns)
                and shared.max() + 1 >= LEAST_UNITS
                and self.so_far().unit_name == "replicate"
            )
            if not is_nested(own, units) and (
                is_assumed or self.are_alike(own, shared, units=units)
            ):
                self.clusters[" and ".join(columns)] = own
                self.notes.append(
                    f"Groups share the labels of {quoted(columns)}, but one group's rows with the "
                    f"same label {'may be' if is_assumed else 'are'} alike, so they count once."
                )
                self.find_repeated_measures()

    def find_blocks(self) -> None:
        """Compare within the labels that groups share, if those have an effect."""
        for name in self.undecided:
            own, units = self.code(name), self.so_far().units
            is_known = is_nested(self.code(*self.blocks), own) or is_nested(own, units)
            if is_known or not is_nested(units, own):
                continue
            # One replicate of each group under a label may be a pair, or merely a row number.
            has_replicates = not is_nested(codes(own, self.cell), units)
            is_evident = kind_of(name) == "batch" and has_replicates and not self.blocks
            if not (is_evident or self.are_alike(own, units=units)):
                if name not in self.clusters:
                    self.notes.append(f"`{name}` is no block, as it has no evident effect.")
            elif self.is_position(name) and linked(own, self.group).any():
                self.doubts.append(
                    f"`{name}` has an effect, but some groups share none, so it cannot be allowed "
                    f"for. Spread each group over the plate."
                )
            elif 2 * self.shared_rows(*self.blocks, name) < self.shared_rows(*self.blocks):
                self.clusters[name] = codes(self.code(*self.blocks, name), self.group)
            else:
                self.blocks = [*self.blocks, name]

    def resolve_plates(self) -> None:
        """Tell plates apart if each group numbers its own from 1."""
        plates = self.code(*self.blocks, "plate")
        has_layout = self.has("well") and is_nested(codes(plates, self.code("well")), self.group)
        if not self.has("plate") or has_layout or is_nested(plates, self.group):
            return
        own, replicates = codes(plates, self.group), self.so_far().replicates
        if is_nested(own, replicates):
            are_apart = self.are_alike(plates, units=replicates) is False
        else:
            are_apart = bool(self.are_alike(own, plates, units=replicates))
        if are_apart:
            self.refine("plate", self.group)
            self.notes.append(
                "Several groups have the same plate label, but their measurements do not look like "
                "those of one plate, so each group's plates count as its own."
            )

    def resolve_refilming(self) -> None:
        """Join the recordings of a plate or well that was filmed again, as on another day."""
        is_whole = self.has("plate") and is_nested(self.code(*self.blocks, "plate"), self.group)
        name = "well" if self.has("well") and not is_whole else "plate"
        if not self.has(name):
            return
        contents = self.code("strain", "treatment", "dose")
        own = codes(self.code("plate", name), contents if name == "well" else self.code())
        units = self.so_far().units
        if name == "plate":  # its rows of one day are alike in any case
            units = linked(units, codes(self.code(*self.blocks), own, self.group))
        # With the same contents in several groups, a well is compared with itself.
        is_paired = name == "well" and self.has("plate") and self.by in self.repeats(own)
        cluster = codes(own, self.group)
        if is_paired or (
            not is_nested(cluster, units) and self.are_alike(cluster, units=units) is not False
        ):
            self.clusters[name] = own
            self.notes.append(f"A {name} that was filmed again under the same label counts once.")

    def resolve_days(self) -> None:
        """Join a group's rows of one day, if they look like the animals of an unnamed plate."""
        design = self.so_far()
        if design.days is None or design.plates is not None or self.clusters:
            return
        own, given = codes(design.days, self.group), [self.cell, design.days]
        if (
            design.names["replicate"] == "replicate"
            and not is_nested(own, design.units)
            and are_alike(self.values, own, given=given, units=design.units, clearly=True)
        ):
            self.clusters["batch"] = own
            self.notes.append(
                f"The rows of one group and one {quoted(self.blocks)} are alike, as if from one "
                "plate, so they count as one batch. A column of plates would settle that."
            )
