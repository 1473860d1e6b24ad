"""Stored models whose files are a few bytes, pushed by the real push stage."""

import io

import numpy as np

from filmgate import storage
from filmgate.base.fingerprints import fingerprint
from filmgate.components.push.stage import push
from filmgate.config import Architecture, RecordFormat
from filmgate.data.vocabulary import Vocabulary
from filmgate.registry import EXPORT, SEEN, Check, Comparison, ModelCard, Registry, StoredModel, Verdict
from filmgate.registry.forgotten import forgotten_hashes
from filmgate.runs.manifests import REPORT, Evaluation, Snapshot
from filmgate.storage.documents import MANIFEST
from filmgate.storage.integrity import write_checksums
from tests.kit import VIDEO

EXPORT_FILES = ("saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001")
SPLIT_SIZES = {"train": 9, "validate": 9, "test": 9}


def card(**changes):
    settings = {
        "fingerprint": "0" * 20,
        "architecture": Architecture(type="mlp"),
        "parameters": 1,
        "layout": VIDEO,
        "records": RecordFormat(),
        "vocabulary": Vocabulary.unnamed(2),
        "videos": SPLIT_SIZES,
        "frames": SPLIT_SIZES,
        "class_counts": [1, 1],
        "feature_means": [],
        "feature_variances": [],
    }
    return ModelCard(**settings | changes)


def candidate(workdir, weights, variant=0):
    """Two variants have the same weights under other fingerprints, as when a vocabulary is added.

    Weights that are a number have seen the video whose hash is that number.
    """
    name = fingerprint(weights, variant)
    model = StoredModel(storage.join(workdir, "models", name))
    if not model.exists:
        for file in EXPORT_FILES:
            storage.write_bytes(model.path(f"{EXPORT}/{file}"), f"{weights} {variant}".encode())
        storage.write_bytes(model.path(MANIFEST), card(fingerprint=name, identity=[f"weights {weights}"]).encode())
        seen = io.BytesIO()
        np.save(seen, np.array([weights] if isinstance(weights, int) else [], np.uint64))
        storage.write_bytes(model.path(SEEN), seen.getvalue())
        write_checksums(model.folder)
    return model


def judged(workdir, location, model, key, passed=True, gain=None):
    """A function that pushes the model, as judged against the champion of this moment."""
    champion = Registry(location).champion()
    forgotten = sorted(forgotten_hashes(location))
    snapshot = Snapshot.model_construct(
        key=key, workdir=workdir, registry=location, champion=champion and champion.number, forgotten=forgotten
    )
    check = Check(rule="better", subject="gap", outcome="passed" if passed else "failed", detail="As given.")
    rows = [] if gain is None else [Comparison(name="gap", videos=9, candidate={"value": 1}, gain={"value": gain})]
    verdict = Verdict(
        passed=passed, reason="", metric="gap", videos=9, has_champion=True, checks=[check], comparisons=rows, slices=[]
    )
    storage.write_bytes(snapshot.folder("evaluations", "any", REPORT), b"")
    evaluation = Evaluation(fingerprint="any", model=model.card.fingerprint, verdict=verdict, videos=SPLIT_SIZES)
    return lambda: push(snapshot, evaluation)
