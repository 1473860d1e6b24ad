"""Checks that need all the shards at once, and the decision to go on or stop."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from filmgate.base.console import counted
from filmgate.base.errors import InputError
from filmgate.components.preprocess.admission import Admission, problem_of_all
from filmgate.components.preprocess.groups import find_groups
from filmgate.components.preprocess.indexing import Index, build_index
from filmgate.components.preprocess.knowledge import unchecked_classes
from filmgate.components.preprocess.outliers import FAR, WILD, apart
from filmgate.components.preprocess.plausibility import misread_labels
from filmgate.config import LABELS, Config
from filmgate.config.data import YT8M_CLASSES
from filmgate.data import Layout, describe
from filmgate.data.feed import prefetched
from filmgate.data.layout import YT8M_FRAME
from filmgate.data.listing import Listing
from filmgate.data.problems import are_few_bad_clips, describe_oddities, name_some
from filmgate.data.store import Part
from filmgate.registry.documents import Shares
from filmgate.registry.ledger import Ledger
from filmgate.registry.migrations import KeptHashes
from filmgate.sources.class_choice import Labelling
from filmgate.sources.file_names import template_advice
from filmgate.sources.folders import FolderSource
from filmgate.sources.records.decode import MADE_ID
from filmgate.sources.records.source import first_id_key
from filmgate.sources.scanning import Scan
from filmgate.sources.shards import Shard
from filmgate.storage.backend import File

READING_THREADS = 8
_YT8M_RELEASES = {2017: (11, "video_id"), 2018: (4, "id")}
"""The length of each release's ids, and the key that they are under."""


