import pytest

from benchmarks.fuzz import Fuzzer
from benchmarks.fuzz_samples import FORMATS

CASES = 12
UNCHECKED = {
    "profile table",
    "settings",
    "recording",
    "tracks",
    "time series",
    "summaries",
    "postures",
}


@pytest.fixture(scope="module")
def fuzzer(tmp_path_factory):
    fuzzer = Fuzzer(tmp_path_factory.mktemp("fuzz"))
    yield fuzzer
    fuzzer.close()


@pytest.mark.parametrize("title", [title for title in FORMATS if title not in UNCHECKED])
def test_a_spoiled_file_is_read_or_refused(fuzzer, title):
    assert fuzzer.sound(title) == ("read", "")
    outcomes = [fuzzer.spoiled(title, seed) for seed in range(CASES)]
    assert [each for each in outcomes if each.kind not in ("read", "refused")] == []
