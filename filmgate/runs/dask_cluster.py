"""The Dask cluster that `preprocess.beam` names. Beam's runner neither checks it nor closes its client."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec

from filmgate.base.console import counted, say
from filmgate.base.errors import Failure, InputError

CONNECT_SECONDS = 30


def _options(flags: Sequence[str]) -> Namespace:
    """The flags that concern Dask. They are parsed without Beam, which is slow to import."""
    parser = ArgumentParser(allow_abbrev=False, add_help=False)
    for name in ("runner", "dask_client_address", "dask_scheduler_file"):
        parser.add_argument(f"--{name}", nargs="?")
    return parser.parse_known_args(flags)[0]


def wants_dask(flags: Sequence[str]) -> bool:
    """Whether Beam's flags ask for Dask: by naming its runner or, with no runner named, by giving a scheduler."""
    given = _options(flags)
    if given.runner:
        return given.runner.rpartition(".")[2].lower() in ("dask", "daskrunner")
    return bool(given.dask_client_address or given.dask_scheduler_file)


def count_workers(flags: Sequence[str], seconds: float) -> int | None:
    """How many workers the flags' scheduler has, asked with a time limit. None if they give no address."""
    if not find_spec("distributed"):
        raise InputError("preprocess.beam asks for Dask, which is not installed: add filmgate's `dask` extra")
    address = _options(flags).dask_client_address
    if not address:
        return None
    from distributed import Client

    try:
        with Client(address, timeout=seconds, set_as_default=False) as client:
            return len(client.nthreads())
    except ValueError as error:
        raise InputError(
            f"preprocess.beam: expected an address such as tcp://HOST:8786; got {address}: {error}"
        ) from None
    except OSError:
        raise Failure(f"No Dask scheduler answers at {address}") from None


@contextmanager
def dask_session(flags: Sequence[str]) -> Iterator[None]:
    """Surrounds one Beam pipeline on Dask: checks the cluster, explains its failures, and closes the client.

    Dask itself gives a lost worker's tasks to the others.
    """
    workers = count_workers(flags, CONNECT_SECONDS)
    if workers == 0:
        say("  waiting for Dask to have a worker")
    elif workers is not None:
        say(f"  on Dask, with {counted(workers, 'worker')}")
    from distributed import KilledWorker, default_client
    from distributed.client import FutureCancelledError

    try:
        yield
    except KilledWorker:
        raise Failure("One task has killed several Dask workers in turn. They may need more memory.") from None
    except FutureCancelledError:
        raise Failure("The Dask scheduler was lost. Run again: finished work is kept.") from None
    finally:
        # An open client would keep the other tasks of a failed pipeline running.
        with suppress(ValueError):  # there is none if Beam refused the options
            default_client().close()
