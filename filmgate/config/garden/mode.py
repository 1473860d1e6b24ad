"""The Garden's modes."""

from enum import StrEnum, auto


class Mode(StrEnum):
    TRAIN = auto()
    EVAL = auto()
    TRAIN_AND_EVAL = auto()
    TRAIN_AND_POST_EVAL = auto()
    CONTINUOUS_EVAL = auto()

    @property
    def trains(self) -> bool:
        return self not in (Mode.EVAL, Mode.CONTINUOUS_EVAL)

    @property
    def evaluates(self) -> bool:
        return self != Mode.TRAIN
