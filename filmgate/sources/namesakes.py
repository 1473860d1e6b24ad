"""Gives different videos that have the same id, in different folders or tables, ids of their own."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence

from filmgate.sources.shards import Shard


def with_distinct_ids(shards: Sequence[Shard]) -> list[Shard]:
    """The same shards. An id that leads to different files in two sources gets each source's name in front.

    With `monday/` and `tuesday/`, which both hold `door.mp4`, the ids are `monday/door` and `tuesday/door`.
    """
    places = {shard.file.uri for shard in shards if shard.listing}
    if len(places) < 2:
        return list(shards)

    videos_by_id = defaultdict(set)
    for shard in shards:
        for entry in shard.entries():
            videos_by_id[entry.id].add((tuple(entry.files.values()), entry.within, entry.content))
    shared_ids = {video_id for video_id, videos in videos_by_id.items() if len(videos) > 1}
    common = posixpath.commonprefix([posixpath.dirname(place) + "/" for place in places]).rpartition("/")[0]

    def renamed(shard: Shard) -> Shard:
        name = shard.file.uri.removeprefix(common).lstrip("/")
        entries = [
            entry._replace(id=f"{name}/{entry.id}") if entry.id in shared_ids else entry for entry in shard.entries()
        ]
        return shard.with_entries(entries)

    return [renamed(shard) if shared_ids and shard.listing else shard for shard in shards]
