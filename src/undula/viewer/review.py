"""A recording's items to check, in a fixed order, and which of them have been checked."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from undula.io.stored.checks import Check
from undula.model.errors import UndulaError
from undula.model.track import Flag
from undula.study.edits.edited_tracks import REVERSED
from undula.viewer.contacts import with_partners
from undula.viewer.joins import likely_joins
from undula.viewer.open_recording import OpenRecording
from undula.viewer.track_items import ReviewItem, review_tracks

IsChecked = Callable[[ReviewItem], bool]

MAX_ITEMS = 500
"""Of each kind, so many items are sent that are open, and so many that are checked."""

_ABOUT_THE_HEAD = ("head", "turn", "backward")
# In worm lengths. Two trackings of one worm differ by less.
_SAME_PLACE = 0.12


def review(opened: OpenRecording, checks: list[Check]) -> dict[str, Any]:
    """Return the items by falling priority, how many are left, and a summary of each track."""
    checked = CheckedItems(opened, checks)
    items, summaries = _items(opened, checked.__contains__)
    items.sort(key=lambda item: (-item.priority, item.first, item.last, item.track))
    counts: dict[str, dict[str, int]] = defaultdict(lambda: {"left": 0, "checked": 0})
    sent = []
    for item in items:
        is_checked = item in checked
        status = "checked" if is_checked else "left"
        counts[item.kind][status] += 1
        if counts[item.kind][status] <= MAX_ITEMS:
            sent.append(replace(item, is_checked=is_checked))
    return {"items": sent, "counts": dict(counts), "tracks": summaries}


def every_item(opened: OpenRecording, kind: str = "") -> list[ReviewItem]:
    """Return all items, or those of a kind, with those that come up once others are checked."""
    return [item for item in _items(opened, lambda _: True)[0] if kind in ("", item.kind)]


def _items(
    opened: OpenRecording, is_checked: IsChecked
) -> tuple[list[ReviewItem], list[dict[str, float]]]:
    items, summaries = review_tracks(opened)
    items = with_partners(_without_needless_sides(items, is_checked), opened)
    return items + _track_ends(opened, is_checked), summaries


def requested_item(fields: object, opened: OpenRecording) -> ReviewItem:
    """Return the item that the page names."""
    match fields:
        case {
            "kind": str(kind),
            "track": int(track),
            "other": other,
            "first": int(first),
            "last": int(last),
        }:
            if track in opened.track_keys and other in (None, *opened.track_keys):
                return ReviewItem(kind, 0, track, first, last, other)
    raise UndulaError("That item was just changed elsewhere. Check it, then try again.")


class CheckedItems:
    """The items that were checked.

    A check records where the item's worms were, and for a doubtful head where that was. So it
    outlasts new track numbers, but not an edit or a tracking that changes what was seen.
    """

    def __init__(self, opened: OpenRecording, checks: list[Check]) -> None:
        self._opened = opened
        self._by_frames: dict[tuple[str, int, int], list[Check]] = defaultdict(list)
        for check in checks:
            self._by_frames[check.kind, check.first, check.last].append(check)

    def __contains__(self, item: ReviewItem) -> bool:
        return bool(self._matches(item))

    def all(self) -> list[Check]:
        """Return the checks, including those whose items are not there at present."""
        return [check for checks in self._by_frames.values() for check in checks]

    def mark(self, item: ReviewItem, is_checked: bool) -> None:
        """Mark an item as checked, or as not checked."""
        checks = self._by_frames[item.kind, item.first, item.last]
        if not is_checked:
            for check in self._matches(item):
                checks.remove(check)
        elif item not in self:
            checks.append(Check(item.kind, item.first, item.last, self._places(item).tolist()))

    def _matches(self, item: ReviewItem) -> list[Check]:
        checks = self._by_frames.get((item.kind, item.first, item.last))
        if not checks:
            return []
        places, tolerance = self._places(item), _SAME_PLACE * self._opened.stored.worm_size
        return [
            check
            for check in checks
            if np.shape(check.places) == places.shape
            and any(abs(each - check.places).max() < tolerance for each in (places, places[::-1]))
        ]

    def _places(self, item: ReviewItem) -> np.ndarray:
        stored, places = self._opened.stored, []
        for id in (item.track,) if item.other is None else (item.track, item.other):
            track = self._opened.corrected.tracks[id]
            # The frames just outside a contact show which worm went which way.
            margin = int(item.kind in ("contact", "touch"))
            frames = np.clip([item.first - margin, item.last + margin], track.first, track.last)
            rows = track.rows[frames - track.first]
            points = stored.centroid[rows]
            if item.kind in _ABOUT_THE_HEAD:
                is_reversed = track.head[frames - track.first] & REVERSED > 0
                points = stored.bodies(rows)[[0, 1], np.where(is_reversed, -1, 0)]
            places.append(np.nan_to_num(points.ravel()))
        return np.array(places, float).round(2)


def _without_needless_sides(items: list[ReviewItem], is_checked: IsChecked) -> list[ReviewItem]:
    """Keep the less suspect side of a switch of ends only if the other was found to be right."""
    right = [item for item in items if item.kind == "turn" and is_checked(item)]
    ends = {(item.track, frame) for item in right for frame in (item.first, item.last + 1)}
    return [
        item
        for item in items
        if not item.is_second_guess
        or {(item.track, item.first), (item.track, item.last + 1)} & ends
    ]


def _track_ends(opened: OpenRecording, is_checked: IsChecked) -> list[ReviewItem]:
    """Return the tracks that end inside the image, each with its likeliest successor.

    If that was found to be another worm, the next is offered too. What a person has cut apart is
    not offered again.
    """
    stored, tracks, items = opened.stored, opened.corrected.tracks, []
    is_last_row = np.zeros(len(stored.flags), bool)
    is_last_row[stored.starts[1:] - 1] = True
    for id, successors in likely_joins(opened).items():
        track, end = tracks[id], stored.origins(tracks[id].rows[-1:])[0]
        is_at_edge = stored.flags[track.rows[-1]] & Flag.AT_EDGE.value
        if track.last + 1 == len(stored.without_tracks.time_s) or is_at_edge:
            continue
        starts = stored.origins(np.array([tracks[other].rows[0] for other in successors], int))
        successors = list(compress(successors, (starts != end + 1) | is_last_row[end]))
        for other in successors:
            items.append(ReviewItem("broken", 0.8, id, track.last, tracks[other].first, other))
            if not is_checked(items[-1]):
                break
        if not successors and is_last_row[end]:
            items.append(ReviewItem("end", 0.4, id, track.last, track.last))
    return items
