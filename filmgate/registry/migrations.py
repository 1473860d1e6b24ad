"""Every migration of what an earlier release stored.

A function of a document takes its parsed JSON, in whichever format, and gives it in today's.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from filmgate import storage
from filmgate.config.fields import OutputConfig
from filmgate.data.sources.clips import FeatureFolder
from filmgate.registry.documents import Shares
from filmgate.runtime.checksums import is_whole_zip
from filmgate.storage.digests import checksum_in

Json = dict[str, Any]


def upgrade_snapshot(snapshot: Json) -> Json:
    """Before format 3, a config could name a generation of defaults."""
    if snapshot.get("format", 1) >= 3:
        return snapshot
    config = {key: value for key, value in snapshot["config"].items() if key != "defaults"}
    return snapshot | {"config": upgrade_outputs(config)}


def upgrade_fields(document: Json) -> Json:
    """For a document that has a model's `fields`: a model card, a training or a job."""
    if document.get("format", 1) > 1 or "fields" not in document:
        return document
    return document | {"fields": upgrade_outputs(document["fields"])}


def upgrade_outputs(owner: Json) -> Json:
    """For a config or a model's fields. In format 1, each output also lists the settings of every other type."""
    sections = OutputConfig.by_type()
    outputs = {}
    for name, settings in owner["outputs"].items():
        section = sections[settings["type"]]
        outputs[name] = {key: value for key, value in settings.items() if key in section.model_fields}
    return owner | {"outputs": outputs}


def unrecorded_shares(has_runs: bool) -> Shares | None:
    """The held-out shares of a registry with no record of them. Format 1 kept none, and always held out 5% twice."""
    return Shares(validate_fraction=0.05, test_fraction=0.05) if has_runs else None


def damage_in_format_1(folder: str, checksums: Mapping[str, str]) -> list[str]:
    """The missing or changed files of a model that has no list of checksums, from those that its files have now."""
    export = ("saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001")
    needed = ("seen.npy", "model.keras", *(f"export/{name}" for name in export))
    missing = [name for name in needed if checksums.get(name, "0-").startswith("0-")]
    weights = [name for name in checksums if name.endswith(".keras")]
    return missing + [name for name in weights if not is_whole_zip(storage.join(folder, name))]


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
