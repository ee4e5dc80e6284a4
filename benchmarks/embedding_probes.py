"""What can be read from vectors by a linear map, always fitted on other animals or recordings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import randomized_svd

from benchmarks.clips import reference_midlines
from benchmarks.embedding_samples import STATES, Sample
from undula.analyses.embed.clips import Steps, steps_of
from undula.analyses.embed.crops import BACKGROUND
from undula.analyses.embed.networks.base import Network
from undula.analyses.embed.networks.compact import bend_amplitude
from undula.analyses.embed.networks.training import imputation_errors
from undula.analyses.embed.presets import COMPACT, POSE_SIZE
from undula.posture.eigenworms import built_in_eigenworms

POSE_TARGETS = ("a1", "a2", "a3", "a4", "bend", "|a1|", "|a2|", "|a3|", "|a4|")
MIRROR_BLIND = slice(4, None)
_MOST_POSES = 1000


def pose_targets(midline: np.ndarray) -> np.ndarray:
    amplitudes = built_in_eigenworms().project(midline)[:, :4]
    return np.column_stack([amplitudes, bend_amplitude(midline), abs(amplitudes)])


def probed_rows(sample: Sample) -> np.ndarray:
    """Evenly spread rows with a midline, so that no long recording outweighs the others."""
    known = np.flatnonzero(~np.isnan(sample.midline[:, 0, 0]))
    return known[:: -(-len(known) // _MOST_POSES)]


def r_squared(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return 1 - ((predicted - truth) ** 2).mean(axis=0) / truth.var(axis=0)


def ridge(x: np.ndarray, y: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """One penalty for every model: a thousandth of the columns' mean variance."""
    x, mean = x - x.mean(axis=0, dtype=float), x.mean(axis=0, dtype=float)
    gram = x.T @ x
    gram += 1e-3 * np.trace(gram) / len(gram) * np.eye(len(gram))
    return (unseen - mean) @ np.linalg.solve(gram, x.T @ y) + y.mean(axis=0)


