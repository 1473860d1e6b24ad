"""What the command line asks of a service that runs pipelines."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass

from filmgate.base.console import say
from filmgate.base.errors import Failure, InputError
from filmgate.hardware.placement import Placement

POLL_SECONDS = 10.0
MOST_MISSED_POLLS = 30
ENDED = ("SUCCEEDED", "FAILED", "CANCELED", "SKIPPED")


@dataclass(frozen=True)
class RunRequest:
    """What to run on a server."""

    name: str
    experiment: str
    service_account: str | None
    placement: Placement
    parameters: dict[str, str]


class Server(ABC):
    """A service that runs pipelines: Kubeflow Pipelines, or Vertex AI."""

    @abstractmethod
    def submit(self, request: RunRequest) -> str:
        """Starts a run, and returns its id."""

    @abstractmethod
    def schedule(self, request: RunRequest, cron: str) -> tuple[str, bool]:
        """Schedules runs, by a `cron` line that has seconds first.

        Returns the schedule's id, and whether it replaces another of its name.
        """

    @abstractmethod
    def state(self, run: str) -> str | None:
        """A run's state as KFP names it, such as `RUNNING` or one of `ENDED`."""

    @abstractmethod
    def run_page(self, run: str) -> str:
        """The address of a run's web page."""

    @abstractmethod
    def schedule_page(self, schedule: str) -> str:
        """The address of a schedule's web page."""

    @abstractmethod
    def check(self) -> str:
        """Describes the server in a few words, or raises if it cannot run the pipeline. It changes nothing."""

    def wait(self, run: str) -> str:
        """Polls a run until it ends, and returns its last state.

        KFP's own wait never returns for a cancelled run, nor outlasts a fault.
        """
        state = None
        missed_polls = 0
        while True:
            try:
                new_state = self.state(run)
            except InputError:
                raise
            except Failure:
                missed_polls += 1
                if missed_polls > MOST_MISSED_POLLS:
                    raise
            else:
                if new_state and new_state != state:
                    say(f"Run {run}: {new_state.lower()}")
                state = new_state
                missed_polls = 0
            if state in ENDED:
                return str(state)
            time.sleep(POLL_SECONDS)


def refusal(endpoint: str, status: int | None, message: object) -> Failure:
    """The error for a server's HTTP status: an `InputError` where trying again will not help."""
    kind = InputError if status in (400, 401, 403, 404) else Failure
    return kind(f"{endpoint} answers {status}: {message!s:.500}")
