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
from filmgate.media.messages import CRASHED, HUNG, Decoded, DecodeRequest, Fault, Message

START_SECONDS = 300


class Decoder:
    """One process, which decodes a file at a time. It ends on `kill`, when this is collected, or with its parent."""

    def __init__(self, stall_seconds: float) -> None:
        """Starts the process. It is given up if it makes no progress on a file for `stall_seconds`."""
        self._stall_seconds = stall_seconds
        self._ready = False
        self._channel, child_end = socket.socketpair()
        arguments = [str(child_end.fileno()), str(os.getpid())]
        # Not multiprocessing: it would fork TensorFlow's threads, or import the caller's __main__ again.
        with child_end:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.decoder_main", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[child_end.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
                process_group=0,  # Ctrl-C is for the parent to handle
            )
        self._replies = self._channel.makefile("rb")
        weakref.finalize(self, _release, self.process, self._channel, self._replies)

    @property
    def alive(self) -> bool:
        """Whether the process is still running."""
        return self.process.poll() is None

    def kill(self) -> None:
        """Ends the process. May be called from any thread."""
        self.process.kill()
        self.process.wait()

    def decode(self, request: DecodeRequest) -> Iterator[Message]:
        """Yields the messages that answer a request.

        If the process stalls or dies, the last is a `Fault`, and the decoder is no longer alive.
        """
        try:
            self._await_start()
            self._channel.sendall(pickle.dumps(request))
            while True:
                message = pickle.load(self._replies)
                if message is not None:  # None is only a sign of progress
                    yield message
                if isinstance(message, Decoded | Fault):
                    return
        except TimeoutError:
            self.kill()
            yield Fault(HUNG, f"the decoder made no progress on it for {self._stall_seconds:g} s")
        except (EOFError, OSError, pickle.UnpicklingError):
            yield Fault(CRASHED, f"the decoder crashed on it ({self._cause_of_death()})")

    def _await_start(self) -> None:
        """Waits until the process is ready. One that cannot start raises `Failure`, since no file is to blame."""
        if self._ready:
            return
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
        if status < 0:
            return signal.strsignal(-status) or "a signal"
        return f"exit status {status}"


def _release(process: subprocess.Popen[bytes], channel: socket.socket, replies: BinaryIO) -> None:
    process.kill()
    process.wait()
    replies.close()
    channel.close()
