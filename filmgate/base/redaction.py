"""Keeps secrets out of what other libraries log and raise."""

import logging
import re
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from filmgate.base.errors import Failure

HIDDEN = "***"
# A shorter value, such as a count of workers, also stands in every line that has nothing to do with it.
SHORTEST_SECRET = 4

_URL = re.compile(r"(?P<scheme>[\w+.-]+://)?((?P<login>[^?#]*)@)?(?P<place>[^?#]*)([?#](?P<query>.*))?", re.DOTALL)


def without_credentials(url: str) -> str:
    """The URL less its user, password, query and fragment. It need not be a valid one."""
    parts = _parts(url)
    return parts["scheme"] + parts["place"]


def credentials_in(url: str) -> list[str]:
    """The URL's user, its password, its query and each value in that query."""
    parts = _parts(url)
    values = [pair.partition("=")[2] for pair in parts["query"].split("&")]
    pieces = [*parts["login"].split(":", 1), parts["query"], *values]
    return [piece for piece in pieces if piece]


def _parts(url: str) -> dict[str, str]:
    match = _URL.fullmatch(url)
    assert match, "every part is optional"
    parts = match.groupdict("")
    if parts["login"].startswith("/"):  # a local path, in which `@` is a character like any other
        parts["place"] = f"{parts['login']}@{parts['place']}"
        parts["login"] = ""
    return parts


def redacted(text: str, secrets: Collection[str]) -> str:
    """The text with each secret replaced by asterisks."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, HIDDEN)
    return text


@contextmanager
def hiding(secrets: Collection[str]) -> Iterator[None]:
    """Within this block, no log record and no exception that leaves it holds any of the secrets."""
    make_record = logging.getLogRecordFactory()

    def make_redacted_record(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = make_record(*arguments, **options)
        text = logging.Formatter().format(record)  # the message, with any traceback
        safe_text = redacted(text, secrets)
        if safe_text != text:
            record.msg = safe_text
            record.args = None
            record.exc_info = None
            record.exc_text = None
        return record

    if secrets:
        logging.setLogRecordFactory(make_redacted_record)
    try:
        yield
    except Failure as failure:
        raise type(failure)(redacted(str(failure), secrets)) from None
    except Exception as error:
        text = "".join(traceback.format_exception(error))
        if redacted(text, secrets) == text:
            raise
        raise Failure(redacted(f"{type(error).__name__}: {error}", secrets)) from None
    finally:
        logging.setLogRecordFactory(make_record)
