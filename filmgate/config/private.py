"""The settings that may hold a secret: `webhook`, `preprocess.beam` and the credentials in `tracking.uri`.

A config leaves them out when it is serialised, so they reach no manifest, model or report.
"""

from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from typing import Any

from filmgate.base.redaction import credentials_in
from filmgate.config.data import beam_flags
from filmgate.config.schema import Config
from filmgate.config.section import flattened

# These only say where and how Beam runs. Any other option is taken to be a secret.
PUBLIC_BEAM_OPTIONS = (
    "dask_client_address",
    "dask_npartitions",
    "dask_partition_size",
    "dask_scheduler_file",
    "direct_num_workers",
    "direct_running_mode",
    "disk_size_gb",
    "environment_type",
    "job_endpoint",
    "machine_type",
    "max_num_workers",
    "network",
    "num_workers",
    "project",
    "region",
    "runner",
    "sdk_container_image",
    "service_account_email",
    "staging_location",
    "subnetwork",
    "temp_location",
)


def settings_in_full(config: Config) -> dict[str, Any]:
    """What the config says, private settings included, as plain values that load as the same config."""
    settings = config.model_dump(mode="json", exclude_defaults=True)
    if config.webhook:
        settings["webhook"] = config.webhook
    if config.preprocess.beam:
        settings.setdefault("preprocess", {})["beam"] = list(config.preprocess.beam)
    if config.tracking:
        settings["tracking"]["uri"] = config.tracking.uri
    return settings


def keys_with_secrets(settings: Mapping[str, Any]) -> list[str]:
    """The dotted keys of those nested settings that must not be shown to others."""
    keys = []
    for key, value in flattened(settings).items():
        if value and _holds_secret(key, value):
            keys.append(key)
    return keys


def _holds_secret(key: str, value: Any) -> bool:
    if key == "tracking.uri":
        return bool(credentials_in(str(value)))
    if key == "preprocess.beam":
        flags = value if isinstance(value, list) else [value]
        return bool(secrets_in_beam_flags([str(flag) for flag in flags]))
    if key.startswith("preprocess.beam."):
        return bool(secrets_in_beam_flags(beam_flags(key.removeprefix("preprocess.beam."), value)))
    return key == "webhook"


def secrets_in_beam_flags(flags: Sequence[str]) -> list[str]:
    """The values of the options that are not public, and the credentials in the addresses of those that are."""
    parser = ArgumentParser(allow_abbrev=False, add_help=False)
    for name in PUBLIC_BEAM_OPTIONS:
        parser.add_argument(f"--{name}", nargs="?", action="append", default=[])
    public, others = parser.parse_known_args(flags)

    secrets = []
    for name, values in vars(public).items():
        # The `@` of an account's name or of an image's digest follows no password.
        if name not in ("service_account_email", "sdk_container_image"):
            secrets += [secret for value in values for secret in credentials_in(value or "")]
    for flag in others:
        value = flag.partition("=")[2] if flag.startswith("--") else flag
        if value:
            secrets += [value, *credentials_in(value)]
    return secrets