def logistic(x: np.ndarray, y: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    mean, scale = x.mean(axis=0), x.std(axis=0) + 1e-6
    model = LogisticRegression(C=0.1, class_weight="balanced", max_iter=1000)
    return model.fit((x - mean) / scale, y).predict((unseen - mean) / scale)


def out_of_fold(probe, x: np.ndarray, y: np.ndarray, fold: np.ndarray) -> np.ndarray:
    predicted = np.empty_like(y)
    for each in np.unique(fold):
        predicted[fold == each] = probe(x[fold != each], y[fold != each], x[fold == each])
    return predicted


def folds(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Deal whole recordings into six folds."""
    return np.repeat(np.arange(len(parts)) % 6, [len(part) for part in parts])


def pose_scores(samples: Sequence[Sample], vectors: Sequence[np.ndarray]) -> np.ndarray:
    """R² of each of `POSE_TARGETS` in all poses, and with coils left out of fit and test."""
    truth = np.concatenate([pose_targets(each.midline[probed_rows(each)]) for each in samples])
    coiled = np.concatenate([each.rows["coiled"][probed_rows(each)] for each in samples])
    x, fold = np.concatenate(vectors), folds(vectors)
    return np.array(
        [
            r_squared(truth[kept], out_of_fold(ridge, x[kept], truth[kept], fold[kept]))
            for kept in (slice(None), ~coiled)
        ]
    )


def coiled_neighbours(
    samples: Sequence[Sample], vectors: Sequence[np.ndarray]
) -> tuple[float, float]:
    """The coiled share of coiled poses' five nearest in other recordings, and of all poses."""
    coiled = np.concatenate([each.rows["coiled"][probed_rows(each)] for each in samples])
    owner, x = np.repeat(range(len(vectors)), list(map(len, vectors))), np.concatenate(vectors)
    distance = (x**2).sum(axis=1) - 2 * x[coiled] @ x.T
    distance[owner[coiled, None] == owner] = np.inf
    return coiled[np.argpartition(distance, 5, axis=1)[:, :5]].mean(), coiled.mean()


def stepped(network: Network, sample: Sample) -> Steps:
    stride = 5 if network.preset.name == "paper" else 1
    needed = np.flatnonzero(sample.rows["frame"] % stride == 0)
    steps = steps_of(sample.rows[needed], network.poses(sample.images, needed), network.preset)
    return Steps(steps.tokens, steps.run, needed[steps.row])


def clip_states(sample: Sample, steps: Steps, windows: np.ndarray, purity: float) -> np.ndarray:
    """The state that fills at least this share of each clip, or -1."""
    shares = (sample.state[steps.row[windows], None] == np.arange(len(STATES))).mean(axis=1)
    return np.where(shares.max(axis=1) >= purity, shares.argmax(axis=1), -1)


def recall_interval(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """A 95 % interval of the mean recall, with Jeffreys' prior and two overlapping clips as one."""
    random, counts = np.random.default_rng(0), np.unique(truth, return_counts=True)[1] / 2
    right = recalls(truth, predicted) * counts
    drawn = random.beta(right + 0.5, counts - right + 0.5, (10_000, len(counts)))
    return np.percentile(drawn.mean(axis=1), [2.5, 97.5])


def recalls(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    return np.array([(predicted[truth == state] == state).mean() for state in np.unique(truth)])


class PixelComponents:
    """A baseline: 64 principal components of the crops; for a clip, their mean and deviation.

    It is given the same movement as the networks, summarised in the same way.
    """

    preset = COMPACT

    def __init__(self, images: np.ndarray) -> None:
        flat = images.reshape(len(images), -1).astype(np.float32)
        flat -= flat.mean(axis=0)
        self.axes = randomized_svd(flat, POSE_SIZE, random_state=0)[2].T

    def poses(self, images: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return (images[chosen].reshape(len(chosen), -1) - np.float32(BACKGROUND)) @ self.axes

    def behaviours(self, tokens: np.ndarray, windows: np.ndarray) -> np.ndarray:
        return np.hstack([tokens[windows].mean(axis=1), tokens[windows].std(axis=1)])


def pose_vectors(network: Network, samples: Sequence[Sample]) -> list[np.ndarray]:
    vectors = [network.poses(each.images, probed_rows(each)) for each in samples]
    if network.preset.name == "paper":
        return [each / np.linalg.norm(each, axis=1, keepdims=True) for each in vectors]
    return vectors


def against_reference(network: Network, samples: Sequence[Sample]) -> np.ndarray:
    """R² on `crawl` against midlines that Undula did not make."""
    (crawl,), others = [
        [each for each in samples if (each.name == "crawl") == is_it] for is_it in (1, 0)
    ]
    truth = np.concatenate([pose_targets(each.midline[probed_rows(each)]) for each in others])
    reference = reference_midlines("crawl")
    _, own, theirs = np.intersect1d(crawl.rows["frame"], reference.frame, return_indices=True)
    unseen = network.poses(crawl.images, own)
    predicted = ridge(np.concatenate(pose_vectors(network, others)), truth, unseen)
    return r_squared(pose_targets(reference.midline[theirs]), predicted)[:5]


def unchanging(sample: Sample, steps: Steps) -> Steps:
    """The same steps, broken wherever the state changes, so that no clip holds a surprise."""
    breaks = np.diff(sample.state[steps.row], prepend=-1) | np.diff(steps.run, prepend=-1)
    return replace(steps, run=np.cumsum(breaks != 0))


def labelled_clips(network: Network, samples: Sequence[Sample]) -> tuple[list[Steps], list, dict]:
    """Each sample's steps and clips' vectors, and by purity the states of all those clips."""
    steps = [stepped(network, each) for each in samples]
    windows = [each.clips(network.preset, 2) for each in steps]
    vectors = [
        network.behaviours(own.tokens, clips) for own, clips in zip(steps, windows, strict=True)
    ]
    together = list(zip(samples, steps, windows, strict=True))
    states = {p: np.concatenate([clip_states(*each, p) for each in together]) for p in (0.75, 0.5)}
    return steps, vectors, states


def show(
    name: str,
    network: Network,
    samples: Sequence[Sample],
    simulated: Sequence[Sample] | None = None,
) -> None:
    """Print every probe. Given `simulated` samples, the probe of states is also fitted on those."""
    vectors = pose_vectors(network, samples)
    print(f"  {name}")
    for title, scores in zip(("all poses", "uncoiled"), pose_scores(samples, vectors), strict=True):
        listed = " ".join(f"{key} {x:.3f}" for key, x in zip(POSE_TARGETS, scores, strict=True))
        print(f"    R², {title:9} {listed}; mirror-blind mean {scores[MIRROR_BLIND].mean():.3f}")
    print(
        "    coiled: {:.0%} of a coil's neighbours, {:.0%} of all".format(
            *coiled_neighbours(samples, vectors)
        )
    )
    steps, vectors, states = labelled_clips(network, samples)
    taught = labelled_clips(network, simulated) if simulated else None
    for purity, state in states.items():
        x, truth, fold = (
            each[state >= 0] for each in (np.concatenate(vectors), state, folds(vectors))
        )
        guesses = {"the other recordings": out_of_fold(logistic, x, truth, fold)}
        if taught:
            known = taught[2][purity] >= 0
            examples = np.concatenate(taught[1])[known], taught[2][purity][known]
            guesses["simulated animals"] = logistic(*examples, x)
        for source, predicted in guesses.items():
            right, (low, high) = recalls(truth, predicted), recall_interval(truth, predicted)
            print(
                f"    state in {purity:.0%} of a clip, fitted on {source}: {right.mean():.1%} "
                f"({low:.0%} to {high:.0%}); "
                f"{right.round(2)} of {np.bincount(truth)} ({', '.join(STATES)})"
            )
    if not isinstance(network, Network):
        return
    names = [each.name for each in samples]
    pooled = {"all": steps, "within one state": list(map(unchanging, samples, steps))}
    for title, some in zip(names, zip(steps), strict=True) if simulated else pooled.items():
        if errors := imputation_errors(network, some):
            turned, still = errors.rotation_rms_deg, errors.rotation_rms_deg_repeating
            print(
                f"    {title}: imputation {errors.pose_mse / errors.pose_mse_repeating:.2f} of "
                f"repeating; rotation {turned:.1f}° against {still:.1f}°, {turned / still:.2f}"
            )
