"""How each value did, the videos on which it was furthest off, and tables of every test video and category."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from markupsafe import Markup

from filmgate.base.console import counted
from filmgate.data import present
from filmgate.registry import StoredModel
from filmgate.tasks.findings import ClassCounts, share_sentence, video_noun
from filmgate.tasks.judging import Review, Scorer, Thumbnails
from filmgate.tasks.report import SHOWN, found_and_missed, render, shown_videos
from filmgate.tasks.values.judging import ValueEvaluator, ValueResults


@dataclass(frozen=True)
class _OutputReview:
    """One output on the test videos that have a true value for it."""

    is_wrong: np.ndarray
    findings: list[str] = field(default_factory=list)
    counts: ClassCounts | None = None


def value_review(
    evaluator: ValueEvaluator, candidate: Scorer, model: StoredModel, thumbnails: Thumbnails, results: ValueResults
) -> Review:
    """The candidate's findings and worst videos for each output, and the table `values`. `results` are its own."""
    videos = evaluator.videos
    columns = {"id": pa.array(evaluator.data.ids(videos))}
    tables = {}
    overview = Markup()
    findings = []
    worst_by_output = {}
    for name, predicted in _predicted_values(evaluator, candidate).items():
        truth = videos.fields[name]
        columns[name] = pa.array(truth, from_pandas=True)
        columns[f"{name} predicted"] = pa.array(predicted)
        labelled = np.flatnonzero(present(truth))
        if not len(labelled):
            continue

        review = _review_output(name, model, truth[labelled], predicted[labelled], videos.group[labelled])
        findings += review.findings
        if review.counts:
            overview += found_and_missed(f"Found and missed: {name}", "On the test videos.", review.counts)
            tables[f"{name}-classes"] = review.counts.table()

        worst_first = np.argsort(-results.answers[name].terms()["loss"], kind="stable")
        worst = labelled[worst_first[review.is_wrong[worst_first]][:SHOWN]]
        predictions = [f"Predicted {_text(value)}" for value in predicted[worst]]
        truths = [f"True: {_text(value)}" for value in truth[worst]]
        worst_by_output[name] = shown_videos(evaluator.data, videos[worst], thumbnails, predictions, truths)

    columns.setdefault("path", pa.array(evaluator.data.paths(videos)))  # an output may have that name
    mistakes = render(__package__, "review.html", groups=worst_by_output)
    return Review(overview, mistakes, tables={"values": pa.table(columns), **tables}, findings=findings)


def _review_output(
    name: str, model: StoredModel, truth: np.ndarray, predicted: np.ndarray, groups: np.ndarray
) -> _OutputReview:
    """From [videos] true values, `_predicted_values` and groups."""
    fields = model.card.fields
    noun = video_noun(model.card)
    output_type = fields.outputs[name].type
    if output_type == "numerical":
        error = np.abs(truth - predicted).mean()
        guess_error = np.abs(truth - fields.summaries[name].mean).mean()
        finding = (
            f"{name}: off by {error:.3g} on average, over {counted(len(truth), noun)}. "
            f"Always guessing the mean is off by {guess_error:.3g}."
        )
        return _OutputReview(truth != predicted, [finding])

    if output_type == "binary":
        is_tag = predicted >= model.thresholds.of(name, 1)
        is_true = truth > 0
        is_right = is_tag == is_true
        right_tags = (is_tag & is_true).sum(keepdims=True)
        counts = ClassCounts([name], is_true.sum(keepdims=True), is_tag.sum(keepdims=True), right_tags)
        others = counts.findings() + counts.precision_findings(model, name)
    else:
        is_right = truth == predicted
        counts = _category_counts(truth, predicted)
        others = counts.findings(name)
    share = share_sentence(is_right, np.ones(len(truth)), groups, noun, "right")
    return _OutputReview(~is_right, [f"{name}: {share}.", *others], counts)


def _category_counts(truth: np.ndarray, predicted: np.ndarray) -> ClassCounts:
    names, ids = np.unique(np.concatenate([truth, predicted]), return_inverse=True)
    true_ids, predicted_ids = np.split(ids, 2)
    return ClassCounts(
        names.tolist(),
        positives=np.bincount(true_ids, minlength=len(names)),
        tags=np.bincount(predicted_ids, minlength=len(names)),
        right=np.bincount(true_ids[true_ids == predicted_ids], minlength=len(names)),
    )


def _predicted_values(evaluator: ValueEvaluator, scorer: Scorer) -> dict[str, np.ndarray]:
    """For each output, [videos] numbers, probabilities, or names of the likeliest categories."""
    pieces: dict[str, list[np.ndarray]] = {name: [] for name in evaluator.task.outputs}
    for _, clips in evaluator.batches():
        outputs = scorer.outputs(clips)
        for name in pieces:
            values = outputs[name]
            categories = scorer.fields.summaries[name].categories
            if categories:
                values = np.array(categories, object)[values.argmax(axis=1)]
            pieces[name].append(values)
    return {name: np.concatenate(values) for name, values in pieces.items()}


def _text(value: object) -> str:
    return value if isinstance(value, str) else f"{value:.4g}"
