import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.commands.fetch.zenodo import Zenodo, description
from undula.io.database.connection import ZENODO, token_for
from undula.io.database.listing import any_of
from undula.io.database.records import facts_in, record_of


@pytest.mark.parametrize("bold", ["b", "strong"])
def test_a_description_is_read_as_a_tree(bold):
    genotype = "zgIs128[P(dat-1)::alpha-Synuclein::YFP] & <x>"
    facts = {"lab": {"name": "A"}, "software": {"name": "B"}, "strain_description": genotype}
    assert facts_in(description(facts, bold)) == {
        "lab name": "A",
        "software name": "B",
        "strain_description": genotype,
    }


def test_a_nested_list_may_follow_its_item_and_items_need_not_be_closed():
    html = "<ul><li><b>arena</b> :</li><ul><li>strain : petri</ul><li><b>strain</b>&nbsp;: N2</ul>x"
    assert facts_in(html) == {"arena strain": "petri", "strain": "N2"}


def test_an_l4_that_was_followed_is_of_age_zero():
    add = Zenodo(None).add
    hits = [add("A", stage="L4", worm_id=3), add("A", stage="L4"), add("A", days_of_adulthood=2.0)]
    assert [record_of(hit).age for hit in hits] == [0, None, 2]


def test_files_are_told_apart_by_their_own_names(data):
    for base in (data / "zenodo" / "base_names_AQ2934.csv").read_text().split(",\n")[1:-1]:
        record = record_of(Zenodo(None).add("AQ2934", base=base, base_name=base + "#"))
        assert (record.video.name, record.tracks.name) == (f"{base}.hdf5", f"{base}_features.hdf5")


_JSON = st.recursive(
    st.none() | st.integers() | st.text("<>/ulib:![ ", max_size=20),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["key", "size"]), inner),
    max_leaves=6,
)


@given(_JSON, _JSON)
def test_a_record_of_another_shape_is_passed_over(text, files):
    assert record_of({"id": 1, "metadata": {"description": text}, "files": files}) is None


def test_a_name_cannot_leave_its_quotes():
    assert any_of("title", ['a" OR b\\', "unc-1(e7)"]) == 'title:("a  OR b " OR "unc-1(e7)")'


def test_the_token_is_for_zenodo_alone(monkeypatch):
    monkeypatch.setenv("ZENODO_TOKEN", "made-up")
    assert (token_for(ZENODO), token_for("http://127.0.0.1:1")) == ("made-up", None)
