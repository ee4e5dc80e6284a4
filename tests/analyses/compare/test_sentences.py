import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

import undula
from undula.features import feature_names
from undula.features.catalogue import feature_classes
from undula.features.plain_names import HEADLINES, Tier, plain_name, prominence
from undula.model.figures import feature_title


def two_groups(count=6, **means):
    """A wild type and a mutant, with the two means of each feature and noise of 2%."""
    random = np.random.default_rng(0)
    columns = {
        name: np.repeat(pair, count) * random.normal(1, 0.02, 2 * count)
        for name, pair in means.items()
    }
    strain = np.repeat(["wild type", "dumpy"], count)
    return pd.DataFrame({"strain": strain, "length_unit": "um"} | columns)


def test_a_finding_is_a_sentence_for_a_paper():
    table = two_groups(length_50th=(991, 712))
    table["plate"] = range(12)
    dumpy, wild = table["length_50th"][6:], table["length_50th"][:6]
    low, high = ttest_ind(dumpy, wild).confidence_interval()
    found = undula.compare(table, control="wild type")
    assert found.findings[0].startswith(
        f"dumpy was 28% shorter than wild type ({dumpy.mean():.0f} against {wild.mean():.0f} µm; "
        f"difference {dumpy.mean() - wild.mean():.0f} µm, 95% CI {low:.0f} to {high:.0f}; "
        "6 and 6 plates; q < 0.0001)."
    )
    np.testing.assert_allclose(
        found.tests.loc[0, ["difference_low", "difference_high"]].tolist(), [low, high]
    )


def test_the_interval_allows_for_a_small_group_that_varies_more():
    random = np.random.default_rng(0)
    values = random.normal(size=(44, 500)) * np.repeat([1, 4], [40, 4])[:, None]
    table = pd.DataFrame(values).add_prefix("f").assign(strain=["a"] * 40 + ["b"] * 4)
    tests = undula.compare(table, control="a").tests
    assert 0.92 < ((tests["difference_low"] < 0) & (tests["difference_high"] > 0)).mean() < 0.98


@pytest.mark.parametrize(
    ("obscure", "plain"),
    [
        (
            ["blob_hu1_50th", "quirkiness_90th", "area_norm_50th", "d_speed_50th"],
            ["centroid_speed_50th", "length_50th", "bend_amplitude_50th", "reversal_frequency"],
        ),
        (
            ["Hu moment 2", "eigen_projection_1", "area_length_ratio", "head_bend_sd"],
            ["Speed (um/s)", "BodyLength", "thrashes per min", "reversals"],
        ),
    ],
)
def test_plain_features_lead_although_others_differ_more(obscure, plain):
    table = two_groups(**dict.fromkeys(obscure, (1, 9)), **dict.fromkeys(plain, (1, 1.3)))
    found = undula.compare(table, control="wild type")
    assert {*found.hits["top_features"][0].split("; ")} < {*plain}
    assert " ".join(found.findings).count("95% CI") == 4
    assert not any(name in " ".join(found.findings) for name in obscure)
    drawn = [block["title"] for block in found.section.blocks if block.get("lead")]
    assert drawn and {*drawn} <= {feature_title(name, plain_name(name)) for name in plain}


def test_every_normalised_summary_is_named_so_and_none_leads():
    assert {*HEADLINES} <= {*feature_names()}
    for name in feature_names():
        classes = feature_classes(name)
        if "normalised" in classes:
            assert "normalised to body length" in plain_name(name)
        if classes & {"normalised", "derivatives", "blob", "eigenworms"}:
            assert prominence(name).tier > Tier.PLAIN
    assert plain_name("size_norm") == "size_norm (a normalised value)"


def test_reversals_are_per_minute_in_sentences_and_per_second_in_tables():
    found = undula.compare(two_groups(reversal_frequency=(0.05, 0.2)), control="wild type")
    assert re.search(
        r"rate of reversals .*\(12(\.\d)? against 3(\.\d+)? per min", found.findings[0]
    )
    assert found.tests["mean"][0] == pytest.approx(0.2, rel=0.05)


def test_a_signed_feature_gets_a_size_but_no_percentage():
    found = undula.compare(two_groups(speed_50th=(-20, 100)), control="wild type")
    assert re.search(r"signed speed was 12\d µm/s higher than in wild type", found.findings[0])


def test_the_lowest_dose_is_said_to_be_the_control():
    table = two_groups(x=(1, 2)).assign(strain="N2", dose=np.repeat([1, 5], 6))
    assert "the lowest `dose`, 1" in " ".join(undula.compare(table, by="dose").notes)


@pytest.fixture
def isolates(data):
    return pd.read_csv(data / "tables" / "wild_isolates.csv")


def test_every_finding_on_wild_isolates_has_a_size_and_the_observed_means(isolates):
    found = undula.compare(isolates, by="strain", control="N2")
    pattern = r"In (\w+), (\w+) was [\d.,]+.*?\((\S+) against (\S+); .*?95% CI .*?; q [=<]"
    claims = re.findall(pattern, text := " ".join(found.findings))
    assert len(claims) == text.count(" was ") >= 10
    means = isolates.groupby("strain").mean(numeric_only=True)
    for strain, feature, *stated in claims:
        numbers = [float(each.replace(",", "")) for each in stated]
        assert numbers == pytest.approx(means.loc[[strain, "N2"], feature].tolist(), rel=0.01)
    tests, controls = found.tests.dropna(subset="p"), isolates[isolates["strain"] == "N2"]
    lowest = tests["feature"].map(controls.min(numeric_only=True))
    assert (tests["observed_control_mean"] >= lowest - 1e-9).all()
    assert f"on {tests['feature'].nunique()} features" in found.section.methods


def test_the_methods_of_every_analysis_are_whole_and_name_only_what_the_study_has(isolates):
    table = isolates.iloc[:, [0, 1, *range(12, 700, 25)]].rename(columns={"strain": "compound"})
    table["compound"] = "c" + table["compound"]
    network = undula.network(table, by="compound", bootstraps=3, shuffles=40)
    results = [
        undula.compare(table, by="compound", control="cN2"),
        undula.classify(table.iloc[:, 1:], by="compound", repeats=0),
        network,
    ]
    for result in results:
        assert not re.search(r"strain|and \d+ more|\s[.,]|\bnan\b", result.section.methods)
    assert not network.pairs["shuffled"].str.endswith(("each", " ")).any()
    assert "because no control was named and no group has more replicates" in network.findings[-1]
