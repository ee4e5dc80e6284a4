"""A server on loopback that behaves as Zenodo's documentation says, on a clock that never waits."""

import hashlib
import json
import re
from contextlib import contextmanager, suppress
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, unquote, urlsplit


class Clock:
    def __init__(self):
        self.time_s = 1_800_000_000.0

    def now_s(self):
        return self.time_s

    def wait(self, seconds, stop):
        self.time_s += seconds


def description(facts, bold="strong"):
    def item(key, value):
        inner = description(value, bold) if isinstance(value, dict) else escape(str(value))
        return f"<li><{bold}>{key}</{bold}> : {inner}</li>\n"

    return f"<ul>\n{''.join(item(*each) for each in facts.items() if each[1])}</ul>"


def words(text):
    return f" {' '.join(re.findall(r'[0-9a-z_]+', text.lower()))} "


class Zenodo:
    """`faults` are applied in turn to downloads, and `search_faults` to searches."""

    def __init__(self, clock):
        self.clock, self.url = clock, ""
        self.records, self.contents, self.log = [], {}, []
        self.faults, self.search_faults = [], []
        self.window, self.honours_ranges, self.links = 10_000, True, None
        self._answers = {}

    def add(self, strain, *, base="N2 on food L_2011 (1)", video=None, tracks=None, **facts):
        id = 1_000_001 + len(self.records)
        facts = {
            "preview link": "https://example.invalid/watch?v=1",
            "strain": strain,
            "timestamp": "2011-11-09T10:22:00+00:00",
            "sex": "hermaphrodite",
            "stage": "adult",
            "food": "OP50",
            "media": "NGM agar low peptone",
            "lab": {"name": "A lab"},
            "software": {"name": "A tracker"},
            "base_name": base,
        } | facts
        files = {
            f"{base}.wcon.zip": b"zip",
            f"{base}_features.hdf5": tracks or b"tracks %d" % id,
            f"{base}.hdf5": video or b"video %d" % id * 50,
        }
        self.contents |= {(str(id), name): content for name, content in files.items()}
        self.records.append(
            {
                "id": id,
                "doi": f"10.5281/zenodo.{id}",
                "created": f"2017-{1 + len(self.records) // 2000:02}"
                f"-{1 + len(self.records) % 2000 // 80:02}T10:00:00+00:00",
                "metadata": {
                    "title": f"{strain} {facts.get('strain_description')} | {facts['timestamp']}",
                    "description": f"<blockquote><p>About: it</p></blockquote>{description(facts)}",
                },
                "files": [
                    {
                        "key": name,
                        "size": len(content),
                        "checksum": "md5:" * (id % 2) + hashlib.md5(content).hexdigest(),
                        "links": {"self": self.links},
                    }
                    for name, content in files.items()
                ],
            }
        )
        self._answers.clear()
        return self.records[-1]

    def requests(self, kind):
        return [each for each in self.log if each["kind"] == kind]

    def matching(self, query):
        if query not in self._answers:
            self._answers[query] = [each for each in self.records if _matches(each, query)]
        return self._answers[query]


def _matches(record, query):
    def phrases(found):
        text = words(record["metadata"][found[1]])
        return str(any(words(each) in text for each in re.findall(r'"([^"]*)"', found[2])))

    query = re.sub(r'(title|description):\(((?:"[^"\\]*"(?: OR )?)+)\)', phrases, query)
    query = re.sub(r"created:\[(\S+) TO \*\]", lambda m: str(record["created"] >= m[1]), query)
    assert re.fullmatch(r"(True|False| AND | OR |[()])*", query), query
    return all("True" in term or not term for term in query.split(" AND "))


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", headers=(), length=None):
        self.send_response(status)
        for name, value in dict(headers).items():
            self.send_header(name, str(value))
        self.send_header("Content-Length", str(length or len(body)))
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)

    def do_GET(self):
        zenodo, address = self.server.zenodo, urlsplit(self.path)
        kind, now_s = "search" if address.path == "/api/records" else "file", zenodo.clock.now_s()
        seen = {"kind": kind, "time_s": now_s, "headers": self.headers}
        recent = [each for each in zenodo.log[-60:] if each["time_s"] > now_s - 60]
        zenodo.log.append(seen)
        if len(recent) >= (30 if kind == "search" else 60):
            seen["refused"] = True
            return self.reply(429, headers={"X-RateLimit-Reset": int(now_s + 60)})
        faults = zenodo.search_faults if kind == "search" else zenodo.faults
        fault = faults.pop(0) if faults else None
        if isinstance(fault, tuple):
            return self.reply(*fault)
        if kind == "search":
            return self.search(zenodo, dict(parse_qsl(address.query)))
        return self.file(zenodo, address.path, fault)

    def search(self, zenodo, asked):
        size, page = int(asked["size"]), int(asked["page"])
        if size > (100 if "Authorization" in self.headers else 25) or page * size > zenodo.window:
            return self.reply(400, b'{"errors": []}')
        hits = zenodo.matching(asked.get("q", ""))
        known = asked["communities"] == "open-worm-movement-database"
        found = {
            "hits": hits[(page - 1) * size : page * size],
            "total": len(hits) if known else 6e6,
        }
        return self.reply(
            200, json.dumps({"hits": found, "links": {"next": zenodo.links}}).encode()
        )

    def file(self, zenodo, path, fault):
        asked = re.fullmatch(r"/api/records/(\d+)/files/([^/]+)/content", path)
        if not asked or (content := zenodo.contents.get((asked[1], unquote(asked[2])))) is None:
            return self.reply(404)
        content = {"altered": content[::-1], "endless": content * 40}.get(fault, content)
        status, headers = 200, {}
        if zenodo.honours_ranges and "Range" in self.headers:
            start = int(self.headers["Range"][6:-1])
            headers = {"Content-Range": f"bytes {start}-{len(content) - 1}/{len(content)}"}
            status, content = 206, content[start:]
        sent = content[:300_000] if fault == "cut" else content
        return self.reply(status, sent, headers, len(content))


@contextmanager
def serving(clock):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.zenodo = zenodo = Zenodo(clock)
        zenodo.url = f"http://127.0.0.1:{server.server_port}"
        thread = Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        try:
            yield zenodo
        finally:
            server.shutdown()
            thread.join()
