"""Beam pipelines: extraction and packing on the user's runner, anything else on this machine."""

import io
from collections.abc import Callable, Sequence
from contextlib import nullcontext, redirect_stderr
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    DirectOptions,
    PipelineOptions,
    PortableOptions,
    SetupOptions,
    StandardOptions,
    TypeOptions,
    WorkerOptions,
)
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.runner import create_runner

from filmgate.base.errors import Failure, InputError
from filmgate.base.redaction import hiding
from filmgate.config.private import secrets_in_beam_flags
from filmgate.runs.dask_cluster import dask_session, wants_dask
from filmgate.runs.private_settings import PrivateSettings


def beam_pipeline(flags: Sequence[str] = ()) -> beam.Pipeline:
    """An empty pipeline on the runner that the flags name: by default, in this process."""
    complaint = io.StringIO()
    try:
        with redirect_stderr(complaint):  # argparse prints the value that it refuses
            return _pipeline(flags)
    except ValueError as error:
        raise InputError(f"preprocess.beam: {error}") from None
    except SystemExit:  # argparse's answer to a value of the wrong type
        reason = complaint.getvalue().rpartition("error: ")[2].strip()
        raise InputError(f"preprocess.beam: Beam cannot parse its options. {reason}") from None


def _pipeline(flags: Sequence[str]) -> beam.Pipeline:
    if wants_dask(flags):
        return _dask_pipeline(flags)
    options = PipelineOptions(list(flags))
    name = options.view_as(StandardOptions).runner or "DirectRunner"
    if name.lower() in ("direct", "directrunner"):
        _refuse_unknown(options, "DirectRunner")
        options.view_as(TypeOptions).pipeline_type_check = False  # it is slow, and no graph is the user's
        # Beam's own DirectRunner would first try to download Prism.
        return beam.Pipeline(FnApiRunner(), options)
    _use_our_container(options)
    return beam.Pipeline(create_runner(name), options)


def _dask_pipeline(flags: Sequence[str]) -> beam.Pipeline:
    from apache_beam.runners.dask.dask_runner import DaskRunner  # Beam does not know it by its short name

    flags = list(flags)
    if not any(flag.startswith(("--dask_partition_size", "--dask_npartitions")) for flag in flags):
        # An item is a whole file or many, and Beam would put 128 of them in one task.
        flags.append("--dask_partition_size=1")
    options = PipelineOptions(flags)
    _refuse_unknown(options, "DaskRunner")
    return beam.Pipeline(DaskRunner(), options)


def _refuse_unknown(options: PipelineOptions, runner: str) -> None:
    given = set(options.get_all_options(retain_unknown_options=True))
    unknown = given - set(options.get_all_options())
    if unknown:
        raise ValueError(f"the {runner} has no option {', '.join(sorted(unknown))}")


def _use_our_container(options: PipelineOptions) -> None:
    """Has the workers run in filmgate's image, which holds all that they need."""
    setup = options.view_as(SetupOptions)
    if setup.sdk_location == "default":
        setup.sdk_location = "container"
    # Dataflow takes the image from one option, Flink and Spark from another.
    portable = options.view_as(PortableOptions)
    is_configured = portable.environment_config or portable.environment_options
    if portable.environment_type in (None, "DOCKER") and not is_configured:
        portable.environment_config = options.view_as(WorkerOptions).sdk_container_image


def _has_one_worker(pipeline: beam.Pipeline) -> bool:
    is_direct = isinstance(pipeline.runner, FnApiRunner)
    return is_direct and pipeline.options.view_as(DirectOptions).direct_num_workers == 1


def run_on_each(label: str, items: Sequence[Any], work: Callable[[Any], None], flags: Sequence[str]) -> None:
    """Calls `work` on each item, with Beam. Only names flow through Beam: `work` writes straight to storage.

    In a step, whose manifests hold no Beam options, the user's are added after `flags`, and so win.
    """
    flags = [*flags, *PrivateSettings.from_environment().beam]
    session = dask_session(flags) if wants_dask(flags) else nullcontext()
    try:
        with hiding(secrets_in_beam_flags(flags)), session, beam_pipeline(flags) as pipeline:
            listed = pipeline | "List" >> beam.Create(items, reshuffle=not _has_one_worker(pipeline))
            _ = listed | label >> beam.Map(work)
    except Failure as failure:
        message = str(failure).partition(" [while running")[0]  # Beam appends the name of its step
        raise type(failure)(message) from None
