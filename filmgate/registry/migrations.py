"""Every migration of what an earlier release stored.

A function of a document takes its parsed JSON, in whichever format, and gives it in today's.
"""

from collections import Counter
from collections.abc import Collection
from typing import Any

from filmgate import storage
from filmgate.config.fields import OutputConfig
from filmgate.data.sources.clips import FeatureFolder
from filmgate.storage.digests import checksum_in

Json = dict[str, Any]


def upgrade_snapshot(snapshot: Json) -> Json:
    """Before format 3, a config could name a generation of defaults."""
    if snapshot.get("format", 1) >= 3:
        return snapshot
    config = {key: value for key, value in snapshot["config"].items() if key != "defaults"}
    return snapshot | {"config": _with_own_settings(config)}


def upgrade_fields(document: Json) -> Json:
    """For a document that has a model's `fields`: a model card, a training or a job."""
    if document.get("format", 1) > 1 or "fields" not in document:
        return document
    return document | {"fields": _with_own_settings(document["fields"])}


def _with_own_settings(owner: Json) -> Json:
    """In format 1, each of the owner's outputs also lists the settings of every other type of output."""
    sections = OutputConfig.by_type()
    outputs = {}
    for name, settings in owner["outputs"].items():
        section = sections[settings["type"]]
        outputs[name] = {key: value for key, value in settings.items() if key in section.model_fields}
    return owner | {"outputs": outputs}


def adopt_features(folder: FeatureFolder, digests: Collection[str], keep_old_names: bool) -> None:
    """Files features that are stored under a video's checksum alone under its digest, so that it is not encoded again.

    Where two different videos have that checksum, nothing says whose the features are, and both are encoded.
    """
    stored = folder.digests()
    owners = Counter(checksum_in(digest) for digest in {*digests, *stored} if digest != checksum_in(digest))
    for digest in set(digests) - stored:
        checksum = checksum_in(digest)
        if checksum in stored and owners[checksum] == 1:
            storage.copy(folder.path(checksum), folder.path(digest))
            if not keep_old_names:
                storage.remove(folder.path(checksum))
