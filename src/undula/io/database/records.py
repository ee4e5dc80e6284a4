"""What a record says about its recording, and which of its files are the video and the tracks."""

import re
from dataclasses import dataclass
from html.parser import HTMLParser
from typing import Any

MAX_FILE_BYTES = 10**11

_MAX_DESCRIPTION = 100_000
_CHECKSUM = re.compile(r"(?:md5:)?([0-9a-f]{32})")
_TRACKS = ("_features.hdf5", "_featuresN.hdf5", ".wcon.zip")


@dataclass(frozen=True)
class RemoteFile:
    """A file of a record. `name` is the server's, and never becomes a path."""

    name: str
    ending: str
    size: int
    md5: str


@dataclass(frozen=True, kw_only=True)
class Record:
    """One recording of one worm. `facts` are its description's items, nested as ``lab name``."""

    id: int
    doi: str
    facts: dict[str, str]
    video: RemoteFile | None
    tracks: RemoteFile | None

    @property
    def strain(self) -> str:
        """The strain's name."""
        return self.facts["strain"]

    @property
    def day(self) -> str:
        """The lab's own date of the recording, as 2011-11-09; empty if it is not given."""
        date = re.match(r"\d{4}-\d\d-\d\d", self.facts.get("timestamp", ""))
        return date[0] if date else ""

    @property
    def worm(self) -> str:
        """The animal, if it was recorded repeatedly."""
        return f"{self.strain}-{self.facts['worm_id']}" if "worm_id" in self.facts else ""

    @property
    def age(self) -> float | None:
        """Days of adulthood. The database leaves zeros out, so an L4 that was followed has none."""
        if days := re.fullmatch(r"\d{1,3}(\.\d+)?", self.facts.get("days_of_adulthood", "")):
            return float(days[0])
        return 0.0 if self.worm and self.facts.get("stage", "").upper() == "L4" else None

    @property
    def swims(self) -> bool:
        """Whether the worm is in a drop of liquid."""
        return "liquid" in self.facts.get("media", "").casefold()

    def file(self, *, tracks_only: bool) -> RemoteFile | None:
        """Return the tracks or the video."""
        return self.tracks if tracks_only else self.video

    def file_name(self, file: RemoteFile) -> str:
        """Return a name that no other record's file has, and that every system allows."""
        strain = re.sub(r"[^A-Za-z0-9]+", "-", self.strain).strip("-")[:40]
        return f"{strain or 'strain'}_{self.id}{file.ending}"


def record_of(hit: dict[str, Any]) -> Record | None:
    """Return a search hit as a record; None unless it is one worm with a video or tracks."""
    try:
        facts = facts_in(hit["metadata"]["description"][:_MAX_DESCRIPTION])
        files = [file for file in map(_file, hit["files"]) if file]
    except (KeyError, TypeError):
        return None
    videos = [file for file in files if file.ending == ".hdf5"]
    tracks = [file for ending in _TRACKS for file in files if file.ending == ending]
    if "strain" not in facts or len(videos) > 1 or not files:
        return None
    return Record(
        id=hit["id"],
        doi=str(hit.get("doi") or ""),
        facts=facts,
        video=next(iter(videos), None),
        tracks=next(iter(tracks), None),
    )


def _file(item: dict[str, Any]) -> RemoteFile | None:
    name, size = str(item["key"]), item["size"]
    ending = next((each for each in (*_TRACKS, ".hdf5") if name.endswith(each)), None)
    checksum = _CHECKSUM.fullmatch(str(item.get("checksum")).lower())
    has_size = type(size) is int and 0 < size <= MAX_FILE_BYTES
    if ending and checksum and has_size and not name.endswith("_skeletons.hdf5"):
        return RemoteFile(name, ending, size, checksum[1])
    return None


def facts_in(description: str) -> dict[str, str]:
    """Return the ``key : value`` items of a description's bullet list."""
    parser = _Items()
    parser.feed(description)
    parser.close()
    facts: dict[str, str] = {}
    parents: list[str] = []
    for depth, pieces in parser.items:
        key, _, value = (" ".join(part.split()) for part in "".join(pieces).partition(":"))
        parents[depth - 1 :] = [key.casefold()]
        if value:
            facts.setdefault(" ".join(parents), value)
    return facts


class _Items(HTMLParser):
    """Collects the text of each list item, with the number of lists that it lies in."""

    def __init__(self) -> None:
        super().__init__()
        self.items: list[tuple[int, list[str]]] = []
        self._depth, self._is_open = 0, False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in ("ul", "ol"):
            self._depth, self._is_open = self._depth + 1, False
        elif tag == "li":
            self.items.append((max(self._depth, 1), []))
            self._is_open = True

    def handle_endtag(self, tag: str) -> None:
        if tag in ("ul", "ol"):
            self._depth -= 1
        if tag in ("ul", "ol", "li"):
            self._is_open = False

    def handle_data(self, data: str) -> None:
        if self._is_open:
            self.items[-1][1].append(data)
