"""The report's sections on tags and on single videos, and its tables of every class and every test video."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup
from matplotlib.axes import Axes

from filmgate.config import LABELS
from filmgate.metrics import Ranking
from filmgate.metrics.thresholds import Pairs
from filmgate.registry import StoredModel
from filmgate.tasks.judging import Review, Scorer, Thumbnails
from filmgate.tasks.labels import LabelTask
from filmgate.tasks.labels.judging import LabelEvaluator, LabelResults
from filmgate.tasks.labels.mistakes import Cases, Mistakes, changed_most
from filmgate.tasks.labels.tagging import LabelPredictor, pairs_of
from filmgate.tasks.report import BLUE, GREY, render, svg_chart

SHOWN = 8
"""The videos in each of the report's lists."""
CONFUSIONS = 10
SUSPECTS = 1000
"""The rows in the table of labels that may be wrong."""
SUSPECT_VIDEOS = 50_000
SUSPECT_FRAMES = 1_000_000
"""The most training videos, and about the most frames, that are searched for wrong labels."""
RELIABILITY_BINS = 10


@dataclass(frozen=True)
class ShownVideo:
    """One video in a list of the report."""

    video: str
    picture: str
    labels: str
    finding: str


class _ScoredVideos:
    """An evaluator's videos with the candidate's results on them, and their ids and labels as text."""

    def __init__(
        self, evaluator: LabelEvaluator, results: LabelResults, names: list[str], thumbnails: Thumbnails
    ) -> None:
        self._videos = evaluator.videos
        self._names = names
        self._thumbnails = thumbnails
        self.ids = evaluator.data.ids(evaluator.videos)
        self.mistakes = Mistakes(results.ranking, results.true_scores)
        self.labels = _joined_names(names, results.ranking.labels, results.ranking.label_counts)

    def show(self, videos: np.ndarray, findings: Sequence[str]) -> list[ShownVideo]:
        """The videos at some places, each with its finding."""
        pictures = self._thumbnails(self._videos[videos])
        return [
            ShownVideo(self.ids[video], picture, self.labels[video].as_py(), finding)
            for video, picture, finding in zip(videos.tolist(), pictures, findings, strict=True)
        ]

    def show_cases(self, cases: Cases, finding: str) -> list[ShownVideo]:
        """The first few cases. `finding` may name the case's `{label}`, and the video's best false class, `{rival}`."""
        rivals, _ = self.mistakes.rivals
        videos = cases.videos[:SHOWN]
        findings = []
        for video, label, score in zip(videos, cases.classes, cases.scores, strict=False):
            scored_label = f"{self._names[label]} ({score:.2f})"
            findings.append(finding.format(label=scored_label, rival=self._names[rivals[video]]))
        return self.show(videos, findings)


def label_review(
    evaluator: LabelEvaluator,
    results: Sequence[LabelResults],
    candidate: Scorer,
    model: StoredModel,
    thumbnails: Thumbnails,
) -> Review:
    """The candidate's tags and mistakes, with the tables `classes`, `videos` and `suspects`.

    `results` are the candidate's, and then the champion's if it was scored. Precision, recall and mistakes are of
    known pairs. Each video's own tags are all that it gets.
    """
    ranking = results[0].ranking
    if not len(ranking.labels) or not np.isfinite(results[0].loss):
        return Review()
    tagger = LabelPredictor(LabelTask(model.card.fields), model)
    test = _ScoredVideos(evaluator, results[0], tagger.names, thumbnails)
    train = _scored_training_videos(evaluator, candidate, tagger.names, thumbnails)
    suspects = train.mistakes.suspects(SUSPECTS)
    pairs = pairs_of(ranking)
    video_ap = test.mistakes.video_ap()
    video_tags, tag_counts = _video_tags(evaluator.served_ranking(results[0], candidate), tagger)

    false_tags = test.mistakes.false_tags(tagger.thresholds, SHOWN)
    misses = test.mistakes.misses(tagger.thresholds, SHOWN)
    lists = {
        "The most confident false tags": test.show_cases(false_tags, "Tagged {label}"),
        "The worst misses": test.show_cases(misses, "Missed {label}"),
    }
    video_columns = {"id": test.ids, "labels": test.labels, "tags": video_tags, "ap": video_ap.round(4)}
    class_columns = _class_columns(tagger, pairs, ranking.class_ap())
    if len(results) > 1:
        champion = results[1]
        champion_ap = Mistakes(champion.ranking, champion.true_scores).video_ap()
        video_columns["champion_ap"] = champion_ap.round(4)
        class_columns["champion_ap"] = _rounded_column(champion.ranking.class_ap())
        lists |= _changes(test, champion_ap, video_ap)

    confusions = [
        (tagger.names[label], tagger.names[rival], videos, pairs.positives[label])
        for label, rival, videos in test.mistakes.confusions(CONFUSIONS)
    ]
    section = render(
        __package__,
        "review.html",
        fitted=LABELS in model.thresholds.outputs,
        asked=model.card.tags.precision,
        figures=_tag_figures(pairs, tagger.thresholds),
        tags_a_video=tag_counts.mean(),
        untagged=np.mean(tag_counts == 0),
        reliability=_reliability_chart(pairs, tagger.calibrated(pairs.scores, pairs.classes)),
        groups=lists,
        confusions=confusions,
        suspects=train.show_cases(suspects, "Doubts {label}, and prefers {rival}"),
        searched=len(train.ids),
    )
    tables = {
        "classes": pa.table(class_columns),
        "videos": pa.table(video_columns),
        "suspects": _suspect_table(train, suspects, tagger.names),
    }
    return Review(section, tables)


