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
    config = snapshot.config.gate.drift
    champion = snapshot.champion_model()
    if config.action == "ignore" or not champion:
        return None
    if champion.card.layout != dataset.layout or snapshot.vocabulary.difference(champion.card.vocabulary):
        return None
    # One odd shard would be lost among all the old ones. With no new ids, old files may have been rewritten.
    train = Videos.read(snapshot.folder("datasets", dataset.fingerprint), "train")
    new = train[~np.isin(train.hash, champion.seen())]
    videos = (new if len(new) else train).sample(SAMPLE)
    store = Store(snapshot.parts(dataset.parts, dataset.layout), means=True)
    mean_frames = [store.whole(batch)[:, 0] for batch in store.batches(store.view(videos))]
    means = np.concatenate(mean_frames).mean(axis=0, dtype=np.float64)
    drift = Drift(videos=len(videos), shifts=shifts(config, champion.card, videos, means))

    drifted = "; ".join(str(shift) for shift in drift.shifts if shift.drifted)
    if drifted:
        message = f"The training data has drifted from the champion's: {drifted}"
        if config.action == "stop":
            raise InputError(f"{message}. If that is expected, set gate.drift.action to warn for one run.")
        warn(message)
    return drift


def shifts(config: DriftConfig, champion: ModelCard, videos: Videos, means: np.ndarray) -> list[Shift]:
    """The distances from the champion's training data, each with how much of it sampling alone could explain."""
    noise = 3 * np.sqrt(1 / len(videos) + 1 / champion.videos["train"])
    usual_length = champion.frames["train"] / champion.videos["train"]
    label_distance, label_chance = _label_distance(champion, videos)
    length_change = abs(videos.frames.mean() / usual_length - 1)
    length_chance = noise * videos.frames.std() / usual_length
    return [
        Shift(name="label shares", value=label_distance, chance=label_chance, limit=config.labels),
        Shift(name="feature means", value=champion.feature_distance(means), chance=noise, limit=config.features),
        Shift(name="video length", value=length_change, chance=length_chance, limit=config.length),
    ]


def _label_distance(champion: ModelCard, videos: Videos) -> tuple[float, float]:
    """The total variation distance, and the largest among 100 draws from the champion's own shares."""
    new = np.bincount(videos.labels.flatten().to_numpy(), minlength=len(champion.class_counts))
    old = np.pad(champion.class_counts, (0, len(new) - len(champion.class_counts)))
    if not (old.sum() and new.sum()):
        return float(old.sum() > 0), 0

    def distance(first: np.ndarray, second: np.ndarray) -> float:
        return float(np.abs(first / first.sum() - second / second.sum()).sum() / 2)

    rng = np.random.default_rng(0)
    shares = old / old.sum()
    draws = (distance(rng.multinomial(new.sum(), shares), rng.multinomial(old.sum(), shares)) for _ in range(100))
    return distance(new, old), max(draws)
