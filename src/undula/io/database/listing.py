"""Every record that a query finds, however many pages that takes."""

import hashlib
import math
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson

from undula.io.atomic import write_bytes
from undula.io.database.connection import Connection, TemporaryError, refusal
from undula.io.database.records import Record, record_of
from undula.io.downloads import cache_folder
from undula.model.errors import InputError

COMMUNITY = "open-worm-movement-database"
MAX_RECORDS = 100_000
PAGING_WINDOW = 10_000
"""The server gives no page that reaches beyond this many hits."""

_MAX_PAGE_BYTES = 50_000_000
_CACHE_LIFETIME_S = 86_400

Hit = dict[str, Any]


@dataclass(frozen=True)
class Listing:
    """Records of single worms, and how many hits were of another kind or were never delivered."""

    records: list[Record]
    others: int
    missing: int


def any_of(field: str, texts: Iterable[str]) -> str:
    """Return a query for any of some phrases, in which no character is an operator."""
    phrases = (re.sub(r'["\\]', " ", text) for text in texts)
    return f"{field}:(" + " OR ".join(f'"{phrase}"' for phrase in phrases) + ")"


def list_records(
    connection: Connection, query: str, *, refresh: bool, on_page: Callable[[int, int], None]
) -> Listing:
    """Ask the server, unless it answered the same query within a day.

    `on_page` is told how many hits have come, and how many there are.
    """
    key = hashlib.sha256(orjson.dumps([connection.server, query])).hexdigest()[:20]
    cached = cache_folder() / "searches" / f"{key}.json"
    hits, missing = None, 0
    with suppress(OSError, ValueError):
        if not refresh and 0 <= time.time() - cached.stat().st_mtime < _CACHE_LIFETIME_S:
            hits = orjson.loads(cached.read_bytes())
    if hits is None:
        hits, missing = _all_hits(connection, query, on_page)
        with suppress(InputError):  # a cache that cannot be written only costs time
            if hits and not missing:
                write_bytes(cached, orjson.dumps(hits))
                cached.touch()
    records = [record for record in map(record_of, hits) if record]
    return Listing(records, len(hits) - len(records), missing)


def _all_hits(
    connection: Connection, query: str, on_page: Callable[[int, int], None]
) -> tuple[list[Hit], int]:
    size = 100 if connection.token else 25
    found: dict[int, Hit] = {}
    since, page, total = "", 1, None
    while True:
        terms = " AND ".join(filter(None, [query, since and f"created:[{since} TO *]"]))
        search = {"communities": COMMUNITY, "q": terms, "sort": "oldest", "size": size}
        ask = partial(_page, connection, search | {"page": page})
        hits, count = connection.with_retries(ask, connection.server)
        total = count if total is None else total
        if count > MAX_RECORDS:  # an unknown community is ignored, and all of Zenodo is searched
            cause = f"it offers {count:,} records, far more than the database has"
            raise InputError(connection.server, cause, f"Check that it still has {COMMUNITY}")
        found.update((hit["id"], hit) for hit in hits)
        on_page(len(found), total)
        if not hits or page >= math.ceil(count / size):
            break
        page += 1
        if page * size > PAGING_WINDOW:
            # Start again from the day of the last hit. Those that come twice have the same id.
            day = re.match(r"\d{4}-\d\d-\d\d", str(hits[-1]["created"]))
            if not day or day[0] <= since or len(found) > MAX_RECORDS:
                break
            since, page = day[0], 1
    return list(found.values()), max(total - len(found), 0)


def _page(connection: Connection, search: dict[str, Any]) -> tuple[list[Hit], int]:
    headers, content = {"Accept": "application/json"}, bytearray()
    with connection.get("/api/records", headers, search) as reply:
        if reply.status_code != 200:
            raise refusal(f"The search at {connection.server}", reply)
        for chunk in reply.iter_content(2**16):
            content += chunk
            if len(content) > _MAX_PAGE_BYTES:
                cause = f"one page of its answer is larger than {_MAX_PAGE_BYTES // 10**6} MB"
                raise InputError(connection.server, cause, "Check the address")
    try:
        found = orjson.loads(content)["hits"]
        hits = [
            {name: hit.get(name) for name in ("doi", "created", "files", "metadata")}
            | {"id": int(hit["id"])}
            for hit in found["hits"]
        ]
        if all(0 < hit["id"] < 2**63 for hit in hits):
            return hits, int(found["total"])
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise TemporaryError("its answer is not a list of records")
