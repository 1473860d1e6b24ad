"""The verdict's rows: each metric and each slice, with intervals."""

from filmgate.components.evaluate.gate.terms import Terms
from filmgate.config import GateConfig
from filmgate.data.video import BUCKETS
from filmgate.metrics.estimate import Estimate
from filmgate.metrics.resampling import RISK, Metric, Resampler, Scores, direction, effective_groups
from filmgate.registry import Comparison


class Rows:
    """Makes all the rows of one verdict from the same half-samples."""

    def __init__(self, config: GateConfig, terms: Terms) -> None:
        self._config = config
        self._numerical = terms.numerical
        self._groups = BUCKETS if terms.groups is None else effective_groups(terms.groups)
        self._resampler = Resampler(config.replicates, config.seed, self._groups)

    def of_metrics(self, candidate: Scores, champion: Scores | None, risk: float) -> dict[str, Comparison]:
        """A row for each of the candidate's metrics, by name. Each bound of a gain is wrong with chance `risk`."""
        if not candidate.videos:
            return {}
        rows = {}
        for name, metric in candidate.metrics.items():
            videos = candidate.size(name)
            champion_metric = champion.metrics.get(name) if champion else None
            varies = min(videos, self._groups) > 1
            rows[name] = self._row(name, videos, metric, champion_metric, risk if varies else None)
        return rows

    def of_slices(self, candidate: Scores, champion: Scores | None) -> list[Comparison]:
        """A row for each slice."""
        least = self._config.min_slice_videos
        # Bonferroni's correction: the slices that are large enough to test share one risk between them.
        tested = sum(class_slice.videos >= least for class_slice in candidate.slices)
        rows = []
        for place, class_slice in enumerate(candidate.slices):
            champion_metric = champion.slices[place].metric if champion else None
            risk = RISK / tested if class_slice.videos >= least else None
            rows.append(self._row(class_slice.name, class_slice.videos, class_slice.metric, champion_metric, risk))
        return rows

    def bounded(self, name: str, gain: Estimate) -> Estimate:
        """A gain whose interval stays within -1 to 1, if its metric is a fraction."""
        if gain.interval is None or name in self._numerical:
            return gain
        lower, upper = gain.interval
        return Estimate(value=gain.value, interval=(max(lower, -1), min(upper, 1)))

    def _row(
        self, name: str, videos: int, candidate: Metric, champion: Metric | None, risk: float | None
    ) -> Comparison:
        """Without a risk, the row has no intervals."""
        is_fraction = name not in self._numerical
        if champion is None:
            alone = Estimate(value=candidate.value)
            if risk:
                alone = self._resampler.estimate(candidate, videos, is_fraction)
            return Comparison(name=name, videos=videos, candidate=alone)
        if risk:
            of_candidate, of_champion, gain = self._resampler.compare(candidate, champion, videos, risk, is_fraction)
        else:
            of_candidate = Estimate(value=candidate.value)
            of_champion = Estimate(value=champion.value)
            gain = Estimate(value=direction(candidate) * (candidate.value - champion.value))
        gain = self.bounded(name, gain)
        return Comparison(name=name, videos=videos, candidate=of_candidate, champion=of_champion, gain=gain)
