from kfp import dsl


@dsl.component(base_image="filmgate", install_kfp_package=False)
def notify(config: str, workdir: str, overrides: str, run: str) -> None:
    """Tells the webhook how the run ended, and fails if the run did."""
    from filmgate.components.notify.stage import step

    step(config, workdir, overrides, run)
