"""The report's sections on tags and on single videos, and its tables of every class and every test video."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup
from matplotlib.axes import Axes

from filmgate.config import LABELS
from filmgate.data.store import Videos
from filmgate.metrics.thresholds import Pairs
from filmgate.registry import StoredModel
from filmgate.tasks.judging import Review, Scorer, Thumbnails
from filmgate.tasks.labels import LabelTask
from filmgate.tasks.labels.judging import LabelEvaluator, LabelResults
from filmgate.tasks.labels.mistakes import Cases, Mistakes, changed_most
from filmgate.tasks.labels.tagging import LabelPredictor, pairs_of
from filmgate.tasks.report import BLUE, GREY, render, svg_chart

SHOWN = 8
SUSPECTS = 1000
SUSPECT_VIDEOS = 50_000
SUSPECT_FRAMES = 1_000_000
"""The most training videos, and about the most frames, that are searched for wrong labels."""
BINS = 10


@dataclass(frozen=True)
class Example:
    video: str
    picture: str
    labels: str
    finding: str


class _Scored:
    """Some videos with one model's results on them."""

    def __init__(self, evaluator: LabelEvaluator, results: LabelResults, tagger: LabelPredictor) -> None:
        self.videos, self.ranking, self._tagger = evaluator.videos, results.ranking, tagger
        self.mistakes, self.ids = Mistakes(results.ranking, results.true_scores), evaluator.data.ids(evaluator.videos)
        self.labels = self._names(self.ranking.labels, self.ranking.label_counts)

    def tags(self) -> pa.Array:
        classes = self.ranking.classes
        tagged = (classes >= 0) & (self.ranking.scores >= self._tagger.thresholds[classes])
        return self._names(classes[tagged], tagged.sum(axis=1))

    def examples(self, videos: np.ndarray, findings: Sequence[str], thumbnails: Thumbnails) -> list[Example]:
        found = zip(videos.tolist(), thumbnails(self.videos[videos]), findings, strict=True)
        return [Example(self.ids[at], picture, self.labels[at].as_py(), finding) for at, picture, finding in found]

    def _names(self, classes: np.ndarray, counts: np.ndarray) -> pa.Array:
        offsets = np.r_[0, np.cumsum(counts)].astype(np.int32)
        return pc.binary_join(pa.ListArray.from_arrays(offsets, pa.array(self._tagger.names).take(classes)), "; ")


def label_review(
    evaluator: LabelEvaluator,
    results: Sequence[LabelResults],
    candidate: Scorer,
    model: StoredModel,
    thumbnails: Thumbnails,
) -> Review:
    if not len(results[0].ranking.labels) or not np.isfinite(results[0].loss):
        return Review()
    tagger = LabelPredictor(LabelTask(model.card.fields), model)
    names, thresholds, test = tagger.names, tagger.thresholds, _Scored(evaluator, results[0], tagger)
    on_train = replace(evaluator, videos=_to_search(evaluator.data.videos("train").labelled()), all_videos=None)
    train = _Scored(on_train, on_train.evaluate([candidate])[0], tagger)
    suspects, (rivals, rival_scores) = train.mistakes.suspects(SUSPECTS), train.mistakes.rivals

    def shown(scored: _Scored, cases: Cases, text: str) -> list[Example]:
        findings = [
            text.format(f"{names[label]} ({score:.2f})", names[scored.mistakes.rivals[0][video]])
            for video, label, score in zip(cases.videos[:SHOWN], cases.classes, cases.scores, strict=False)
        ]
        return scored.examples(cases.videos[:SHOWN], findings, thumbnails)

    groups = {
        "The most confident false tags": shown(test, test.mistakes.false_tags(thresholds, SHOWN), "Tagged {}"),
        "The worst misses": shown(test, test.mistakes.misses(thresholds, SHOWN), "Missed {}"),
    }
    ap, pairs = test.mistakes.video_ap(), pairs_of(test.ranking)
    videos = {"id": test.ids, "labels": test.labels, "tags": test.tags(), "ap": ap.round(4)}
    classes = _class_table(tagger, pairs, test.ranking.class_ap())
    for champion in results[1:]:
        before = Mistakes(champion.ranking, champion.true_scores).video_ap()
        videos["champion_ap"], classes["champion_ap"] = before.round(4), _known(champion.ranking.class_ap())
        for title, sides in {"Most improved on the champion": (ap, before), "Most harmed": (before, ap)}.items():
            changed = changed_most(*sides, SHOWN)
            findings = [f"AP {before[at]:.2f} → {ap[at]:.2f}" for at in changed]
            groups[title] = test.examples(changed, findings, thumbnails)
    tags, right = (each.sum() for each in pairs.above(thresholds))
    section = render(
        __package__,
        "review.html",
        fitted=LABELS in model.thresholds.outputs,
        asked=model.card.tags.precision,
        figures={"Precision": right / max(tags, 1), "Recall": right / pairs.positives.sum()},
        f1=2 * right / (tags + pairs.positives.sum()),
        tags_a_video=tags / len(ap),
        untagged=videos["tags"].to_pylist().count("") / len(ap),
        reliability=_reliability(pairs, tagger.calibrated(pairs.scores, pairs.classes)),
        groups=groups,
        confusions=[(names[a], names[b], count, pairs.positives[a]) for a, b, count in test.mistakes.confusions(10)],
        suspects=shown(train, suspects, "Doubts {}, and prefers {}"),
        searched=len(train.ids),
    )
    doubted = {
        "id": pa.array([train.ids[at] for at in suspects.videos], pa.string()),
        "class": suspects.classes,
        "label": pa.array(names).take(suspects.classes),
        "score": suspects.scores,
        "preferred": pa.array(names).take(rivals[suspects.videos]),
        "preferred_score": rival_scores[suspects.videos],
    }
    return Review(section, {"classes": pa.table(classes), "videos": pa.table(videos), "suspects": pa.table(doubted)})


def _to_search(train: Videos) -> Videos:
    return train.sample(min(SUSPECT_VIDEOS, max(1, int(SUSPECT_FRAMES / train.frames.mean()))))


def _class_table(tagger: LabelPredictor, pairs: Pairs, ap: np.ndarray) -> dict[str, object]:
    tags, right = pairs.above(tagger.thresholds)
    with np.errstate(invalid="ignore"):
        shares = {
            "threshold": tagger.thresholds,
            "precision": right / tags,
            "recall": right / pairs.positives,
            "ap": ap,
        }
    counts = {"train_videos": tagger.model.card.class_counts, "test_videos": pairs.positives, "tags": tags.astype(int)}
    return {"class": np.arange(len(ap)), "name": tagger.names, **counts, **{k: _known(x) for k, x in shares.items()}}


def _known(values: np.ndarray) -> pa.Array:
    """NaN becomes an empty cell."""
    return pa.array(values.round(4), from_pandas=True)


def _reliability(pairs: Pairs, calibrated: np.ndarray) -> Markup:
    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], ":", color=GREY, linewidth=1)
        for name, scores, colour in ("Scores", pairs.scores, GREY), ("Calibrated", calibrated, BLUE):
            bins = np.minimum(scores * BINS, BINS - 1).astype(int)
            counts, sums, hits = (np.bincount(bins, weights, BINS) for weights in (None, scores, pairs.hits))
            enough = counts >= min(5, counts.max())
            axes.plot(sums[enough] / counts[enough], hits[enough] / counts[enough], "o-", color=colour, label=name)
        axes.set(xlabel="Score", ylabel="Share that is right", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        axes.legend(loc="upper left", reverse=True)

    return svg_chart("Reliability", (4.7, 2.9), draw)
