"""Stored models whose files are a few bytes, pushed by the real push stage."""

from filmgate import storage
from filmgate.components.push.stage import push
from filmgate.config import Architecture, RecordFormat
from filmgate.data.sources import Vocabulary
from filmgate.registry import EXPORT, Check, ModelCard, Registry, StoredModel, Verdict
from filmgate.runtime import MANIFEST, fingerprint
from filmgate.runtime.checksums import write_checksums
from filmgate.runtime.manifests import REPORT, Evaluation, Snapshot
from tests.kit import VIDEO

SPLIT_SIZES = {"train": 9, "validate": 9, "test": 9}

EXPORT_FILES = ("saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001")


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
    """Two variants have the same weights under other fingerprints, as when a vocabulary is added."""
    name = fingerprint(weights, variant)
    model = StoredModel(storage.join(workdir, "models", name))
    if not model.exists:
        for file in EXPORT_FILES:
            storage.write_bytes(model.path(f"{EXPORT}/{file}"), f"{weights} {variant}".encode())
        storage.write_bytes(model.path(MANIFEST), card(fingerprint=name, identity=[f"weights {weights}"]).encode())
        write_checksums(model.folder)
    return model


def judged(workdir, location, model, key, passed=True):
    """A function that pushes the model, as judged against the champion of this moment."""
    champion = Registry(location).champion()
    snapshot = Snapshot.model_construct(
        key=key, workdir=workdir, registry=location, champion=champion and champion.number
    )
    check = Check(rule="better", subject="gap", outcome="passed" if passed else "failed", detail="As given.")
    verdict = Verdict(
        passed=passed, reason="", metric="gap", videos=9, has_champion=True, checks=[check], comparisons=[], slices=[]
    )
    storage.write_bytes(snapshot.folder("evaluations", "any", REPORT), b"")
    evaluation = Evaluation(fingerprint="any", model=model.card.fingerprint, verdict=verdict, videos=SPLIT_SIZES)
    return lambda: push(snapshot, evaluation)
