from kfp import dsl
from kfp.dsl import HTML, Artifact, Input, Metrics, Output


@dsl.component(base_image="filmgate", install_kfp_package=False)
def evaluate(
    snapshot: Input[Artifact],
    dataset: Input[Artifact],
    training: Input[Artifact],
    run: str,
    evaluation: Output[Artifact],
    metrics: Output[Metrics],
    report: Output[HTML],
) -> None:
    """Exports the candidate, scores it beside the champion, and runs the gate."""
    from filmgate import storage
    from filmgate.components.evaluate import stage
    from filmgate.runtime import journal, manifests

    start = manifests.Snapshot.read(snapshot.path)
    with journal.Journal(start.workdir, run).step("evaluate") as publish:
        result = stage.evaluate(start, manifests.Dataset.read(dataset.path), manifests.Training.read(training.path))
        storage.copy(start.folder("evaluations", result.fingerprint, manifests.REPORT), report.path)
        metrics.metadata.update(result.verdict.metrics)
        publish(result, evaluation.path)
