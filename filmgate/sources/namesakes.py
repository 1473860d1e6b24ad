"""Gives different videos that have the same id, in different folders or tables, ids of their own."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from filmgate.sources.rows import RowGroup
from filmgate.storage.backend import File


def with_distinct_ids(sources: Sequence[File]) -> list[File]:
    """The same sources. An id that leads to different files in two of them gets each source's name in front.

    With `monday/` and `tuesday/`, which both hold `door.mp4`, the ids are `monday/door` and `tuesday/door`.
    """
    groups = [source for source in sources if isinstance(source, RowGroup)]
    places = {group.uri for group in groups}
    if len(places) < 2:
        return list(sources)

    videos_by_id = defaultdict(set)
    for group in groups:
        for row in group.rows():
            videos_by_id[row.id].add((tuple(row.files), row.dataset, row.inline))
    shared_ids = {video_id for video_id, videos in videos_by_id.items() if len(videos) > 1}
    common = posixpath.commonprefix([posixpath.dirname(place) + "/" for place in places]).rpartition("/")[0]

    def renamed(group: RowGroup) -> RowGroup:
        name = group.uri.removeprefix(common).lstrip("/")
        rows = [replace(row, id=f"{name}/{row.id}") if row.id in shared_ids else row for row in group.rows()]
        return group.with_rows(rows)

    return [renamed(source) if shared_ids and isinstance(source, RowGroup) else source for source in sources]
