import copy
from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from benchmarks.simulated_crops import simulated_animals, training_set  # noqa: E402
from undula.analyses.embed.clips import steps_of  # noqa: E402
from undula.analyses.embed.files import BUILT_IN_WEIGHTS, Model  # noqa: E402
from undula.analyses.embed.networks import build, paper, weights_of  # noqa: E402
from undula.analyses.embed.networks.base import choose_device  # noqa: E402
from undula.analyses.embed.networks.compact import midline_targets  # noqa: E402
from undula.analyses.embed.networks.training import (  # noqa: E402
    TrainingConfig,
    effective_dimensions,
    train,
    validate,
)
from undula.analyses.embed.presets import COMPACT, PAPER  # noqa: E402
from undula.model.errors import UndulaError  # noqa: E402
from undula.posture.eigenworms import built_in_eigenworms  # noqa: E402
from undula.posture.polyline import resample  # noqa: E402

CPU = torch.device("cpu")
GPUS = [
    pytest.param(name, marks=pytest.mark.skipif(not present, reason=f"there is no {name} device"))
    for name, present in (
        ("cuda", torch.cuda.is_available()),
        ("mps", torch.backends.mps.is_available()),
    )
]


@pytest.fixture(scope="module")
def truthful():
    """Animals that the built-in weights never saw. The last two are held out."""
    data = training_set(simulated_animals(range(2_000_000, 2_000_008), COMPACT, duration_s=15))
    return replace(data, held_out=data.rows["track"] >= 6)


@pytest.fixture(scope="module")
def data(truthful):
    return replace(truthful, midline=None)


@pytest.fixture(scope="module")
def built_in():
    return Model.open(BUILT_IN_WEIGHTS).load("cpu")


def test_built_in_poses_give_eigenworms_linearly(truthful, built_in):
    pose = np.column_stack([built_in.poses(truthful.images), np.ones(len(truthful.rows))])
    truth = built_in_eigenworms().project(resample(truthful.midline, 49))[:, :4]
    held, known = truthful.held_out, truthful.rows["head_up"]
    taught, pose = known & ~held, pose[:, [*range(24), -1]]
    guess = pose[known & held] @ np.linalg.lstsq(pose[taught], truth[taught])[0]
    assert (((guess - truth[known & held]) ** 2).mean(axis=0) < 0.1 * truth.var(axis=0)).all()


def test_the_ideal_pose_of_a_true_midline_is_near_that_of_its_crop(truthful, built_in):
    targets = midline_targets(truthful.midline, truthful.rows["coiled"])
    ideal = built_in.pose.ideal(*map(built_in.tensor, (truthful.midline, targets))).detach().numpy()
    errors = np.linalg.norm(built_in.poses(truthful.images) - ideal, axis=1)
    assert np.median(errors) < 0.25 * ideal.var(axis=0).sum() ** 0.5


def test_built_in_weights_impute_better_than_repeating(data, built_in):
    found = validate(built_in, replace(data, held_out=np.ones(len(data.rows), bool)))
    assert found["pose_mse"] < 0.5 * found["pose_mse_repeating"]
    assert found["rotation_rms_deg"] < 0.85 * found["rotation_rms_deg_repeating"]


def test_a_mirror_changes_the_pose_and_hardly_the_behaviour(data, built_in):
    other = data.rows.copy()
    other["angle"], other["y"] = -other["angle"], -other["y"]
    poses = [built_in.poses(each) for each in (data.images, data.images[:, :, ::-1])]
    steps = [steps_of(*each, COMPACT) for each in zip((data.rows, other), poses, strict=True)]
    vectors = [built_in.behaviours(each.tokens, each.clips(COMPACT, 2)) for each in steps]

    def change(pair):
        return ((pair[0] - pair[1]) ** 2).mean() / pair[0].var(axis=0).mean()

    assert change(poses) > 1 and change(vectors) < 0.05


def test_a_behaviour_vector_keeps_what_lasts_unless_it_is_the_rigs_and_uses_all_axes():
    forecaster, random = build("compact", device=CPU).behaviour, np.random.default_rng(0)
    forecaster.summary.weight.data *= 0
    states, earlier = np.zeros((8000, 256)), np.flatnonzero(np.arange(8000) % 10 < 9)
    states[:, :3] = np.repeat(random.normal(size=(800, 3)), 10, axis=0)
    states[:, 3] = random.normal(size=8000)
    clean = states * (np.arange(256) != 2)
    forecaster.fit_axes(states, clean, earlier=earlier, later=earlier + 1)
    weights = forecaster.gist.weight.detach().numpy()
    first, second, noisy, passing = np.linalg.norm(weights[:, :4], axis=0)
    assert max(noisy, passing) < 0.15 * min(first, second)
    assert (states @ weights.T).std(axis=0) == pytest.approx(128**-0.5, rel=0.05)


@pytest.mark.parametrize("preset", ["compact", "paper"])
def test_imputation_cannot_see_the_hidden_steps(preset):
    network, random = build(preset, device=CPU), np.random.default_rng(0)
    tokens = random.normal(size=(24, 68 if preset == "compact" else 65)).astype(np.float32)
    tokens[12:19] = tokens[:7]
    first, second = network.imputed(tokens, np.arange(24).reshape(2, 12))
    assert first.shape == (5, 65) and first == pytest.approx(second, abs=1e-5)


