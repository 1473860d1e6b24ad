"""Single objects in Cloud Storage: checked against their checksums, and tried again after a passing fault."""

import errno
import gzip
import mimetypes
import os
import shutil
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from google.api_core import exceptions
from google.api_core.retry import Retry, if_exception_type
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError, TransportError
from google.cloud.storage import Blob, Client, transfer_manager
from google.cloud.storage.exceptions import DataCorruption
from google.cloud.storage.retry import DEFAULT_RETRY

from filmgate.base.errors import Failure, InputError

T = TypeVar("T")

RETRY_SECONDS = 300
THREADS = 8
UPLOAD_BYTES = 8 << 20
"""An upload holds this much in memory. The client's own 100 MiB, in each of many threads, can exceed a pod's limit."""


@cache
def _client() -> Client:
    client = Client(project=None)
    # It would otherwise look the bucket up again after every miss, for traces that nobody collects.
    # The public switch is an environment variable, which would hold for every client in the process.
    client._bucket_metadata_cache = None
    return client


os.register_at_fork(after_in_child=_client.cache_clear)


def split(uri: str) -> tuple[str, str]:
    """The bucket and the object's name in a gs:// location."""
    bucket, _, name = uri.removeprefix("gs://").partition("/")
    if not (bucket[:1].isalnum() and bucket[-1:].isalnum() and bucket.isascii()):
        raise InputError(f"{uri}: expected gs://BUCKET/PATH")
    return bucket, name


def uri_of(blob: Blob) -> str:
    """An object's gs:// location."""
    return f"gs://{blob.bucket.name}/{blob.name}"


def find(uri: str) -> Blob | None:
    """The object as it is now, or None. What is read through the result comes from that generation."""
    _, name = split(uri)
    if not name:
        return None
    with suppress(FileNotFoundError):
        return _with_retries(uri, lambda blob: blob.bucket.get_blob(blob.name, retry=None))
    return None


def require(uri: str) -> Blob:
    """As `find`, for an object that should be there."""
    blob = find(uri)
    if blob is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), uri)
    return blob


def with_crc32c(blob: Blob) -> Blob:
    """A listed object, looked up again if it has no checksum. A listing has none under a customer-managed key."""
    if blob.crc32c:
        return blob
    return find(uri_of(blob)) or blob


def is_compressed(blob: Blob) -> bool:
    """Whether it is stored with `Content-Encoding: gzip`. Its size and checksum are then of the compressed bytes."""
    return (blob.content_encoding or "").lower() == "gzip"


def listing(prefix: str, deep: bool, most: int | None = None) -> tuple[list[Blob], list[str]]:
    """Up to `most` objects whose locations start with `prefix`, and a list of folders' locations.

    With `deep`, objects at any depth are listed, and no folders. Without it, the folders stand for what is in them.
    """
    bucket, name = split(prefix)

    def every_page() -> tuple[list[Blob], list[str]]:
        pages = _client().list_blobs(bucket, most, prefix=name, delimiter=None if deep else "/", retry=_retry())
        # The console marks a new folder with an empty object.
        blobs = [blob for blob in pages if most or not blob.name.endswith("/")]
        return blobs, [f"gs://{bucket}/{folder.rstrip('/')}" for folder in pages.prefixes]

    with _api_errors(prefix), _in_a_bucket(prefix):
        return _with_sign_in_retries(every_page)


def read(uri: str, span: range | None = None) -> bytes:
    """The bytes that were uploaded. Cloud Storage has no checksum for a span, so its reader must have its own."""

    def whole(blob: Blob) -> bytes:
        return blob.download_as_bytes(checksum="crc32c", retry=None)

    def part(blob: Blob) -> bytes:
        assert span
        with suppress(exceptions.RequestRangeNotSatisfiable):
            data = _stored_span(blob, span)
            if not is_compressed(blob):
                return data
        return whole(blob)[span.start : span.stop]

    if span is None:
        return _with_retries(uri, whole)
    return _with_retries(uri, part) if span else b""


def read_stored(uri: str, span: range, generation: int) -> bytes:
    """Some bytes of one generation, still compressed if the object is."""
    return _with_retries(uri, lambda blob: _stored_span(blob, span), generation) if span else b""


def _stored_span(blob: Blob, span: range) -> bytes:
    return blob.download_as_bytes(start=span.start, end=span.stop - 1, raw_download=True, checksum=None, retry=None)


def download(listed: Blob, path: Path) -> None:
    """Writes to `path` the bytes that were uploaded. A large object comes in several slices at once."""
    blob = with_crc32c(listed)

    def in_slices(_: Blob) -> None:
        transfer_manager.download_chunks_concurrently(
            blob,
            str(path),
            download_kwargs={"raw_download": True, "retry": _retry()},
            worker_type=transfer_manager.THREAD,
            max_workers=THREADS,
            crc32c_checksum=blob.crc32c is not None,
        )

    path.parent.mkdir(parents=True, exist_ok=True)
    _with_retries(uri_of(blob), in_slices)
    if is_compressed(blob):
        with _api_errors(uri_of(blob)):
            _decompress(path)


def _decompress(path: Path) -> None:
    with gzip.open(path) as compressed:
        path.unlink()
        with path.open("wb") as plain:
            shutil.copyfileobj(compressed, plain)


