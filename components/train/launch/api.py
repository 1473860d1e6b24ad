"""Calls to the Kubernetes API server, which are tried again after a passing fault."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kubernetes import client
from tenacity import Retrying, retry_if_exception, stop_before_delay, wait_exponential
from urllib3.exceptions import HTTPError

from filmgate.base.errors import Failure, InputError
from filmgate.components.train.launch.indexed_job import Manifest

REQUEST_SECONDS = 60
RETRY_SECONDS = 240
"""Training outlasts a restart of the API server."""
PASSING_STATUSES = (429, 500, 502, 503, 504)


class Conflict(Failure):
    """The object to create is there already."""


def request(operation: Callable[..., Any], **arguments: Any) -> Manifest:
    """Calls a method of Kubernetes' client, and returns the answer's JSON. The call must be safe to repeat."""

    def attempt() -> Manifest:
        answer = operation(_preload_content=False, _request_timeout=REQUEST_SECONDS, **arguments)
        return json.loads(answer.data)

    retrying = Retrying(
        retry=retry_if_exception(_is_passing),
        wait=wait_exponential(multiplier=0.1, max=10),
        stop=stop_before_delay(RETRY_SECONDS),
        reraise=True,
    )
    try:
        return retrying(attempt)
    except client.ApiException as error:
        raise _as_failure(error) from None
    except HTTPError as error:
        raise Failure(f"Kubernetes cannot be reached: {error}") from None


def _is_passing(error: BaseException) -> bool:
    if isinstance(error, client.ApiException):
        return error.status in PASSING_STATUSES
    return isinstance(error, HTTPError)


def _as_failure(error: client.ApiException) -> Failure:
    message = error.body.decode(errors="replace") if isinstance(error.body, bytes) else error.body
    with suppress(ValueError, KeyError, TypeError):
        message = json.loads(message)["message"]
    if error.status == 403 and " cannot " in message:  # a quota answers 403 too
        return InputError(f"Kubernetes refuses: {message}. Training on several pods needs deploy/rbac.yaml.")
    kind = {409: Conflict, 422: InputError}.get(error.status, Failure)
    return kind(f"Kubernetes answers {error.status}: {message}")
