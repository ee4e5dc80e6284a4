import pytest

from benchmarks.fuzz import Fuzzer
from benchmarks.fuzz_samples import FORMATS

CASES = 12


@pytest.fixture(scope="module")
def fuzzer(tmp_path_factory):
    fuzzer = Fuzzer(tmp_path_factory.mktemp("fuzz"))
    yield fuzzer
    fuzzer.close()


@pytest.mark.parametrize("title", FORMATS)
def test_a_spoiled_file_is_read_or_refused(fuzzer, title):
    assert fuzzer.sound(title) == ("read", "")
    outcomes = [fuzzer.spoiled(title, seed) for seed in range(CASES)]
    assert [each for each in outcomes if each.kind not in ("read", "refused")] == []
