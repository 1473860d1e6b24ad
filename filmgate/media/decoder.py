"""A child process that decodes, so that a file that hangs or crashes FFmpeg costs that file alone."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from filmgate.base.errors import Failure
from filmgate.media.messages import CRASHED, HUNG, Decoded, Fault, Message, Request

START_SECONDS = 300


class Decoder:
    """One process, which decodes a file at a time. It ends on `kill`, when this is collected, or with its parent."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds, self._ready = stall_seconds, False
        self._channel, theirs = socket.socketpair()
        # Not multiprocessing: it would fork TensorFlow's threads, or import the caller's __main__ again.
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.decoder_main", str(theirs.fileno()), str(os.getpid())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
                process_group=0,  # Ctrl-C is for the parent to handle
            )
        self._replies = self._channel.makefile("rb")
        weakref.finalize(self, _release, self.process, self._channel, self._replies)

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def kill(self) -> None:
        """May be called from any thread."""
        self.process.kill()
        self.process.wait()

    def decode(self, request: Request) -> Iterator[Message]:
        """The answer to a request. If the process stalls or dies, that ends in a `Fault`, and it is no longer alive."""
        try:
            self._await_start()
            self._channel.sendall(pickle.dumps(request))
            while True:
                if (message := pickle.load(self._replies)) is not None:
                    yield message
                if isinstance(message, Decoded | Fault):
                    return
        except TimeoutError:
            self.kill()
            yield Fault(HUNG, f"the decoder made no progress on it for {self._stall_seconds:g} s")
        except (EOFError, OSError, pickle.UnpicklingError):
            yield Fault(CRASHED, f"the decoder crashed on it ({self._cause_of_death()})")

    def _await_start(self) -> None:
        """A process that cannot start is no fault of the file that it was to decode."""
        if not self._ready:
            self._channel.settimeout(START_SECONDS)
            try:
                pickle.load(self._replies)
            except (EOFError, OSError) as error:
                cause = self._cause_of_death()
                if self.process.returncode == -signal.SIGKILL and not isinstance(error, TimeoutError):
                    raise  # as for lack of memory, which may pass
                raise Failure(f"The video decoder did not start ({cause}). Is the package `av` installed?") from error
            self._channel.settimeout(self._stall_seconds)
            self._ready = True

    def _cause_of_death(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        self.kill()
        status = self.process.returncode
        return signal.strsignal(-status) or "a signal" if status < 0 else f"exit status {status}"


def _release(process: subprocess.Popen[bytes], channel: socket.socket, replies: BinaryIO) -> None:
    process.kill()
    process.wait()
    replies.close()
    channel.close()