@pytest.mark.parametrize("name", ["cpu", *GPUS])
def test_training_learns_without_midlines_and_resumes_exactly(name, data, monkeypatch):
    monkeypatch.setattr("undula.analyses.embed.networks.training._GPU_REPORT_INTERVAL", 1)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    config, saved = TrainingConfig(pose_steps=16, behaviour_steps=6, seed=3), {}
    network, losses = build("compact", device=choose_device(name)), []

    def keep(stage, state, moments):
        losses.append(state.loss[stage])
        if (stage, state.done[stage]) in (("pose", 13), ("behaviour", 3)):
            saved[stage] = copy.deepcopy((weights_of(network), state, moments()))

    train(network, data, config, on_step=keep)
    assert losses[15] < 0.8 * losses[0]
    for weights, state, moments in saved.values():
        resumed = build("compact", device=network.device, weights=weights)
        train(resumed, data, config, state=state, moments=moments)
        for key, array in weights_of(resumed).items():
            assert np.array_equal(array, weights_of(network)[key]), key


def test_held_out_animals_do_not_shape_the_weights(data):
    spoiled = replace(data, images=data.images * ~data.held_out[:, None, None])
    networks = [build("compact", device=CPU) for _ in "ab"]
    for network, each in zip(networks, (data, spoiled), strict=True):
        train(network, each, TrainingConfig(pose_steps=2, behaviour_steps=2))
    first, second = map(weights_of, networks)
    assert all(np.array_equal(first[name], second[name]) for name in first)


def test_crops_without_clips_is_refused_before_any_training(data):
    untimed, steps = data.rows.copy(), []
    untimed["time_s"] = np.nan
    with pytest.raises(UndulaError, match="frame rate"):
        train(
            build("compact", device=CPU),
            replace(data, rows=untimed),
            TrainingConfig(pose_steps=1),
            on_step=lambda *step: steps.append(step),
        )
    assert not steps


def test_collapse_is_refused(data):
    network = build("compact", device=CPU)
    network.pose.neck.weight.data *= 1e-4
    with pytest.raises(UndulaError, match="collapsed"):
        validate(network, data)
    flat = np.random.default_rng(0).normal(size=(2000, 3)) @ np.eye(3, 64)
    assert effective_dimensions(flat) == pytest.approx(3, abs=0.05)


def test_the_compact_model_has_the_tensors_that_users_have_stored():
    weights = weights_of(build("compact", device=CPU))
    assert (len(weights), sum(each.size for each in weights.values())) == (60, 1_644_070)


def test_the_papers_resnet_has_the_published_size():
    resnet = build("paper", device=CPU).pose.resnet
    assert sum(each.numel() for each in resnet.parameters()) == 11_176_512


def test_vicreg_agrees_with_its_definition():
    views = np.random.default_rng(0).normal(size=(2, 40, 6)) * 0.7
    expected = 25 * ((views[0] - views[1]) ** 2).mean()
    for view in views:
        covariance = np.cov(view.T)
        expected += 25 * np.maximum(1 - np.sqrt(np.diag(covariance) + 1e-4), 0).mean() / 2
        expected += (covariance[~np.eye(6, dtype=bool)] ** 2).sum() / 6
    assert paper.vicreg(*torch.tensor(views)).item() == pytest.approx(expected)


def test_the_papers_augmentation_is_one_draw_for_a_clip_and_mostly_inverts():
    torch.manual_seed(0)
    images = torch.full((600, 32, 32), 127.0)
    images[:, 8:24, 14:18] = 30
    views = paper.augment(images)
    assert views.shape == (600, 3, 32, 32) and views.min() >= 0 and views.max() <= 1
    clips = paper.augment(images, whole_clips=True).unflatten(0, (50, 12))
    assert torch.allclose(clips, clips[:, :1], atol=1e-6) and clips[:, 0].std(dim=0).min() > 0
    brighter = clips[:, 0].mean(dim=(1, 2, 3)) > clips[:, 0, 0, 0, 0]
    assert 0.5 < brighter.float().mean() < 0.9


def small_paper(device, data):
    """The paper's model in small batches, on crops of a size that a test can afford."""
    network = build("paper", device=device)
    network.preset = replace(
        PAPER, pose=replace(PAPER.pose, batch=16), behaviour=replace(PAPER.behaviour, batch=2)
    )
    return network, replace(
        data, images=data.images[:, 8:40, 8:40], held_out=data.rows["track"] >= 3
    )


def test_the_papers_transformer_trains_over_a_frozen_encoder(data):
    network, small = small_paper(CPU, data)
    state, losses = train(network, small, TrainingConfig(pose_steps=2, behaviour_steps=0)), []
    before = weights_of(network)
    config = TrainingConfig(pose_steps=0, behaviour_steps=25)
    train(
        network,
        small,
        config,
        state=state,
        on_step=lambda *_: losses.append(state.loss["behaviour"]),
    )
    assert losses[-1] < 0.7 * losses[0]
    for name, array in weights_of(network).items():
        assert np.array_equal(array, before[name]) == name.startswith("pose."), name


@pytest.mark.parametrize("name", GPUS)
def test_a_gpu_gives_the_processors_vectors(name, data, built_in):
    on_gpu, pose = Model.open(BUILT_IN_WEIGHTS).load(name), built_in.poses(data.images)
    assert on_gpu.poses(data.images) == pytest.approx(pose, abs=1e-3)
    steps = steps_of(data.rows, pose, COMPACT)
    clips = steps.tokens, steps.clips(COMPACT, 2)
    assert on_gpu.behaviours(*clips) == pytest.approx(built_in.behaviours(*clips), abs=1e-3)


@pytest.mark.parametrize("name", GPUS)
def test_both_presets_train_on_a_gpu(name, data):
    device = choose_device(name)
    for network, each in ((build("compact", device=device), data), small_paper(device, data)):
        train(network, each, TrainingConfig(pose_steps=30, behaviour_steps=30))
        assert network.device.type == name and validate(network, each)["pose_dimensions"] > 1
