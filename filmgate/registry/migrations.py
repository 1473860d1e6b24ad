"""Every migration of what an earlier release stored.

A function of a document takes its parsed JSON, in whichever format, and gives it in today's.
"""

import io
import json
import re
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from filmgate import storage
from filmgate.base.digests import checksum_in
from filmgate.base.errors import Damaged
from filmgate.config.outputs import OUTPUT_TYPES
from filmgate.data.video import id_hash
from filmgate.features.cache import FeatureFolder
from filmgate.registry.moved import is_workdir, portable_page, root_of
from filmgate.storage.integrity import is_whole_zip

if TYPE_CHECKING:
    from filmgate.registry.documents import Shares

Json = dict[str, Any]

UNRECORDED_SHARES = {"format": 1, "validate_fraction": 0.05, "test_fraction": 0.05}
"""What a registry of format 1 holds out. It keeps no record of that."""
SEARCHED_LEVELS = 3
"""How many folders above a registry to look for a work folder that was not recorded beside it."""
_BEAM_OPTIONS_IN_YAML = re.compile(r"^  beam:\n(?:  - .*\n|    .*\n|\n)+", re.MULTILINE)


def upgrade_snapshot(snapshot: Json) -> Json:
    """Before format 3, a config could name a generation of defaults."""
    config = snapshot["config"]
    if snapshot.get("format", 1) < 3:
        config = upgrade_outputs(_without(config, "defaults"))
    sections = {"model": upgrade_architecture(config["model"]), "train": _upgrade_train(config["train"])}
    return snapshot | {"config": config | sections}


def upgrade_job(job: Json) -> Json:
    """A job has what `upgrade_model` knows, and the settings of its training and of any teacher."""
    job = upgrade_model(job) | {"config": _upgrade_train(job["config"])}
    if job.get("teaching"):
        job["teaching"] = upgrade_model(job["teaching"])
    return job


def upgrade_model(document: Json) -> Json:
    """For a document that has a model's `architecture`, and may have its `fields`: a model card or a training."""
    upgraded = document | {"architecture": upgrade_architecture(document["architecture"])}
    if document.get("format", 1) == 1 and "fields" in document:
        upgraded["fields"] = upgrade_outputs(document["fields"])
    return upgraded


def upgrade_architecture(settings: Json) -> Json:
    """For a config's `model` section too. `loss` said only how the weights were trained."""
    return _without(settings, "loss")


def _upgrade_train(settings: Json) -> Json:
    return _without(settings, "class_balance")


def _without(settings: Json, name: str) -> Json:
    return {key: value for key, value in settings.items() if key != name}


def upgrade_outputs(owner: Json) -> Json:
    """For a config or a model's fields. In format 1, each output also lists the settings of every other type."""
    outputs = {}
    for name, settings in owner["outputs"].items():
        section = OUTPUT_TYPES[settings["type"]]
        outputs[name] = {key: value for key, value in settings.items() if key in section.model_fields}
    return owner | {"outputs": outputs}


def damage_in_format_1(folder: str, checksums: Mapping[str, str]) -> list[str]:
    """The missing or changed files of a model that has no list of checksums, from those that its files have now."""
    export = ("saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001")
    needed = ("seen.npy", "model.keras", *(f"export/{name}" for name in export))
    missing = [name for name in needed if checksums.get(name, "0-").startswith("0-")]
    weights = [name for name in checksums if name.endswith(".keras")]
    return missing + [name for name in weights if not is_whole_zip(storage.join(folder, name))]


def search_for_workdir(old_workdir: str, model: str, registry: str) -> str:
    """Outcomes of formats 1 and 2 do not say where the registry was, so the work folder is looked for around it."""
    if old_workdir == storage.parent(registry):
        return old_workdir
    nearby = _places_near(registry, old_workdir)
    for workdir in nearby:
        if storage.exists(storage.join(workdir, "models", model)):
            return workdir
    # A copy of a bucket's registry should not send anyone to that bucket unasked.
    is_reachable = root_of(old_workdir) in ("", root_of(registry))
    if is_reachable and storage.exists(storage.join(old_workdir, "models", model)):
        return old_workdir
    return next(filter(is_workdir, nearby), old_workdir)


def _places_near(registry: str, old_workdir: str) -> list[str]:
    """The folder around the registry, then those nearby that end as the old work folder did."""
    names = old_workdir.removeprefix(root_of(old_workdir)).strip("/").split("/")
    endings = [names[-count:] for count in range(1, SEARCHED_LEVELS)]
    folder = storage.parent(registry)
    places = [folder]
    for _ in range(SEARCHED_LEVELS):
        places += [storage.join(folder, *ending) for ending in endings]
        if folder in ("/", root_of(registry)):
            break
        folder = storage.parent(folder)
    return places


def upgrade_reports(registry: str) -> None:
    """Rewrites the reports of formats 1 and 2, once. They named their folders, and showed Beam's options."""
    marker = storage.join(registry, "reports", "upgraded")
    if storage.stat(marker):
        return
    for name in storage.names(storage.join(registry, "outcomes")):
        # A damaged outcome must not fail a run that has ended well, and a pruned one has no report.
        with suppress(ValueError, KeyError, TypeError, FileNotFoundError):
            outcome = json.loads(storage.read_bytes(storage.join(registry, "outcomes", name)))
            if outcome["format"] < 3:
                report = storage.join(registry, "reports", f"{outcome['key']}.html")
                page = _BEAM_OPTIONS_IN_YAML.sub("", storage.read_bytes(report).decode())
                old_workdir = storage.parent(storage.parent(outcome["candidate"]))
                storage.write_bytes(report, portable_page(page, storage.parent(old_workdir)).encode())
    storage.write_bytes(marker, b"")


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


class KeptHashes:
    """Keeps the sides of a registry whose shares are in format 1.

    There, an array in a folder and a record with no id had the hash of an id in which its labels were. Today it has the
    hash of its content. So each such video is given the old hash when it is first seen, and keeps that from then on.
    """

    def __init__(self, registry: str, shares: "Shares | None") -> None:
        self._uri = storage.join(registry, "kept_hashes.npy")
        self._is_needed = shares is not None and shares.format == 1
        self._new: dict[int, int] = {}

    def applied_to(self, videos: pa.Table) -> pa.Table:
        """The videos with the `hash` that each has in this registry. They also have `id`, `by_content` and `clip`."""
        if not self._is_needed:
            return videos
        rows = np.flatnonzero(videos["by_content"].to_numpy() & (videos["clip"].to_numpy() == ""))
        kept = self._read() if len(rows) else {}
        hashes = videos["hash"].to_numpy().copy()
        for row, video_id in zip(rows, videos["id"].take(rows).to_pylist(), strict=True):
            of_content = int(hashes[row])
            hashes[row] = kept.get(of_content) or self._new.setdefault(of_content, id_hash(video_id))
        return videos.set_column(videos.column_names.index("hash"), "hash", [hashes])

    def save(self) -> None:
        """Adds the videos that were seen for the first time to the registry's record."""
        if self._new:
            data = io.BytesIO()
            np.save(data, np.array(list((self._new | self._read()).items()), np.uint64))
            storage.write_bytes(self._uri, data.getvalue())

    def _read(self) -> dict[int, int]:
        try:
            return dict(np.load(io.BytesIO(storage.read_bytes(self._uri))).tolist())
        except FileNotFoundError:
            return {}
        except (ValueError, EOFError) as error:
            raise Damaged(f"{self._uri} is damaged: {error}. Restore it, or delete it to start it anew.") from None
