"""Refuses labels that must have been misread: one class for all the videos, or a class for each."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate.base.console import counted
from filmgate.data.problems import name_some
from filmgate.data.vocabulary import Vocabulary

FEWEST_FOR_ONE_CLASS = 5
FEWEST_FOR_OWN_CLASSES = 20
OWN_CLASS_SHARE = 0.8


def misread_labels(copies: pa.Table, vocabulary: Vocabulary, origin: str) -> str | None:
    """Why nothing could be learnt from the labels of the admitted rows, if so. `origin` says where those are from."""
    labelled = copies["labels"].filter(copies["complete"])
    labels = pc.list_flatten(labelled).to_numpy()
    classes, counts = np.unique(labels, return_counts=True)
    if len(labels) != len(labelled) or pc.list_flatten(copies["absent"]).length():
        return None
    if len(classes) == 1 and len(labelled) >= FEWEST_FOR_ONE_CLASS:
        return (
            f"All {counted(len(labelled), 'labelled video')} have the one class {vocabulary.name(classes[0])!r}, which "
            f"was taken from {origin}. Name the file or the folder that has the labels. If that is the class, add "
            "videos without it, labelled -."
        )
    if np.sum(counts == 1) >= max(FEWEST_FOR_OWN_CLASSES, OWN_CLASS_SHARE * len(labelled)):
        examples = name_some([repr(vocabulary.name(label)) for label in classes[counts == 1][:3]])
        return (
            f"Nearly every video has a class of its own, such as {examples}, which were taken from {origin}. Name "
            "the file that has the labels, or their column in data.records.label_key."
        )
    return None
