"""Checks that need all the files or the class count, and the decision to go on or stop."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate.components.preprocess.fields import FieldReader
from filmgate.components.preprocess.splits import GROUP, Index, build_index, index_rows
from filmgate.config import Config, Role
from filmgate.config.data import YT8M_CLASSES
from filmgate.config.fields import InputConfig
from filmgate.data import Layout, Problem, describe
from filmgate.data.layout import YT8M_FRAME
from filmgate.data.sources.files import first_id_key
from filmgate.data.store import FIELD, Part
from filmgate.registry.documents import Shares
from filmgate.runtime import InputError, counted


class DataValidator:
    """`index` the parts, then `enforce` the limit on bad records."""

    def __init__(self, parts: Sequence[Part], num_classes: int, config: Config) -> None:
        group = {GROUP: InputConfig(type="category", key=config.data.group_key)} if config.data.group_key else {}
        self.fields, self._config = FieldReader(config.declared | group), config
        self._parts, self._num_classes = parts, num_classes
        layouts: Counter[Layout] = Counter()
        for part in parts:
            layouts.update({part.layout: part.videos} if part.layout else {})
        self.layout = max(layouts, key=layouts.__getitem__, default=None)
        self.problems: list[Problem] = []
        self.admitted = 0
        self._releases: dict[int, str] = {}

    def index(self, facts: Iterable[pa.Table], roles: Sequence[Role], recorded: Shares | None, labelled: bool) -> Index:
        """The index of the good videos. With `labelled`, a file that has no labels at all is bad."""
        rows = [
            index_rows(number, self._admit(part, table, labelled and role != "segments"), role)
            for number, (part, table, role) in enumerate(zip(self._parts, facts, roles, strict=True))
        ]
        return build_index(rows, self._config.data, recorded, self._config.needs_labels)

    def _admit(self, part: Part, facts: pa.Table, needs_labels: bool) -> pa.Table:
        """The part's facts, with whether each video is `good`, and a column for each declared field."""
        self.problems += part.problems
        good = np.ones(len(facts), bool)
        if part.layout not in (None, self.layout):
            detail = f"expected {self.layout}, as in the other files, found {part.layout}"
            good[:] = self._refuse_file(part, facts, "other features", detail)
        elif needs_labels and len(facts) and not len(pc.list_flatten(facts["labels"])):
            detail = "expected labels, but no video of this file has any (see data.records.label_key)"
            good[:] = self._refuse_file(part, facts, "no labels", detail)
        else:
            self._check_labels(part, facts, good)
            self._note_release(part, facts)

        def refuse(row: int, detail: str) -> None:
            if good[row]:
                self._refuse(part, facts, row, "bad field", detail)
            good[row] = False

        for name, values in self.fields.read(facts, refuse).items():
            facts = facts.append_column(FIELD + name, pa.array(values, pa.string() if values.dtype == object else None))
        self.admitted += int(good.sum())
        return facts.append_column("good", pa.array(good))

    @property
    def bad_fraction(self) -> float:
        """Bad records among all. An unreadable rest counts as the records that its bytes would hold."""
        unreadable = sum(part.unreadable_bytes for part in self._parts)
        readable = sum(part.source.size for part in self._parts) - unreadable
        bad = sum(problem.count for problem in self.problems)
        # The unreadable rest of a file is already counted as one problem.
        rests = sum(part.unreadable_bytes > 0 for part in self._parts)
        read = self.admitted + bad - rests
        if not (readable and read):
            return float(bad > 0)
        lost = max(rests, read * unreadable / readable)
        return (bad - rests + lost) / (read + lost)

    def enforce(self, max_bad_fraction: float) -> Layout:
        if self.bad_fraction > max_bad_fraction:
            files = counted(len({problem.file for problem in self.problems}), "file")
            raise InputError(
                f"Bad records in {files}:\n{describe(self.problems)}\nThat is {100 * self.bad_fraction:.3g}% "
                f"of the data, and data.max_bad_fraction allows {100 * max_bad_fraction:.3g}%."
            )
        if len(self._releases) > 1:
            raise InputError(
                f"{self._releases[2017]} is of YouTube-8M's 2017 release and {self._releases[2018]} of its 2018 one. "
                "The same class id means another class in each, so use the files of one release."
            )
        if self.layout is None:
            raise InputError(f"Expected videos, but every file is empty: {_listed(self._empty_files)}")
        return self.layout

    @property
    def notices(self) -> list[str]:
        empty, trimmed = self._empty_files, sum(part.trimmed for part in self._parts)
        bad = sum(problem.count for problem in self.problems)
        notices = {
            f"{counted(len(empty), 'empty shard')}: {_listed(empty)}": empty,
            f"{counted(trimmed, 'video')} had one frame more of one feature, which was cut": trimmed,
            f"{counted(bad, 'bad record')} left out, {100 * self.bad_fraction:.3g}% of the data": bad,
        }
        return [notice for notice, applies in notices.items() if applies]

    @property
    def _empty_files(self) -> list[str]:
        return [part.source.uri for part in self._parts if not (part.videos or part.problems)]

    def _refuse_file(self, part: Part, facts: pa.Table, kind: str, detail: str) -> bool:
        self._refuse(part, facts, int(facts["record"].to_numpy().argmin()), kind, detail, len(facts))
        return False

    def _note_release(self, part: Part, facts: pa.Table) -> None:
        """2017's records have YouTube's own ids under `video_id`, and 2018's have four characters under `id`."""
        if self._num_classes <= YT8M_CLASSES or not (part.layout and part.layout.widths == YT8M_FRAME.widths):
            return
        lengths = pc.utf8_length(facts["id"]).unique().to_pylist()
        for year, length, key in ((2017, 11, "video_id"), (2018, 4, "id")):
            if lengths == [length] and year not in self._releases and first_id_key(part.source.uri) == key:
                self._releases[year] = part.source.uri

    def _check_labels(self, part: Part, facts: pa.Table, good: np.ndarray) -> None:
        found: dict[int, int] = {}
        for column in ("ratings", "labels"):
            values = pc.list_flatten(facts[column])
            labels = (pc.struct_field(values, "label") if column == "ratings" else values).to_numpy()
            wrong = (labels < 0) | (labels >= self._num_classes)
            found |= zip(pc.list_parent_indices(facts[column]).to_numpy()[wrong], labels[wrong], strict=True)
        for row in sorted(found, key=lambda row: facts["record"][row].as_py()):
            detail = (
                f"expected labels from 0 to {self._num_classes - 1}, found {found[row]} "
                "(the class count comes from data.vocabulary or data.num_classes)"
            )
            self._refuse(part, facts, row, "label out of range", detail)
            good[row] = False

    def _refuse(self, part: Part, facts: pa.Table, row: int, kind: str, detail: str, count: int = 1) -> None:
        record, video_id = facts["record"][row].as_py(), facts["id"][row].as_py()
        self.problems.append(Problem(kind, part.source.uri, record, video_id, detail, count))


def _listed(files: list[str]) -> str:
    return ", ".join(files[:3]) + (", …" if len(files) > 3 else "")
