from dataclasses import replace

from undula.report import Procedure
from undula.report.methods import study_methods, unique_references


def timed(page, fps):
    return replace(page, calibration=page.calibration | {"fps": fps})


def test_the_methods_state_what_was_used(plates):
    pages = [timed(plates.page(um_per_px=12.5), 25), timed(plates.page(um_per_px=10), 30)]
    procedure = Procedure(
        version="1.2",
        overrides=[{"polarity": "dark"}, {}],
        corrected=1,
        features=16,
        feature_set="tierpsy_16",
        eigenworms="the file own.csv",
        has_older_features=True,
        size_limits={"min_length": (600, "um")},
        min_duration_s=2,
        regions=["odour", "control"],
    )
    text = " ".join(study_methods(pages, procedure))
    for phrase in [
        "Undula 1.2 was used to analyse 2 recordings.",
        "the frame rate was 25 to 30 frames/s and the scale was 10 to 12.5 µm per pixel.",
        "except where the polarity (dark) had been set",
        "Yemini et al. (2013",
        "darker than the background and 60 px long. They were detected by their contrast",
        "corrected by hand in 1 recording",
        "6 tracks, with a midline in 100% of 600 worm-frames",
        "along the body and over about 0.25 s.",
        "a duration over 2 s and a length over 600 µm were kept",
        "16 features (the set tierpsy_16)",
        "regions were defined on the plates: odour and control.",
        "Eigenworms were read from the file own.csv.",
    ]:
        assert phrase in text


def test_the_methods_claim_nothing_that_was_not_done(plates):
    imported = plates.page(replace(plates.tracking(fps=None), scene=None))
    text = " ".join(study_methods([imported], Procedure(version="1")))
    assert "Tracks were read from existing files." in text
    assert "so lengths are in pixels" in text and "no frame rate" in text
    assert not any(word in text for word in ("traced", "filled", "0.25", "Eigenworms", "by hand"))
    assert "Yemini" not in text
    assert study_methods([], Procedure(version="1")) == []


def test_single_images_get_no_claim_about_movement_or_a_second_search(plates):
    image = replace(plates.page(plates.tracking(frames=1, fps=None), series=[]), found_fraction=0.9)
    text = " ".join(study_methods([image], Procedure(version="1")))
    assert "an estimated 90% of the worms" in text and "the same network" in text
    assert not any(word in text for word in ("independent", "second search", "movement", "fitted"))
    video = replace(plates.page(), found_fraction=0.8)
    text = " ".join(study_methods([image, video], Procedure(version="1")))
    assert "an estimated 90% of the worms" in text and "estimated to cover 80% of" in text


def test_a_work_is_listed_once_in_its_fullest_form():
    works = ["Frey (2007). B.", "Brown et al. (2013).", "Brown A, Yemini E (2013). A title."]
    assert unique_references(works) == ["Brown A, Yemini E (2013). A title.", "Frey (2007). B."]
