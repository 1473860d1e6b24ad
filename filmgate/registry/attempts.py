"""Shares the risk of a false push between all the attempts against one champion."""

import math
from collections.abc import Sequence

from filmgate import storage
from filmgate.metrics.paired import ALL_SETS
from filmgate.metrics.resampling import RISK
from filmgate.registry.stored_model import ModelCard
from filmgate.registry.versions import Registry
from filmgate.storage.documents import Document

FIRST_SHARE = 0.8
"""Of the whole risk, for the first attempt. Attempt k after that takes 1/k of what is left."""
SAMPLED_RISK = 0.04
"""The whole risk where the paired test samples its swaps. The rest of the 5% is a margin for the sampling's error."""


class Attempt(Document):
    """One candidate's try at showing a gain over a champion, on some test videos."""

    key: str = ""
    """A fingerprint of the candidate's weights, the test videos and the metric."""
    number: int
    """Counted from 1."""
    risk: float
    """The chance that it passes if it is no better. 0 if there are too few groups for it to pass at all."""
    left: float
    """The risk that later attempts can still take."""

    @property
    def groups_needed(self) -> int:
        """The fewest groups on which the next attempt could pass."""
        return fewest_groups(self.left)


def fewest_groups(risk: float) -> int:
    """The fewest groups that can show a gain at this risk: all of n gain by chance once in 2^n times."""
    return math.ceil(-math.log2(risk))


def next_attempt(earlier: Sequence[Attempt], groups: int, key: str = "", nights: int = 1) -> Attempt:
    """The attempt that follows the `earlier` ones, on so many groups of test videos.

    A test on n groups can only take a multiple of 1/2^n. So the share is rounded down to one, or else raised to the
    least, while that much is left. No share is more than one of so many `nights` would get.
    """
    number = len(earlier) + 1
    if earlier:
        left = earlier[-1].left
        share = left / number
    else:
        left = RISK if groups <= ALL_SETS else SAMPLED_RISK
        share = left * FIRST_SHARE
    share = min(share, RISK / nights)
    step = 0.5 ** min(groups, 60)
    risk = max(1, math.floor(share / step)) * step
    if risk >= left:
        risk = 0
    return Attempt(key=key, number=number, risk=risk, left=left - risk)


def weights_key(card: ModelCard) -> str:
    """Names a model's weights, whatever thresholds or class names they are stored with."""
    return card.identity[0] if card.identity else card.fingerprint


class Attempts:
    """The registry's record of the attempts against one champion's weights. It outlasts rollbacks and pruning."""

    def __init__(self, registry: Registry, champion: ModelCard, nights: int = 1) -> None:
        self._folder = registry.path("attempts", weights_key(champion))
        self._nights = nights

    def made(self) -> list[Attempt]:
        """The attempts so far, oldest first."""
        names = [name for name in storage.names(self._folder) if name.removesuffix(".json").isdecimal()]
        attempts = [Attempt.read(storage.join(self._folder, name)) for name in names]
        return sorted(attempts, key=lambda attempt: attempt.number)

    def peek(self, key: str, groups: int) -> Attempt:
        """The attempt that was made under this key, or else the one that would be. It spends nothing."""
        made = self.made()
        for attempt in made:
            if attempt.key == key:
                return attempt
        return next_attempt(made, groups, key, self._nights)

    def spend(self, key: str, groups: int) -> Attempt:
        """As `peek`, and records the attempt unless it cannot pass. Two runs at once get different attempts."""
        while True:
            attempt = self.peek(key, groups)
            uri = storage.join(self._folder, f"{attempt.number}.json")
            if not attempt.risk or attempt.create(uri) or Attempt.read(uri) == attempt:
                return attempt
