"""Groups of classes on which a candidate must do no harm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from filmgate.data.sources.vocabulary import Vocabulary

_BANDS = ("Head classes", "Middle classes", "Tail classes")


@dataclass(frozen=True)
class Slice:
    name: str
    classes: tuple[int, ...]


def class_slices(train_class_counts: Sequence[int] | np.ndarray, vocabulary: Vocabulary) -> list[Slice]:
    """Head, middle and tail, which each hold about a third of the training labels, then the verticals."""
    counts = np.asarray(train_class_counts, np.int64)
    order = np.argsort(-counts, kind="stable")
    before = np.cumsum(counts[order]) - counts[order]
    band = np.minimum(len(_BANDS) * before // max(counts.sum(), 1), len(_BANDS) - 1)
    slices = [Slice(name, tuple(np.sort(order[band == at]).tolist())) for at, name in enumerate(_BANDS)]
    return [each for each in slices if each.classes] + _verticals(vocabulary)


def _verticals(vocabulary: Vocabulary) -> list[Slice]:
    spellings: dict[str, str] = {}
    members: dict[str, list[int]] = {}
    for index, entity in enumerate(vocabulary.classes):
        for vertical in entity.verticals:
            members.setdefault(spellings.setdefault(vertical.casefold(), vertical), []).append(index)
    return [Slice(name, tuple(members[name])) for name in sorted(members, key=str.casefold)]
