import hashlib
import socket
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest

import undula
from undula.io import downloads

NAMES = ["length_90th", "speed_IQR", "region_spot_fraction"]
LIST = b"\xef\xbb\xbflength_90th\r\nspeed_IQR\r\n"
PUBLISHED = downloads.TIERPSY_256


@pytest.mark.parametrize(
    "text",
    [
        "length_90th\nspeed_IQR\nregion_spot_fraction",
        "My features, 2024\n\nfeature_name\n LENGTH_90TH \n\nspeed_iqr\nregion_spot_fraction\n",
        "# chosen\nlength_90th\n# too noisy: area_50th\nspeed_IQR\nregion_spot_fraction\n",
        "length_90th, speed_IQR, region_spot_fraction\n",
        "['length_90th', 'speed_IQR',\n 'region_spot_fraction']\n",
        ";feature;p_value\n0;length_90th;0,1\n1;speed_IQR;0,2\n2;region_spot_fraction;0,3\n",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "n.csv").write_text(text, "utf-16")
    assert undula.feature_names(tmp_path / "n.csv") == NAMES


@pytest.mark.parametrize(
    "text",
    [
        "lenght_90th\nspeed_IQR",
        "speed_IQR\nlenght_90th",
        "lenght_90th",
        "speed_IQR,lenght_90th",
        "speed_IQR\nlength 90th",
        "length 90th\nspeed_IQR",
        "name\nlengthh90th\nspeed_IQR",
    ],
)
def test_a_mistyped_name_is_never_taken_for_a_header(tmp_path, text):
    (tmp_path / "n.csv").write_text(text)
    with pytest.raises(undula.InputError, match=r"n\.csv: .*90th' \(nearest: length_90th"):
        undula.feature_names(tmp_path / "n.csv")


def test_every_listed_name_is_explained_in_any_case():
    assert all(undula.explain(name).name == name for name in undula.feature_names()[::40])
    assert undula.explain(" SPEED_iqr", length_unit="px").unit == "px/s"
    with pytest.raises(undula.UndulaError, match="nearest: speed_50th"):
        undula.explain("sped_50th")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for the publisher, on loopback."""
    state = SimpleNamespace(content=LIST, status=200, requests=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests += 1
            self.send_response(state.status)
            self.end_headers()
            self.wfile.write(state.content)

    def expect(sha256, port=None):
        url = f"http://127.0.0.1:{port or http.server_port}/tierpsy_256.csv"
        monkeypatch.setattr(downloads, "TIERPSY_256", replace(PUBLISHED, url=url, sha256=sha256))

    monkeypatch.setenv("UNDULA_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        state.expect = expect
        expect(hashlib.sha256(LIST).hexdigest())
        yield state
        http.shutdown()


def test_the_download_is_cached_and_an_altered_copy_replaced(server, tmp_path):
    for _ in range(2):
        assert undula.feature_names("tierpsy_256") == NAMES[:2]
    assert server.requests == 1
    (tmp_path / "tierpsy_256.csv").write_text("area_50th")
    assert undula.feature_names("tierpsy_256") == NAMES[:2]


@pytest.mark.parametrize(("status", "cause"), [(200, "checksum"), (404, "refused it.*404")])
def test_a_wrong_answer_is_not_kept(server, tmp_path, status, cause):
    server.content, server.status = b"<html>Sign in</html>", status
    with pytest.raises(undula.InputError, match=cause):
        undula.feature_names("tierpsy_256")
    assert list(tmp_path.iterdir()) == []


def test_offline_the_message_says_where_to_put_a_copy(server, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server.expect(hashlib.sha256(LIST).hexdigest(), deaf.getsockname()[1])
        with pytest.raises(undula.InputError, match="cannot be reached") as caught:
            undula.feature_names("tierpsy_256")
        assert str(tmp_path / "tierpsy_256.csv") in caught.value.remedy
        (tmp_path / "tierpsy_256.csv").write_bytes(LIST)
        assert undula.feature_names("tierpsy_256") == NAMES[:2]


def test_tierpsys_own_file_passes_the_published_checksum(server, data):
    server.content = (data / "tierpsy/names/tierpsy_256_as_published.csv").read_bytes()
    server.expect(PUBLISHED.sha256)
    names = undula.feature_names("tierpsy_256")
    assert len(names) == 256
    assert {*names} == {*(data / "tierpsy/names/tierpsy_256.csv").read_text().split()[1:]}
