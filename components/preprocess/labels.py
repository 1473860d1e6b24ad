"""Every annotation of a project, as it was understood, in one table for the user to read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from filmgate.components.preprocess.check import dry_run
from filmgate.config import LABELS, SPLITS, Config
from filmgate.data import Problem
from filmgate.data.annotations import Label
from filmgate.data.catalogue import Entry
from filmgate.data.table_writer import table_writer
from filmgate.data.timed_labels import NONE
from filmgate.data.vocabulary import Vocabulary
from filmgate.registry import Registry
from filmgate.sources.class_choice import Labelling
from filmgate.sources.shards import Shard

SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "name": pa.string(),
        "start": pa.float64(),
        "end": pa.float64(),
        "present": pa.bool_(),
        "split": pa.string(),
        "group": pa.string(),
        "source": pa.string(),
    }
)


@dataclass(frozen=True)
class WrittenLabels:
    """What `filmgate labels` prints. With `--json`, these are the keys."""

    annotations: int
    videos: int
    unlabelled: int
    """The videos that have no row, since nothing is said of them."""
    output: str
    problems: list[Problem]
    """The bad records, which have no rows either."""


def write_labels(
    shards: Sequence[Shard], config: Config, labelling: Labelling, registry: Registry, output: str
) -> WrittenLabels:
    """Writes a row for each annotation that an output of the config reads, with its video's split."""
    listings, validator, index = dry_run(shards, config, labelling, registry, config.needs_labels, decoder=None)
    annotations = 0
    labelled = set()
    with table_writer(output, SCHEMA) as write:
        for number, (shard, listing) in enumerate(zip(shards, listings, strict=True)):
            entries = validator.admission.corrected(shard, listing).entries()
            copies = index.copies.filter(pc.equal(index.copies["part"], number)).sort_by("number")
            rows = []
            for copy in copies.to_pylist():
                entry = entries[copy["entry"]]
                group = copy.get("group_name") or entry.group
                for *statement, source in _statements(entry, config, labelling.vocabulary):
                    rows.append((entry.id, *statement, SPLITS[copy["split"]], group, source or shard.file.uri))
                    labelled.add(copy["hash"])
            if rows:
                write(list(zip(*rows, strict=True)))
            annotations += len(rows)
    videos = len(index.videos) + len(index.unlabelled)
    return WrittenLabels(annotations, videos, videos - len(labelled), output, validator.problems)


def _statements(
    entry: Entry, config: Config, vocabulary: Vocabulary
) -> Iterator[tuple[str, float | None, float | None, bool, str]]:
    """Each annotation's name, start, end, presence and any source. A video with none of the classes gets a `-`."""
    stated = [annotation for annotation in entry.annotations if annotation.output in config.outputs]
    for label, start, end, present, _, output, source in stated:
        yield _name(label, vocabulary) if output == LABELS else str(label), start, end, present, source
    if not stated and not config.outputs.keys().isdisjoint(entry.complete):
        yield NONE, None, None, True, ""


def _name(label: Label, vocabulary: Vocabulary) -> str:
    """A class that has no name is shown by its id."""
    name = vocabulary.classes[label].name if isinstance(label, int) else label
    return name or str(label)
