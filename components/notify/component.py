from kfp import dsl


@dsl.component(base_image="filmgate", install_kfp_package=False)
def notify(config: str, workdir: str, overrides: str, run: str) -> None:
    """Tells the webhook how the run ended, and fails if the run did."""
    from filmgate.components.notify import stage
    from filmgate.runtime import journal, step

    with step.reporting():
        stage.notify(journal.Journal(workdir, run), stage.webhook_of(config, overrides))