def until_intact(uri: str, operation: Callable[[], T]) -> T:
    """The result of a read of `uri`, which is repeated for as long as it raises `DataCorruption`."""
    with _api_errors(uri):
        retry = Retry(if_exception_type(DataCorruption), initial=0.1, timeout=RETRY_SECONDS)
        return retry(operation)()


def upload(uri: str, content: bytes | Path) -> None:
    """Writes or replaces an object, with some bytes or a local file's."""
    with _in_a_bucket(uri):
        _with_retries(uri, lambda blob: _send(blob, content))


def create(uri: str, data: bytes) -> bool:
    """Writes an object unless there is one, and returns whether it did."""
    writer = {"writer": uuid.uuid4().hex}

    def if_absent(blob: Blob) -> bool:
        blob.metadata = writer
        with suppress(exceptions.PreconditionFailed):
            _send(blob, data, if_generation_match=0)
            return True
        # The object in the way may be our own, from an attempt whose answer was lost.
        existing = blob.bucket.get_blob(blob.name, retry=None)
        return existing is not None and existing.metadata == writer

    with _in_a_bucket(uri):
        return _with_retries(uri, if_absent)


def copy_if_absent(source: str, target: str) -> None:
    """Copies an object unless `target` exists. Both are in one bucket, so that no byte leaves the server."""

    _, target_name = split(target)

    def copy(blob: Blob) -> None:
        with suppress(exceptions.PreconditionFailed):
            blob.bucket.copy_blob(blob, blob.bucket, target_name, if_generation_match=0, retry=None)

    _with_retries(source, copy)


def delete(uri: str) -> None:
    """Deletes an object, if it is there."""
    with suppress(FileNotFoundError):
        _with_retries(uri, lambda blob: blob.delete(retry=None))


def _send(blob: Blob, content: bytes | Path, **conditions: Any) -> None:
    blob.chunk_size = UPLOAD_BYTES
    if isinstance(content, Path):
        blob.upload_from_filename(str(content), checksum="crc32c", retry=None, **conditions)
    else:
        blob.upload_from_string(content, _media_type(blob.name), checksum="crc32c", retry=None, **conditions)


def _media_type(name: str) -> str:
    return mimetypes.guess_type(name)[0] or "application/octet-stream"


@contextmanager
def retrying_for(seconds: int) -> Iterator[None]:
    """Within this block, a request is given up after so many seconds. For a check that someone is waiting for."""
    global RETRY_SECONDS
    usual = RETRY_SECONDS
    RETRY_SECONDS = seconds
    try:
        yield
    finally:
        RETRY_SECONDS = usual


def _retry() -> Retry:
    return DEFAULT_RETRY.with_delay(initial=0.1, maximum=30).with_timeout(RETRY_SECONDS)


def _with_sign_in_retries(operation: Callable[[], T]) -> T:
    retry = Retry(is_passing_sign_in_fault, initial=0.1, maximum=30, timeout=RETRY_SECONDS)
    return retry(operation)()


def is_passing_sign_in_fault(error: Exception) -> bool:
    """Whether a failure to sign in is worth another try, which Google's client does not make.

    A revoked or wrong credential is not.
    """
    if isinstance(error, DefaultCredentialsError):
        # GKE's metadata server does not answer a new pod at once.
        return "KUBERNETES_SERVICE_HOST" in os.environ
    unreached = isinstance(error, TransportError) or isinstance(error.__cause__, TransportError)
    return isinstance(error, GoogleAuthError) and (error.retryable or unreached)


def _with_retries(uri: str, operation: Callable[[Blob], T], generation: int | None = None) -> T:
    """Repeats the whole operation. The client's own retries resume a download, and then skip its checksum."""
    bucket, name = split(uri)

    def attempt() -> T:
        blob = _client().bucket(bucket).blob(name, generation=generation)
        return operation(blob)

    with_request_retries = _retry()(attempt)
    return until_intact(uri, lambda: _with_sign_in_retries(with_request_retries))


@contextmanager
def _api_errors(uri: str) -> Iterator[None]:
    """Turns the client's errors into `FileNotFoundError`, or into a message for the user."""
    try:
        yield
    except exceptions.NotFound:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), uri) from None
    except (exceptions.Forbidden, exceptions.Unauthorized, exceptions.BadRequest) as error:
        raise InputError(f"{uri}: Cloud Storage refuses: {error.message}") from None
    except GoogleAuthError as error:
        raise InputError(f"{uri}: cannot sign in to Google Cloud: {error}") from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise InputError(f"{uri} is stored with Content-Encoding: gzip, but is no whole gzip file: {error}") from None
    except exceptions.RetryError as error:
        raise Failure(f"{uri}: Cloud Storage has failed for {RETRY_SECONDS} s: {error.cause}") from None


@contextmanager
def _in_a_bucket(uri: str) -> Iterator[None]:
    """Reports "not found" as a missing bucket. For operations to which nothing else can be missing."""
    try:
        yield
    except (exceptions.NotFound, FileNotFoundError) as error:
        if isinstance(error, FileNotFoundError) and error.filename != uri:
            raise
        raise InputError(f"{uri}: there is no bucket named {split(uri)[0]}") from None
