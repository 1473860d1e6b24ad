"""How far the new training videos are from those that the champion was trained on."""

import numpy as np

from filmgate.base.console import warn
from filmgate.base.errors import InputError
from filmgate.config import DriftConfig
from filmgate.data.store import Store, Videos
from filmgate.registry import ModelCard
from filmgate.runs.manifests import Dataset, Drift, Shift, Snapshot

SAMPLE = 5000


def check_drift(snapshot: Snapshot, dataset: Dataset) -> Drift | None:
    """Measures the drift, and warns or stops as the config says. None without a comparable champion."""
    config, champion = snapshot.config.gate.drift, snapshot.champion_model()
    if config.action == "ignore" or not champion:
        return None
    if champion.card.layout != dataset.layout or snapshot.vocabulary.difference(champion.card.vocabulary):
        return None
    # One odd shard would be lost among all the old ones. With no new ids, old files may have been rewritten.
    train = Videos.read(snapshot.folder("datasets", dataset.fingerprint), "train")
    new = train[~np.isin(train.hash, champion.seen())]
    videos = (new if len(new) else train).sample(SAMPLE)
    store = Store(snapshot.parts(dataset.parts, dataset.layout), means=True)
    means = np.concatenate([store.whole(batch)[:, 0] for batch in store.batches(store.view(videos))]).mean(
        0, np.float64
    )
    drift = Drift(videos=len(videos), shifts=shifts(config, champion.card, videos, means))

    if found := "; ".join(str(shift) for shift in drift.shifts if shift.drifted):
        message = f"The training data has drifted from the champion's: {found}"
        if config.action == "stop":
            raise InputError(f"{message}. If that is expected, set gate.drift.action to warn for one run.")
        warn(message)
    return drift


def shifts(config: DriftConfig, champion: ModelCard, videos: Videos, means: np.ndarray) -> list[Shift]:
    """The distances from the champion's training data, each with how much of it sampling alone could explain."""
    noise = 3 * np.sqrt(1 / len(videos) + 1 / champion.videos["train"])
    usual_length = champion.frames["train"] / champion.videos["train"]
    distances = {
        "label shares": (*_label_distance(champion, videos), config.labels),
        "feature means": (champion.feature_distance(means), noise, config.features),
        "video length": (
            abs(videos.frames.mean() / usual_length - 1),
            noise * videos.frames.std() / usual_length,
            config.length,
        ),
    }
    return [Shift(name=name, value=x, chance=chance, limit=limit) for name, (x, chance, limit) in distances.items()]


def _label_distance(champion: ModelCard, videos: Videos) -> tuple[float, float]:
    """The total variation distance, and the largest among 100 draws from the champion's own shares."""
    new = np.bincount(videos.labels.flatten().to_numpy(), minlength=len(champion.class_counts))
    old = np.pad(champion.class_counts, (0, len(new) - len(champion.class_counts)))
    if not (old.sum() and new.sum()):
        return float(old.sum() > 0), 0

    def distance(first: np.ndarray, second: np.ndarray) -> float:
        return float(np.abs(first / first.sum() - second / second.sum()).sum() / 2)

    rng, shares = np.random.default_rng(0), old / old.sum()
    draws = (distance(rng.multinomial(new.sum(), shares), rng.multinomial(old.sum(), shares)) for _ in range(100))
    return distance(new, old), max(draws)
