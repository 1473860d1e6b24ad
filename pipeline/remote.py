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
    @abstractmethod
    def submit(self, request: RunRequest) -> str:
        """The run's id."""

    @abstractmethod
    def schedule(self, request: RunRequest, cron: str) -> tuple[str, bool]:
        """The schedule's id, and whether it replaces another of its name. `cron` has seconds first."""

    @abstractmethod
    def state(self, run: str) -> str | None:
        """In KFP's words."""

    @abstractmethod
    def run_page(self, run: str) -> str: ...

    @abstractmethod
    def schedule_page(self, schedule: str) -> str: ...

    @abstractmethod
    def check(self) -> str:
        """A few words on a server that can run the pipeline. It raises for any other, and changes nothing."""

    def wait(self, run: str) -> str:
        """The state in which a run ends. KFP's own wait never returns for a cancelled run, nor outlasts a fault."""
        state, missed = None, 0
        while True:
            try:
                if (now := self.state(run)) != state and now:
                    say(f"Run {run}: {now.lower()}")
                state, missed = now, 0
            except Failure as failure:
                if isinstance(failure, InputError) or (missed := missed + 1) > MOST_MISSED_POLLS:
                    raise
            if state in ENDED:
                return str(state)
            time.sleep(POLL_SECONDS)


def refusal(endpoint: str, status: int | None, said: object) -> Failure:
    kind = InputError if status in (400, 401, 403, 404) else Failure
    return kind(f"{endpoint} answers {status}: {said!s:.500}")
