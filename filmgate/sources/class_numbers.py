"""What labels that are numbers mean, where no vocabulary or `data.num_classes` says."""

from collections.abc import Sequence
from contextlib import suppress

from pydantic import BaseModel, Field

from filmgate import storage
from filmgate.base.errors import Damaged
from filmgate.base.fingerprints import fingerprint
from filmgate.config.data import YT8M_CLASSES, RecordFormat
from filmgate.data.video import Video
from filmgate.data.vocabulary import Vocabulary
from filmgate.sources.files import read_videos
from filmgate.sources.rows import RowGroup
from filmgate.storage.backend import File
from filmgate.storage.documents import Document

MEMO = "labels.json"
# Ids of which fewer than one in so many is used are not the positions in a list of classes.
MOST_IDS_A_CLASS = 20
# YouTube-8M's own extractor gives other people's videos the same features, but seldom so many classes.
YT8M_HIGH_LABEL = 1000
YT8M_FEATURES = {("rgb", 1024), ("mean_rgb", 1024)}


class _FileLabels(BaseModel):
    labels: list[int]
    is_youtube_8m: bool = False


class _Memo(Document):
    files: dict[str, _FileLabels] = Field(default_factory=dict)
    """By a fingerprint of the file's location, size and time, and of how it was read."""


def numbers_are_names(files: Sequence[File], champion: Vocabulary | None) -> bool:
    """Whether the numbers that label some files name their classes, and are not those classes' ids.

    They stay what they were for the champion. In a new project they are names if they are far apart, as years or
    catalogue numbers are. A record's labels are always ids.
    """
    if not all(isinstance(file, RowGroup) for file in files):
        return False
    numbers = _table_labels(files)
    if champion:
        names = {entity.name for entity in champion.classes}
        return any(str(number) in names for number in numbers)
    highest = max(numbers, default=0)
    return highest >= 100 and highest > MOST_IDS_A_CLASS * len(numbers) and min(numbers) >= 0


def _table_labels(files: Sequence[File]) -> set[int]:
    groups = [file for file in files if isinstance(file, RowGroup)]
    return {label for group in groups for label in group.labels if isinstance(label, int)}


def count_classes(files: Sequence[File], form: RecordFormat, workdir: str | None = None) -> int:
    """The highest label in the files plus one, or YouTube-8M's class count for its records.

    A file of records has to be read for this. With a `workdir`, its labels are remembered there until it changes.
    """
    labels = _table_labels(files)
    records = [file for file in files if not isinstance(file, RowGroup)]
    for scanned in _scan_all(records, form, workdir):
        if scanned.is_youtube_8m:
            return YT8M_CLASSES
        labels.update(scanned.labels)
    # A wild label must not size the model. Left out of the count, it is reported as a bad record.
    limit = max(YT8M_CLASSES, MOST_IDS_A_CLASS * len(labels))
    return 1 + max((label for label in labels if 0 <= label < limit), default=0)


def _scan_all(files: Sequence[File], form: RecordFormat, workdir: str | None) -> list[_FileLabels]:
    """Each file's labels, up to the first file that is YouTube-8M's."""
    remembered = _Memo()
    if workdir and files:
        with suppress(Damaged, FileNotFoundError):  # it only saves time
            remembered = _Memo.read(storage.join(workdir, MEMO))
    scans = {}
    for file in files:
        key = fingerprint(file.uri, file.size, file.stamp, form.id_key, form.label_key)
        scans[key] = remembered.files.get(key) or _scan(file, form)
        if scans[key].is_youtube_8m:
            break
    if workdir and scans.keys() - remembered.files.keys():
        storage.write_bytes(storage.join(workdir, MEMO), _Memo(files=scans).encode())
    return list(scans.values())


def _scan(file: File, form: RecordFormat) -> _FileLabels:
    """Bad records are passed over here. Preprocess reports them."""
    keys_only = RecordFormat(id_key=form.id_key, label_key=form.label_key)
    has_yt8m_features = _has_yt8m_features(file, keys_only)
    labels: set[int] = set()
    for _, video in read_videos(file, keys_only.model_copy(update={"kind": "fields"})):
        if not isinstance(video, Video):
            continue
        own_labels = [*video.labels, *(rating.label for rating in video.ratings)]
        if has_yt8m_features and any(YT8M_HIGH_LABEL <= label < YT8M_CLASSES for label in own_labels):
            return _FileLabels(labels=[], is_youtube_8m=True)
        labels.update(own_labels)
    return _FileLabels(labels=sorted(labels))


def _has_yt8m_features(file: File, form: RecordFormat) -> bool:
    """Judged by the file's first record."""
    for _, video in read_videos(file, form):
        features = video.layout.features if isinstance(video, Video) else ()
        return any((feature.name, feature.width) in YT8M_FEATURES for feature in features)
    return False
