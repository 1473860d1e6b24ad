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
    from filmgate.components.evaluate.stage import step

    metrics.metadata.update(step(snapshot.path, dataset.path, training.path, run, evaluation.path, report.path))
