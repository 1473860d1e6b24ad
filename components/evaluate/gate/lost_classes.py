"""The lines of config with which a user orders the loss of a class."""

from collections import Counter

import numpy as np
import yaml

from filmgate.components.evaluate.gate.compatibility import trained_classes
from filmgate.components.evaluate.gate.corrections import videos_that_had
from filmgate.config import LABELS
from filmgate.data.store import Videos
from filmgate.registry import ModelCard, StoredModel
from filmgate.tasks import classes_of


def lines_to_add(candidate: ModelCard, champion: StoredModel, changed: ModelCard, train: Videos) -> str:
    """Sentences that say how to order the loss of the champion's classes that the candidate lacks; empty if none.

    `changed` is the champion's card after the changes that are ordered already, and `train` is today's train split.
    """
    renamed: dict[str, str] = {}
    unexplained: list[str] = []
    kept = trained_classes(candidate)
    for output, classes in trained_classes(changed).items():
        # A list of classes that the user gave is changed in that list.
        if output not in kept or (output == LABELS and not candidate.vocabulary_from_data):
            continue
        lost = [name for name in classes if name not in kept[output]]
        if not lost:
            continue
        new = [name for name in kept[output] if name not in classes]
        heirs = _heirs(lost, new, output, candidate, champion, train)
        renamed |= heirs
        unexplained += [name for name in lost if name not in heirs]

    sentences = []
    if renamed:
        sentences.append(f"Its videos now have another class. To order that, add {_line('rename', renamed)}")
    if unexplained:
        renames = _line("rename", dict.fromkeys(unexplained, "NEW_NAME"))
        sentences.append(f"To order the loss, add {_line('drop', unexplained)} or {renames}")
    return " ".join(f"{sentence} under data.classes in the config." for sentence in sentences)


def _heirs(
    lost: list[str], new: list[str], output: str, candidate: ModelCard, champion: StoredModel, train: Videos
) -> dict[str, str]:
    """For each lost class whose videos plainly have another class now, that class."""
    heirs = {}
    for name in set(lost).intersection(classes_of(champion.card)[output]):
        videos = videos_that_had(champion, output, name, train)
        for heir, count in _class_counts(videos, output, candidate).most_common(1):
            if count > len(videos) / 2:
                heirs[name] = heir
    if heirs or len(lost) > 1:
        return dict(sorted(heirs.items()))

    # The champion's digests do not tell, so look for a new class that is mostly of videos which it has seen.
    in_all = _class_counts(train, output, candidate)
    in_seen = _class_counts(train[np.isin(train.hash, champion.seen())], output, candidate)
    mostly_seen = [name for name in new if in_seen[name] > in_all[name] / 2]
    return {lost[0]: mostly_seen[0]} if len(mostly_seen) == 1 else {}


def _class_counts(videos: Videos, output: str, card: ModelCard) -> Counter[str]:
    if output != LABELS:
        return videos.category_counts(output)
    counts = np.bincount(videos.labels.flatten().to_numpy())
    return Counter({card.vocabulary.name(label): int(count) for label, count in enumerate(counts) if count})


def _line(key: str, value: dict[str, str] | list[str]) -> str:
    text = yaml.safe_dump(value, default_flow_style=True, allow_unicode=True, width=1 << 20)
    return f"`{key}: {text.strip()}`"
