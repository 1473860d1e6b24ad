"""Checks that need all the files or the class count, and the decision to go on or stop."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate.base.console import counted
from filmgate.base.errors import InputError
from filmgate.components.preprocess.fields import FieldReader
from filmgate.components.preprocess.outliers import FAR, WILD, apart
from filmgate.components.preprocess.splits import GROUP, Index, build_index, index_rows
from filmgate.config import Config, Role
from filmgate.config.data import YT8M_CLASSES
from filmgate.config.fields import InputConfig
from filmgate.data import Layout, Problem, describe
from filmgate.data.feed import prefetched
from filmgate.data.layout import YT8M_FRAME
from filmgate.data.problems import are_few_bad_clips, name_some
from filmgate.data.store import FIELD, Part
from filmgate.registry.documents import Shares
from filmgate.sources.clips import CONTENT, NO_SOUND
from filmgate.sources.files import first_id_key
from filmgate.sources.records.decode import MADE_ID


class DataValidator:
    """`index` the parts, then `enforce` the limit on bad records."""

    def __init__(self, parts: Sequence[Part], class_ids: range, config: Config) -> None:
        group = {GROUP: InputConfig(type="category", key=config.data.group_key)} if config.data.group_key else {}
        self.fields, self._config = FieldReader(config.declared | group), config
        self._parts, self._class_ids = parts, class_ids
        layouts: Counter[Layout] = Counter()
        for part in parts:
            layouts.update({part.layout: part.videos} if part.layout else {})
        self.layout = max(layouts, key=layouts.__getitem__, default=None)
        self.problems: list[Problem] = []
        self.admitted = 0
        self._releases: dict[int, str] = {}
        self._far, self._made_ids, self._silent = list[str](), 0, 0
        self._has_clips = False
        self._has_trained = False

    def index(
        self, facts: Callable[[int], pa.Table], roles: Sequence[Role], recorded: Shares | None, labelled: bool
    ) -> Index:
        """The index of the good videos, where `facts` gives a part's. With `labelled`, a file needs some labels."""
        self._has_trained = recorded is not None
        rows, with_labels = [], set[str]()
        ahead = prefetched(facts, range(len(self._parts)), threads=8)  # each may be a request to a bucket
        for number, (part, role, found) in enumerate(zip(self._parts, roles, ahead, strict=True)):
            table = self._admit(part, found)
            with_labels |= {part.source.uri} if len(pc.list_flatten(table["labels"])) or role == "segments" else set()
            rows.append(index_rows(number, table, role))
        for number, part in enumerate(self._parts):
            if labelled and len(rows[number]) and part.source.uri not in with_labels:
                detail = "expected labels, but no video of this file has any (see data.records.label_key)"
                self._refuse_file(part, facts(number).take(rows[number]["row"]), "no labels", detail)
                rows[number] = rows[number][:0]
        index = self._without_outliers(pa.concat_tables(rows), facts)
        self.admitted = len(index)
        return build_index(index, self._config.data, recorded, self._config.needs_labels, all_labels=self._has_clips)

    def _without_outliers(self, index: pa.Table, facts: Callable[[int], pa.Table]) -> pa.Table:
        peaks, parts, rows = (index[name].to_numpy() for name in ("peak", "part", "row"))
        files = np.unique([part.source.uri for part in self._parts], return_inverse=True)[1][parts]
        wild = apart(peaks, files, WILD) & (not self._config.data.allow_outliers)
        usual, tables = np.median(peaks[~wild]) if len(peaks) else 0, lru_cache(1)(facts)
        for part, row, peak in zip(parts[wild].tolist(), rows[wild].tolist(), peaks[wild], strict=True):
            detail = f"its values reach {peak:.4g}, and those of most videos {usual:.3g} (see data.allow_outliers)"
            self._refuse(self._parts[part], tables(part), row, "outlier", detail)
        far = np.flatnonzero(apart(peaks, files, FAR) & ~wild)
        self._far = [f"{tables(int(parts[at]))['id'][int(rows[at])]} ({peaks[at]:.4g})" for at in far[:4]]
        return index.filter(~wild).drop_columns("peak")

    def _admit(self, part: Part, facts: pa.Table) -> pa.Table:
        """The part's facts, with whether each video is `good`, and a column for each declared field."""
        self.problems += part.problems
        good = np.ones(len(facts), bool)
        if part.layout not in (None, self.layout):
            detail = f"expected {self.layout}, as in the other files, found {part.layout}"
            good[:] = self._refuse_file(part, facts, "other features", detail)
        else:
            self._check_labels(part, facts, good)
            self._note_release(part, facts)
        keys = pc.struct_field(pc.list_flatten(facts["fields"]), "key")
        self._has_clips |= bool(pc.any(pc.equal(keys, CONTENT)).as_py())
        self._silent += pc.sum(pc.equal(keys, NO_SOUND)).as_py() or 0
        self._made_ids += pc.sum(pc.match_substring_regex(facts["id"], f"^{MADE_ID}[0-9a-f]{{24}}$")).as_py() or 0

        def refuse(row: int, detail: str) -> None:
            if good[row]:
                self._refuse(part, facts, row, "bad field", detail)
            good[row] = False

        for name, values in self.fields.read(facts, refuse).items():
            facts = facts.append_column(FIELD + name, pa.array(values, pa.string() if values.dtype == object else None))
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

    def enforce(self, max_bad_fraction: float | None) -> Layout:
        """Refuses the data, or returns its layout. With no limit set, only a few bad clips can be left out."""
        is_routine = self._has_trained and are_few_bad_clips(self.problems, self.admitted + len(self.problems))
        if self.bad_fraction > (max_bad_fraction or 0) and not (max_bad_fraction is None and is_routine):
            files = counted(len({problem.file for problem in self.problems}), "file")
            raise InputError(
                f"Bad records in {files}:\n{describe(self.problems)}\nThat is {100 * self.bad_fraction:.3g}% "
                f"of the data, and data.max_bad_fraction allows {100 * (max_bad_fraction or 0):.3g}%."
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
            f"Some videos have far larger or smaller values than the rest: {_listed(self._far)}": self._far,
            f"{counted(self._silent, 'video')} with no sound track, taken as silent": self._silent,
            f"{counted(self._made_ids, 'record')} with no id, named by their bytes (see id_key)": self._made_ids,
        }
        return [notice for notice, applies in notices.items() if applies]

    @property
    def left_out(self) -> str:
        """A sentence that names the bad records, if there are any."""
        bad = sum(problem.count for problem in self.problems)
        names = name_some([problem.summary for problem in self.problems])
        return f"Left out {counted(bad, 'bad record')}: {names}." if bad else ""

    @property
    def _empty_files(self) -> list[str]:
        return [part.source.uri for part in self._parts if not (part.videos or part.problems)]

    def _refuse_file(self, part: Part, facts: pa.Table, kind: str, detail: str) -> bool:
        self._refuse(part, facts, int(facts["record"].to_numpy().argmin()), kind, detail, len(facts))
        return False

    def _note_release(self, part: Part, facts: pa.Table) -> None:
        """2017's records have YouTube's own ids under `video_id`, and 2018's have four characters under `id`."""
        if self._class_ids.stop <= YT8M_CLASSES or not (part.layout and part.layout.widths == YT8M_FRAME.widths):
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
            wrong = (labels < self._class_ids.start) | (labels >= self._class_ids.stop)
            found |= zip(pc.list_parent_indices(facts[column]).to_numpy()[wrong], labels[wrong], strict=True)
        for row in sorted(found, key=lambda row: facts["record"][row].as_py()):
            detail = (
                f"expected labels from {self._class_ids.start} to {self._class_ids.stop - 1}, found {found[row]} "
                "(the class count comes from data.vocabulary or data.num_classes)"
            )
            self._refuse(part, facts, row, "label out of range", detail)
            good[row] = False

    def _refuse(self, part: Part, facts: pa.Table, row: int, kind: str, detail: str, count: int = 1) -> None:
        record, video_id = facts["record"][row].as_py() + part.moved, facts["id"][row].as_py()
        self.problems.append(Problem(kind, part.source.uri, record, video_id, detail, count))


def _listed(files: list[str]) -> str:
    return ", ".join(files[:3]) + (", …" if len(files) > 3 else "")
