"""Joins each shard's listing to its part, and admits the videos with which nothing is wrong."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate.components.preprocess.fields import FieldReader
from filmgate.components.preprocess.groups import FOLDER, GROUP, STATED, USUAL_KEYS
from filmgate.components.preprocess.late_labels import LateLabels
from filmgate.components.preprocess.sides import ROLES
from filmgate.config import LABELS, Config
from filmgate.config.fields import InputConfig
from filmgate.data import Layout, Problem, views
from filmgate.data.catalogue import first_files, text_field
from filmgate.data.fields import event_outputs, value_fields
from filmgate.data.listing import Listing
from filmgate.data.store import EVENTS, FIELD
from filmgate.data.store.part import Unpacked
from filmgate.sources.answers import AnswerBook
from filmgate.sources.class_choice import Labelling
from filmgate.sources.request import rates_segments
from filmgate.sources.scanning import Scan, problem_of
from filmgate.sources.shards import Shard


class Admission:
    """Gives the index's rows for one shard after another, and gathers their `problems`."""

    def __init__(self, config: Config, labelling: Labelling, layout: Layout | None) -> None:
        """`layout` is the one that most of the data has."""
        declared = value_fields(config)
        if config.data.group_key:
            declared[GROUP] = InputConfig(type="category", key=config.data.group_key)
        self.fields = FieldReader(declared, config.data.classes)
        self.problems: list[Problem] = []
        self.late_labels = LateLabels()
        self.answers = AnswerBook(labelling.answers, event_outputs(config))
        self.own_classes: dict[str, set[int]] = defaultdict(set)
        """The classes that each source's own labels state, by its location."""
        self._config = config
        self._labelling = labelling
        self._layout = layout

    def rows(self, number: int, shard: Shard, scanned: Scan) -> pa.Table:
        """A row for each good video of the shard with this number, in the order of its part."""
        if shard.is_archive:
            scanned = scanned._replace(listing=scanned.listing.without_labels())
        stated = scanned.listing.annotations
        own = stated["class"].filter(stated["rating"].is_null()).drop_null()
        self.own_classes[shard.file.uri] |= self._labelling.changed(own.unique().to_pylist())
        listing = self.corrected(shard, scanned.listing)
        catalogue = listing.catalogue
        part_rows = pc.index_in(catalogue["key"], scanned.facts["key"].combine_chunks())
        fields, field_faults = self.fields.read(catalogue)

        faults: dict[int, Unpacked] = {}
        for row, fault in self._faults(listing, scanned, part_rows, field_faults, is_listed=shard.listing is not None):
            faults.setdefault(row, fault)
        if faults:
            entries = listing.entries()
            problems = [problem_of(shard, entries[row], *fault) for row, fault in faults.items()]
            self.problems += sorted(problems, key=lambda problem: problem.record)
        is_good = np.ones(len(listing), bool)
        is_good[list(faults)] = False

        facts = scanned.facts.append_column("first", [_first_frames(scanned.facts)]).take(part_rows)
        columns = {
            "part": np.full(len(listing), number, np.int32),
            "row": part_rows,
            "entry": np.arange(len(listing), dtype=np.int32),
            "role": np.full(len(listing), ROLES.index(shard.role), np.int8),
            "by_content": pc.or_(pc.not_equal(catalogue["clip"], ""), pc.equal(catalogue["identity"], "content")),
            **{name: catalogue[name] for name in ("hash", "strong_hash", "id", "number", "clip")},
            "path": first_files(catalogue),
            **{STATED + key: text_field(catalogue, key) for key in (*USUAL_KEYS, FOLDER)},
            **{name: facts[name] for name in ("first", "frames", "frame_rate", "peak", "no_sound", "sketch")},
            **{FIELD + name: column for name, column in fields.items()},
            **self._views(listing, facts, rates_segments(self._config, shard.role)),
        }
        rows = pa.table(columns).filter(is_good).sort_by("row")

        if len(rows) and scanned.part.layout != self._layout:
            detail = f"expected {self._layout}, as in the other files, found {scanned.part.layout}"
            self.problems.append(problem_of_all(shard.file.uri, rows, "other features", detail))
            return rows[:0]
        return rows

    def corrected(self, shard: Shard, listing: Listing) -> Listing:
        """A shard's listing with its events, the answers about it, and the changes to its classes."""
        if shard.is_archive:
            listing = listing.without_labels()
        listing = shard.source.with_events(listing, event_outputs(self._config))
        changes = self._config.data.classes
        ids = (video_id.as_py() for video_id in listing.catalogue["id"])
        if not (changes.rename or changes.drop or self.answers.has_any_of(ids)):
            return listing
        entries = map(self.answers.corrected, listing.entries())
        return Listing.of([entry.with_changed_classes(self._labelling.new_ids, changes) for entry in entries])

    def _faults(
        self, listing: Listing, scanned: Scan, part_rows: pa.Array, field_faults: dict[int, str], is_listed: bool
    ) -> Iterator[tuple[int, Unpacked]]:
        """Each fault with its video's row in the listing. A video's first is the one to tell."""
        for row in np.flatnonzero(pc.is_null(part_rows).to_numpy()).tolist():
            fault = scanned.part.unpacked[listing.catalogue["key"][row].as_py()]
            if fault.kind != "bad row":  # the listing says that in today's words
                yield row, fault
        stated = listing.catalogue["fault"]
        for row in np.flatnonzero(pc.not_equal(stated, "").to_numpy() | pc.is_null(part_rows).to_numpy()).tolist():
            yield row, Unpacked("bad row" if is_listed else "bad field", stated[row].as_py() or "expected features")
        if scanned.part.layout != self._layout:
            return  # the whole shard is refused for that

        first = self._labelling.listed.ids.start
        stop = self._labelling.listed.ids.stop
        classes = scanned.listing.annotations["class"]
        wrong = scanned.listing.annotations.filter(pc.or_(pc.less(classes, first), pc.greater_equal(classes, stop)))
        for row, label in zip(wrong["video"].to_pylist(), wrong["class"].to_pylist(), strict=True):
            origin = "the class count comes from data.vocabulary or data.num_classes"
            detail = f"expected labels from {first} to {stop - 1}, found {label} ({origin})"
            yield row, Unpacked("label out of range", detail)
        for row, detail in field_faults.items():
            yield row, Unpacked("bad field", detail)
        if self._layout and self._layout.kind == "frame":
            # Outputs of events have a rate of their own, and their own check of it.
            facts = scanned.facts.take(part_rows)
            for row, detail in self.late_labels.faults(scanned.listing, facts, checks_arrays=self._config.needs_labels):
                yield row, Unpacked("times past the end", detail)

    def _views(self, listing: Listing, facts: pa.Table, times_rate_segments: bool) -> dict[str, object]:
        """What the tasks read of the annotations. `facts` has a row for each video, of nulls where it is bad."""
        labels, absent = views.tags(listing)
        if self._layout and self._layout.kind == "frame":
            frames = facts["frames"].fill_null(0).to_numpy()
            frame_rates = facts["frame_rate"].fill_null(1).to_numpy()
            ratings = views.ratings(listing, frames, frame_rates, times_rate_segments)
        else:
            ratings = pa.array([()] * len(listing), views.RATINGS)
        columns = {
            "labels": labels,
            "absent": absent,
            "complete": views.is_complete(listing, LABELS),
            "ratings": ratings,
            "moments": views.moments(listing),
            "questions": self._questions(listing),
        }
        for name, output in event_outputs(self._config).items():
            columns[EVENTS + name] = views.events(listing, name, output)
        return columns

    def _questions(self, listing: Listing) -> pa.Array:
        """Each video's answers that have a weight, as `views.QUESTIONS`."""
        if not self._labelling.answers.rows:
            return pa.array([[]] * len(listing), views.QUESTIONS)
        by_video = []
        for video_id in listing.catalogue["id"].to_pylist():
            questions = []
            for answer in self.answers.weighted(video_id):
                time = None if answer.start is None or answer.end is None else (answer.start + answer.end) / 2
                labels = self._labelling.changed([answer.class_id or 0])
                questions += [(label, time, answer.present, answer.weight) for label in labels]
            by_video.append(questions)
        return pa.array(by_video, views.QUESTIONS)


def problem_of_all(source: str, rows: pa.Table, kind: str, detail: str) -> Problem:
    """One problem for a fault that some admitted rows of a source share, named after the first of them."""
    first = int(rows["number"].to_numpy().argmin())
    return Problem(kind, source, rows["number"][first].as_py(), rows["id"][first].as_py(), detail, len(rows))


def _first_frames(facts: pa.Table) -> np.ndarray:
    """The place in the part of each video's first frame."""
    frames = facts["frames"].to_numpy()
    return np.cumsum(frames, dtype=np.int64) - frames
