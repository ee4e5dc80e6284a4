import json
import os
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
import pytest

from undula.io.local_server import MAX_BODY_BYTES, LocalServer, static_routes
from undula.model.errors import UndulaError


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    (folder / "index.html").write_text("<p>hello")
    (folder / "notes.txt").write_text("private")

    def refuse(_):
        raise UndulaError("Not like that.")

    routes = {
        "GET /numbers": lambda asked: [asked.query, np.array([1, np.nan, 3, 4])[1::2]],
        "POST /echo": lambda asked: asked.body,
        "GET /refuse": refuse,
    }
    with LocalServer(static_routes(folder) | routes) as server:
        yield server


def ask(server, path, body=None, **headers):
    connection = HTTPConnection("127.0.0.1", server.port)
    path = path if path.startswith("/") else urlsplit(server.url).path + path
    try:
        connection.request("GET" if body is None else "POST", path, body, headers)
        answer = connection.getresponse()
        return answer.status, answer.read(), answer.headers
    finally:
        connection.close()


def test_routes_answer_with_pages_json_and_messages(server):
    status, page, headers = ask(server, "")
    assert (status, page) == (200, b"<p>hello")
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "Set-Cookie" not in headers
    assert json.loads(ask(server, "numbers?a=b%20c")[1]) == [{"a": "b c"}, [None, 4]]
    assert json.loads(ask(server, "echo", '{"x":1}')[1]) == {"x": 1}
    assert ask(server, "refuse")[:2] == (400, b'{"error":"Not like that."}')


@pytest.mark.parametrize("path", ["/", "/numbers", "/wrong/numbers", "//numbers"])
def test_nothing_is_answered_without_the_secret(server, path):
    status, content, _ = ask(server, path)
    assert status == 403
    assert urlsplit(server.url).path.strip("/").encode() not in content


def test_a_tab_from_an_earlier_start_gets_a_page_to_read(server):
    status, page, headers = ask(server, "/old-secret/", Accept="text/html,*/*")
    assert (status, headers["Content-Type"]) == (403, "text/html; charset=utf-8")
    assert b"<p>This address is incomplete, or is from an earlier start" in page
    assert "earlier start" in json.loads(ask(server, "/old-secret/numbers")[1])["error"]


@pytest.mark.parametrize("path", ["notes.txt", "../index.html", "echo"])
def test_only_listed_routes_exist(server, path):
    assert ask(server, path)[0] == 404


def test_other_names_and_other_pages_are_refused_but_a_tunnel_is_not(server):
    assert ask(server, "", Host="localhost.example")[0] == 403
    for origin in ("null", "http://127.0.0.1:1", "https://pages.example"):
        assert ask(server, "echo", "{}", Origin=origin)[0] == 403
    assert ask(server, "echo", "{}", Host="localhost:9", Origin="http://localhost:9")[0] == 200


def test_large_and_malformed_bodies_are_refused(server):
    assert ask(server, "echo", "", **{"Content-Length": str(MAX_BODY_BYTES + 1)})[0] == 413
    assert {ask(server, "echo", body)[0] for body in ("[1]", "{", "")} == {415}


def test_a_taken_port_is_named(server):
    with pytest.raises(UndulaError, match=f"Port {server.port} cannot be used"):
        LocalServer({}, port=server.port)


def test_the_browser_is_given_a_private_file_and_not_the_secret(server, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr("webbrowser.open", lambda address: opened.append(address) or True)
    monkeypatch.setenv("DISPLAY", ":0")
    assert server.open_in_browser()
    page = Path(url2pathname(urlsplit(opened[0]).path))
    assert urlsplit(server.url).path not in opened[0]
    assert server.url in page.read_text()
    assert os.name == "nt" or page.parent.stat().st_mode & 0o077 == 0
    ask(server, "")
    assert not page.parent.exists()