def _scored_training_videos(
    evaluator: LabelEvaluator, candidate: Scorer, names: list[str], thumbnails: Thumbnails
) -> _ScoredVideos:
    """A sample of the labelled training videos, in which to search for wrong labels."""
    train = evaluator.data.videos("train").labelled()
    within_frame_limit = max(1, int(SUSPECT_FRAMES / train.frames.mean()))
    sample = train.sample(min(SUSPECT_VIDEOS, within_frame_limit))
    on_train = replace(evaluator, videos=sample, all_videos=None)
    (results,) = on_train.evaluate([candidate])
    return _ScoredVideos(on_train, results, names, thumbnails)


def _video_tags(ranking: Ranking, tagger: LabelPredictor) -> tuple[pa.Array, np.ndarray]:
    """Each video's tags as text, and how many it has."""
    is_tag = (ranking.classes >= 0) & (ranking.scores >= tagger.thresholds[ranking.classes])
    counts = is_tag.sum(axis=1)
    return _joined_names(tagger.names, ranking.classes[is_tag], counts), counts


def _joined_names(names: list[str], classes: np.ndarray, counts: np.ndarray) -> pa.Array:
    """Text such as "cat; dog" for each video, from the videos' class ids end to end, and how many each has."""
    offsets = np.r_[0, np.cumsum(counts)].astype(np.int32)
    names_by_video = pa.ListArray.from_arrays(offsets, pa.array(names).take(classes))
    return pc.binary_join(names_by_video, "; ")


def _changes(test: _ScoredVideos, champion_ap: np.ndarray, candidate_ap: np.ndarray) -> dict[str, list[ShownVideo]]:
    """The lists of the videos whose AP rose most and fell most, by title."""

    def show(videos: np.ndarray) -> list[ShownVideo]:
        return test.show(videos, [f"AP {champion_ap[video]:.2f} → {candidate_ap[video]:.2f}" for video in videos])

    return {
        "Most improved on the champion": show(changed_most(candidate_ap, champion_ap, SHOWN)),
        "Most harmed": show(changed_most(champion_ap, candidate_ap, SHOWN)),
    }


def _tag_figures(pairs: Pairs, thresholds: np.ndarray) -> dict[str, float]:
    class_tags, class_right = pairs.above(thresholds)
    tags = class_tags.sum()
    right = class_right.sum()
    positives = pairs.positives.sum()
    return {"Precision": right / max(tags, 1), "Recall": right / positives, "F1": 2 * right / (tags + positives)}


def _class_columns(tagger: LabelPredictor, pairs: Pairs, ap: np.ndarray) -> dict[str, object]:
    tags, right = pairs.above(tagger.thresholds)
    with np.errstate(invalid="ignore"):
        precision = right / tags
        recall = right / pairs.positives
    return {
        "class": np.arange(len(ap)),
        "name": tagger.names,
        "train_videos": tagger.model.card.class_counts,
        "test_videos": pairs.positives,
        "tags": tags.astype(int),
        "threshold": _rounded_column(tagger.thresholds),
        "precision": _rounded_column(precision),
        "recall": _rounded_column(recall),
        "ap": _rounded_column(ap),
    }


def _suspect_table(train: _ScoredVideos, suspects: Cases, names: list[str]) -> pa.Table:
    rivals, rival_scores = train.mistakes.rivals
    columns = {
        "id": pa.array([train.ids[video] for video in suspects.videos], pa.string()),
        "class": suspects.classes,
        "label": pa.array(names).take(suspects.classes),
        "score": suspects.scores,
        "preferred": pa.array(names).take(rivals[suspects.videos]),
        "preferred_score": rival_scores[suspects.videos],
    }
    return pa.table(columns)


def _rounded_column(values: np.ndarray) -> pa.Array:
    """NaN becomes an empty cell."""
    return pa.array(values.round(4), from_pandas=True)


def _reliability_chart(pairs: Pairs, calibrated: np.ndarray) -> Markup:
    """The share of predictions that are right against their mean score, before and after calibration."""

    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
        for name, scores, colour in ("Scores", pairs.scores, GREY), ("Calibrated", calibrated, BLUE):
            bins = np.minimum(scores * RELIABILITY_BINS, RELIABILITY_BINS - 1).astype(int)
            counts = np.bincount(bins, minlength=RELIABILITY_BINS)
            score_sums = np.bincount(bins, scores, RELIABILITY_BINS)
            hits = np.bincount(bins, pairs.hits, RELIABILITY_BINS)
            shown = counts >= min(5, counts.max())
            axes.plot(score_sums[shown] / counts[shown], hits[shown] / counts[shown], "o-", color=colour, label=name)
        axes.set(xlabel="Score", ylabel="Share that is right", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        axes.legend(loc="upper left", reverse=True)

    return svg_chart("Reliability", (4.7, 2.9), draw)
