"""Decodes files ahead of the encoder, in a thread."""

import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from filmgate.media.decoder import Decoder
from filmgate.media.messages import PASSING_FAULTS, Decoded, DecodeRequest, Fault, Message
from filmgate.media.settings import DecoderSettings

LULL_SECONDS = 0.5
"""After this long with no message, the reader is told so."""
MAX_IDLE = 4
"""The most decoders that a pool keeps."""
ATTEMPTS = 3
"""How many decoders try a file whose fault may pass."""


class DecoderPool:
    """Decoder processes that are kept between calls. Calls at the same time get one each."""

    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._lock = threading.Lock()
        self._idle = [Decoder(stall_seconds)]
        self._closed = False

    def take(self) -> Decoder:
        """An idle decoder that is still alive, or else a new one."""
        with self._lock:
            while self._idle:
                decoder = self._idle.pop()
                if decoder.alive:
                    return decoder
        return Decoder(self._stall_seconds)

    def give_back(self, decoder: Decoder) -> None:
        """Keeps a decoder for a later call, or ends it if the pool is full or closed."""
        with self._lock:
            if self._closed or len(self._idle) >= MAX_IDLE:
                decoder.kill()
            else:
                self._idle.append(decoder)

    def decode(
        self, request: DecodeRequest, hold: Callable[[Decoder | None], bool] = lambda _: True
    ) -> Iterator[Message]:
        """Yields the messages that answer a request.

        After a fault that may pass, another decoder tries the file, and the messages go on from where they stopped.
        `hold` is given each decoder as it starts on the file, and None as it ends. It returns whether to go on.
        """
        sent = 0
        for attempt in range(1, ATTEMPTS + 1):
            decoder = self.take()
            if not hold(decoder):
                self.give_back(decoder)
                return
            for place, message in enumerate(decoder.decode(request)):
                if not isinstance(message, Decoded | Fault) and place >= sent:
                    sent += 1
                    yield message
            # Before the reader hears of the end, and so may call again.
            is_wanted = hold(None)
            self.give_back(decoder)
            may_pass = isinstance(message, Fault) and message.kind in PASSING_FAULTS
            try_again = is_wanted and may_pass and attempt < ATTEMPTS
            if not try_again:
                yield message
                return

    def close(self) -> None:
        """Ends the idle decoders now, and the others as they are given back."""
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().kill()


class Prefetch(threading.Thread):
    """A thread that decodes files in turn, at most `depth` messages ahead of the reader of `messages`.

    It takes each path only once the file before it is decoded.
    """

    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]],
        settings: DecoderSettings,
        pool: DecoderPool,
        threads: int,
        depth: int,
    ) -> None:
        super().__init__(name="decode", daemon=True)
        self._paths = paths
        self._settings = settings
        self._pool = pool
        self._threads = threads
        self._queue: queue.Queue[Message | BaseException] = queue.Queue(depth)
        self._cancelled = False
        self._lock = threading.Lock()
        self._decoder: Decoder | None = None
        self.error: BaseException | None = None
        """What ended the messages early, such as an error in the iterable of paths."""

    def messages(self) -> Iterator[Message | None]:
        """The messages of each file in turn, and None whenever there has been none for a while."""
        while True:
            try:
                message = self._queue.get(timeout=LULL_SECONDS)
            except queue.Empty:
                yield None
                continue
            if isinstance(message, BaseException):
                self.error = None if isinstance(message, StopIteration) else message
                return
            yield message

    def cancel(self) -> None:
        """Gives up the file in hand, if there is one, and takes no further path."""
        with self._lock:
            self._cancelled = True
            if self._decoder is not None:
                self._decoder.kill()

    def run(self) -> None:
        """Queues each file's messages, and then `StopIteration` or the error that ended them."""
        try:
            for path in self._paths:
                if not self._cancelled:
                    self._decode(DecodeRequest(str(Path(path).absolute()), self._settings, self._threads))
                if self._cancelled:
                    break
            self._put(StopIteration())
        except BaseException as error:
            self._put(error)

    def _decode(self, request: DecodeRequest) -> None:
        for message in self._pool.decode(request, self._hold):
            if self._cancelled:
                return
            self._put(message)

    def _hold(self, decoder: Decoder | None) -> bool:
        """Keeps the decoder that `cancel` must kill."""
        with self._lock:
            self._decoder = None if self._cancelled else decoder
            return not self._cancelled

    def _put(self, message: Message | BaseException) -> None:
        """Waits for room in the queue, unless the work is cancelled."""
        while not self._cancelled:
            with suppress(queue.Full):
                self._queue.put(message, timeout=0.1)
                return
