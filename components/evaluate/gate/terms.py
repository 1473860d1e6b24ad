"""What the gate knows of a candidate, apart from its scores."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from filmgate.metrics.resampling import Scores
from filmgate.registry import Check
from filmgate.registry.attempts import Attempt, next_attempt

first_attempt = partial(next_attempt, ())
"""From a number of groups to the first attempt against a champion."""


@dataclass(frozen=True)
class Soundness:
    """What scoring the export showed about the export itself."""

    finite: bool
    """Whether every score was finite."""
    difference: float
    """The largest difference between any of its signatures and the Keras model."""
    dummy_feed: bool = False
    """Whether it was trained on one batch alone, for timing."""


@dataclass(frozen=True)
class Growth:
    """What the gate also needs of a candidate that adds classes or outputs to the champion's."""

    shared: Scores
    """Its scores on the champion's classes and outputs alone."""
    additions: Sequence[Check]
    """For each output that is new or has new classes, whether those work."""


@dataclass(frozen=True)
class Terms:
    """The circumstances of one comparison. The defaults are those of a first attempt on videos with no groups."""

    groups: np.ndarray | None = None
    """Each test video's group, if they have groups."""
    growth: Growth | None = None
    ordered: str = ""
    """The change that the user ordered, as a clause, if any. It needs no proof of a gain."""
    retagged: bool = False
    """Whether the candidate has the champion's weights, with other thresholds."""
    precision: float | None = None
    """The precision that the candidate's tags are asked for, if that is a new setting."""
    numerical: Container[str] = ()
    """The metrics of numerical outputs, which are not fractions."""
    with_units: Container[str] = ()
    """Those of them that have a unit, so that a tolerance on them is a share of the champion's value."""
    attempt: Callable[[int], Attempt] = first_attempt
    """Takes the number of test groups, and spends some risk. It is called only if a gain has to be shown."""
    rival: str = "the champion"
    """What the sentences call the model that the candidate is compared with."""
    first_because: str = "With no champion yet"
    """Opens the sentence on a candidate that only has to beat the baseline."""
    promote: str = "`filmgate registry promote`"
    """The command that overrules the gate."""

    @property
    def needs_no_gain(self) -> bool:
        """Whether the user has ordered a change, asked for other thresholds, or added something that works."""
        additions = self.growth.additions if self.growth else ()
        return bool(self.ordered) or self.retagged or any(check.outcome == "passed" for check in additions)