class DataValidator:
    """`index` the shards, then `enforce` the limit on bad records."""

    def __init__(self, files: Sequence[File], parts: Sequence[Part], labelling: Labelling, config: Config) -> None:
        """`files` and `parts` have each shard's own."""
        layouts: Counter[Layout] = Counter()
        for part in parts:
            if part.layout:
                layouts[part.layout] += part.videos
        self.layout = max(layouts, key=layouts.__getitem__, default=None)
        self.admission = Admission(config, labelling, self.layout)
        self.fields = self.admission.fields
        self.problems = self.admission.problems
        self._files = files
        self._parts = parts
        self._labelling = labelling
        self._config = config
        self._admitted = 0
        self._has_trained = False
        self._misread: str | None = None
        self._releases: dict[int, str] = {}
        self._oddities: list[str] = []
        self._odd_clips: dict[str, list[str]] = defaultdict(list)

    def index(
        self,
        read: Callable[[int], tuple[Shard, Scan]],
        recorded: Shares | None,
        kept: KeptHashes,
        ledger: Ledger,
        labelled: bool,
    ) -> Index:
        """The index of the good videos, where `read` gives a shard by its number, and is called once for each.

        With `labelled`, every source needs some labels.
        """
        self._has_trained = recorded is not None
        tables = []
        with_labels = set()
        open_lists = set()
        folders = set()
        only_tags_whole_videos = self._config.needs_labels and not self._labelling.answers.rows
        # Each read may be a request to a bucket.
        for number, (shard, scanned) in enumerate(prefetched(read, range(len(self._parts)), READING_THREADS)):
            tables.append(self.admission.rows(number, shard, scanned))
            self._note_release(shard, tables[-1])
            self._note_odd_clips(scanned)
            if shard.source is FolderSource:
                folders.add(shard.file.uri)
            if shard.listing is None or pc.count(scanned.listing.annotations["start"]).as_py():
                only_tags_whole_videos = False
            if shard.listing is not None and self._labelling.from_data:
                open_lists.add(shard.file.uri)
            if shard.role == "segments" or self._labelling.answers.rows or _has_labels(scanned.listing):
                with_labels.add(shard.file.uri)
        for number, file in enumerate(self._files):
            if labelled and len(tables[number]) and file.uri not in with_labels:
                detail = "expected labels, but no video of this file has any (see data.records.label_key)"
                if file.uri in folders:
                    detail = "expected labels, but the folder has no class folders, and no file that lists its videos"
                    detail = f"{detail}. {template_advice(tables[number]['id'].to_pylist())}".removesuffix(". ")
                self.problems.append(problem_of_all(file.uri, tables[number], "no labels", detail))
                tables[number] = tables[number][:0]

        copies = kept.applied_to(self._without_outliers(pa.concat_tables(tables)))
        self._admitted = len(copies)
        self._note_oddities(copies)
        if only_tags_whole_videos:
            uris = dict.fromkeys(file.uri for file in self._files)
            origin = name_some([f"the folders in {uri}" if uri in folders else uri for uri in uris])
            self._misread = misread_labels(copies, self._labelling.vocabulary, origin)
        own = self.admission.own_classes
        answered = self._labelling.changed(
            row.class_id for row in self._labelling.answers.rows if row.class_id is not None
        )
        sources = [file.uri for file in self._files]
        unchecked = unchecked_classes(copies["part"].to_numpy(), sources, own, answered, open_lists)
        return build_index(
            copies.append_column("unchecked", unchecked),
            self._config,
            find_groups(copies, self._config.data.group_key, self._labelling.vocabulary),
            recorded,
            ledger,
            stated_classes=set().union(*own.values()),
            has_frames=self.layout is not None and self.layout.kind == "frame",
            keeps_unlabelled=not labelled or list(self._config.outputs) != [LABELS],
        )

    def _without_outliers(self, copies: pa.Table) -> pa.Table:
        peaks = copies["peak"].to_numpy()
        shards = copies["part"].to_numpy()
        _, source_of_shard = np.unique([file.uri for file in self._files], return_inverse=True)
        sources = source_of_shard[shards]
        is_wild = np.zeros(len(copies), bool) if self._config.data.allow_outliers else apart(peaks, sources, WILD)
        usual = np.median(peaks[~is_wild]) if len(copies) else 0
        for row in np.flatnonzero(is_wild).tolist():
            detail = (
                f"its values reach {peaks[row]:.4g}, and those of most videos {usual:.3g} (see data.allow_outliers)"
            )
            self.problems.append(problem_of_all(self._files[shards[row]].uri, copies[row : row + 1], "outlier", detail))

        far = np.flatnonzero(apart(peaks, sources, FAR) & ~is_wild)[:4].tolist()
        if far:
            examples = _first_few([f"{copies['id'][row]} ({peaks[row]:.4g})" for row in far])
            self._oddities.append(f"Some videos have far larger or smaller values than the rest: {examples}")
        return copies.filter(~is_wild) if is_wild.any() else copies

    def _note_oddities(self, copies: pa.Table) -> None:
        silent = pc.sum(copies["no_sound"]).as_py()
        if silent:
            self._oddities.append(f"{counted(silent, 'video')} with no sound track, taken as silent")
        made_ids = pc.sum(pc.match_substring_regex(copies["id"], f"^{MADE_ID.pattern}$")).as_py()
        if made_ids:
            self._oddities.append(f"{counted(made_ids, 'record')} with no id, named by their bytes (see id_key)")
        unmatched = self.admission.answers.unmatched
        if unmatched:
            example = f"{unmatched[0].id!r} ({unmatched[0].source}, line {unmatched[0].line})"
            self._oddities.append(
                f"Answers about {counted(len(unmatched), 'video')} that the data lacks, such as {example}"
            )

    def _note_odd_clips(self, scanned: Scan) -> None:
        if not scanned.part.notices:
            return
        for row in scanned.listing.catalogue.select(["id", "key"]).to_pylist():
            for oddity in scanned.part.notices.get(row["key"], ()):
                self._odd_clips[oddity].append(row["id"])

    def _note_release(self, shard: Shard, rows: pa.Table) -> None:
        """Only data with more classes than 2018's could mix YouTube-8M's two releases unnoticed."""
        is_like_yt8m = shard.listing is None and self.layout and self.layout.widths == YT8M_FRAME.widths
        if self._labelling.listed.ids.stop <= YT8M_CLASSES or not is_like_yt8m:
            return
        lengths = pc.utf8_length(rows["id"]).unique().to_pylist()
        for year, (length, key) in _YT8M_RELEASES.items():
            if lengths == [length] and year not in self._releases and first_id_key(shard.file.uri) == key:
                self._releases[year] = shard.file.uri

    @property
    def _bad_records(self) -> int:
        return sum(problem.count for problem in self.problems)

    @property
    def bad_fraction(self) -> float:
        """Bad records among all. An unreadable rest of a file counts as the records that its bytes would hold."""
        unreadable = sum(part.unreadable_bytes for part in self._parts)
        readable = sum(file.size for file in self._files) - unreadable
        # Each such rest is already counted as one problem.
        rests = sum(part.unreadable_bytes > 0 for part in self._parts)
        bad = self._bad_records - rests
        read = self._admitted + bad
        if not (readable and read):
            return float(self._bad_records > 0)
        lost = max(rests, read * unreadable / readable)
        return (bad + lost) / (read + lost)

    def enforce(self, max_bad_fraction: float | None) -> Layout:
        """Refuses the data, or returns its layout. With no limit set, only a few bad clips can be left out."""
        is_routine = self._has_trained and are_few_bad_clips(self.problems, self._admitted + len(self.problems))
        if self.bad_fraction > (max_bad_fraction or 0) and not (max_bad_fraction is None and is_routine):
            files = counted(len({problem.file for problem in self.problems}), "file")
            raise InputError(
                f"Bad records in {files}:\n{describe(self.problems)}\nThat is {100 * self.bad_fraction:.3g}% "
                f"of the data, and data.max_bad_fraction allows {100 * (max_bad_fraction or 0):.3g}%."
            )
        if self._misread:
            raise InputError(self._misread)
        if len(self._releases) > 1:
            raise InputError(
                f"{self._releases[2017]} is of YouTube-8M's 2017 release and {self._releases[2018]} of its 2018 one. "
                "The same class id means another class in each, so use the files of one release."
            )
        if self.layout is None:
            raise InputError(f"Expected videos, but every file is empty: {_first_few(self._empty_files)}")
        return self.layout

    @property
    def notices(self) -> list[str]:
        """A sentence on each thing that was tolerated."""
        notices = []
        empty = self._empty_files
        if empty:
            notices.append(f"{counted(len(empty), 'empty shard')}: {_first_few(empty)}")
        trimmed = sum(part.trimmed for part in self._parts)
        if trimmed:
            notices.append(f"{counted(trimmed, 'video')} had one frame more of one feature, which was cut")
        if self.problems:
            share = f"{100 * self.bad_fraction:.3g}% of the data"
            notices.append(f"{counted(self._bad_records, 'bad record')} left out, {share}")
        return notices + self._oddities + describe_oddities(self._odd_clips)

    @property
    def left_out(self) -> str:
        """A sentence that names the bad records, if there are any."""
        if not self.problems:
            return ""
        names = name_some([problem.summary for problem in self.problems])
        return f"Left out {counted(self._bad_records, 'bad record')}: {names}."

    @property
    def _empty_files(self) -> list[str]:
        pairs = zip(self._files, self._parts, strict=True)
        return [file.uri for file, part in pairs if not (part.videos or part.unpacked)]


def _has_labels(listing: Listing) -> bool:
    """Whether anything but a segment's rating is said of any video's classes."""
    rows = listing.annotations
    return bool(pc.any(pc.and_(pc.equal(rows["output"], LABELS), rows["rating"].is_null())).as_py())


def _first_few(names: list[str]) -> str:
    return ", ".join(names[:3]) + (", …" if len(names) > 3 else "")
