"""What was found and missed of an event output, by class and by video."""

import numpy as np
import pyarrow as pa

from filmgate.base.console import counted
from filmgate.config.outputs import SpottingConfig
from filmgate.data import VideoBatch
from filmgate.registry import StoredModel
from filmgate.tasks.events.judging import EventEvaluator
from filmgate.tasks.findings import ClassCounts, share_sentence
from filmgate.tasks.judging import Review, Scorer, Thumbnails
from filmgate.tasks.report import SHOWN, found_and_missed, render, shown_videos


def event_review(evaluator: EventEvaluator, candidate: Scorer, model: StoredModel, thumbnails: Thumbnails) -> Review:
    """The candidate's findings and worst videos, with tables of each video and each class. It takes a second pass."""
    output = evaluator.output
    videos = evaluator.videos
    rows, video_counts = _score_each_video(evaluator, candidate, model)
    # Each of these is [videos, classes].
    positives = np.stack([counts.positives for counts in video_counts])
    tags = np.stack([counts.tags for counts in video_counts])
    right = np.stack([counts.right for counts in video_counts])
    names = evaluator.task.class_names(output)
    counts = ClassCounts(names, positives.sum(axis=0), tags.sum(axis=0), right.sum(axis=0))
    class_table = counts.table()

    cases = positives.sum(axis=1)
    hits = right.sum(axis=1)
    missed = cases - hits
    false_tags = tags.sum(axis=1) - hits
    is_spotting = isinstance(evaluator.task.outputs[output], SpottingConfig)
    if is_spotting:
        noun = "event"
        note = "Events in the test videos. A detection is right if it is within 2.5 seconds of its event."
        share = share_sentence(hits, cases, videos.group, noun, "found")
        findings = [f"{output}: {share}, with {counted(false_tags.sum(), 'false alarm')}."]
        findings += counts.precision_findings(model, output)
        class_table = class_table.append_column("events", [counts.positives])
        class_table = class_table.append_column("threshold", [model.thresholds.of(output, len(names))])
    else:
        noun = "frame"
        note = "The labelled frames of the test videos, and the likeliest class of each."
        findings = [f"{output}: {share_sentence(hits, cases, videos.group, noun, 'right')}."]

    worst = np.argsort(-(missed + false_tags), kind="stable")[:SHOWN]
    worst = worst[(missed + false_tags)[worst] > 0]
    lines = [f"Missed {missed[video]:,} of {counted(cases[video], noun)}" for video in worst]
    details = [counted(false_tags[video], "false alarm") if is_spotting else "" for video in worst]
    shown = shown_videos(evaluator.data, videos[worst], thumbnails, lines, details)

    video_table = pa.Table.from_pylist(rows).add_column(0, "id", [evaluator.data.ids(videos)])
    video_table = video_table.append_column("path", [evaluator.data.paths(videos)])
    return Review(
        overview=found_and_missed(f"Found and missed: {output}", note, counts),
        mistakes=render(__package__, "mistakes.html", output=output, rows=shown),
        tables={f"{output}-videos": video_table, f"{output}-classes": class_table},
        findings=findings + counts.findings(output),
    )


def _score_each_video(
    evaluator: EventEvaluator, candidate: Scorer, model: StoredModel
) -> tuple[list[dict[str, float]], list[ClassCounts]]:
    """Each video's own metrics, and what was found in it."""
    metrics = []
    counts = []
    for video in evaluator.store.batches(evaluator.videos, most_videos=1):
        clips = VideoBatch(evaluator.store.whole(video), video.frames, video.fields)
        results = evaluator.evaluate_batch(candidate, video, clips)
        metrics.append(results.metrics())
        counts.append(evaluator.class_counts(results, model))
    return metrics, counts
