"""Reads a run's journal, and tells how it ended."""

import html
import logging
import os
from contextlib import suppress
from typing import Any

from filmgate.base.console import warn
from filmgate.base.errors import Failure
from filmgate.config import WEBHOOK
from filmgate.registry import Outcome, migrations
from filmgate.runs.journal import Journal
from filmgate.runs.manifests import Snapshot, Training
from filmgate.runs.private_settings import PrivateSettings
from filmgate.runs.step import reporting
from filmgate.runs.summary import RunSummary
from filmgate.runs.tracking import Tracked, track

TIMEOUT_SECONDS = 10
# Chat services refuse long messages, and a list of bad records can be long.
MOST_CHARACTERS = 1500


def step(config: str, workdir: str, overrides: str, run: str) -> None:
    """Tells the webhook and MLflow how the run ended. It takes the run's parameters."""
    with reporting():
        try:
            private = PrivateSettings.of_step(config, overrides)
        except Failure:  # snapshot has said what is wrong with the config
            private = PrivateSettings()
        webhook = os.environ.get(WEBHOOK, "").strip() or private.webhook
        notify(Journal(workdir, run), webhook, private.tracking_uri)


def notify(journal: Journal, webhook: str | None, tracking_uri: str | None = None) -> None:
    """Posts how a run ended to the webhook, if there is one, and sends the run to MLflow, if the config asks.

    Raises a `Failure` for a failed run, because some KFP servers give a run the state of its exit step.
    """
    try:
        text, details = _ending(journal)
    except Failure as unreadable:
        text = f"Failed. {unreadable}"
        details = {"status": "failed", "step": None, "error": str(unreadable)}
    if webhook:
        # Chat services show `text`, in which `<!channel>` or a link would be markup.
        shown = html.escape(f"filmgate: {text}"[:MOST_CHARACTERS], quote=False)
        _post(webhook, {"format": 1, "text": shown, "run": journal.run, **details})
    with suppress(Failure, OSError):
        _track(journal, text, details, tracking_uri)
    if details["status"] == "failed":
        raise Failure(text)
    with suppress(Failure, OSError):  # the run has ended well, and the next one tries again
        migrations.upgrade_reports(details["registry"])


def _track(journal: Journal, text: str, details: dict[str, Any], uri: str | None) -> None:
    """Sends the run to MLflow, unless it found nothing changed and so has nothing new to tell."""
    snapshot = journal.manifest("snapshot", Snapshot)
    if snapshot is None or snapshot.unchanged or not snapshot.config.tracking:
        return
    outcome = journal.manifest("push", Outcome)
    metrics = outcome.verdict.metrics if outcome else {}
    run = Tracked(
        name=journal.run,
        status=details["status"],
        config=snapshot.config,
        training=journal.manifest("train", Training),
        metrics={f"test/{name}": value for name, value in metrics.items()},
        verdict=outcome.verdict if outcome else None,
        report=details.get("report"),
        reason=text,
    )
    # The snapshot has the URI without its credentials.
    settings = snapshot.config.tracking
    track(settings.model_copy(update={"uri": uri or settings.uri}), run)


def _ending(journal: Journal) -> tuple[str, dict[str, Any]]:
    """How the run ended: as text for people, and as the other fields of the webhook's message."""
    snapshot = journal.manifest("snapshot", Snapshot)
    unfinished = journal.first_unfinished(snapshot)
    if snapshot and (snapshot.unchanged or unfinished is None):
        summary = RunSummary.of(snapshot)
        champion = f"The champion is version {summary.version}." if summary.version else "There is no champion."
        text = f"{summary.headline}. {summary.reason} {champion}"
        return text, summary.model_dump(exclude={"format", "headline"})
    failure = journal.failure(unfinished or "snapshot")
    error = failure.message if failure else "The step left no reason: it may have been killed. See its log."
    return f"Failed in {unfinished}. {error}", {"status": "failed", "step": unfinished, "error": error}


def _post(address: str, message: dict[str, Any]) -> None:
    """Posts JSON to the webhook. One that is down fails no run. Its address is a secret, so no message repeats it."""
    import requests
    from requests.adapters import HTTPAdapter, Retry

    retry = Retry(
        total=3,
        backoff_factor=0.5,
        allowed_methods=None,
        status_forcelist=(429, 500, 502, 503, 504),
        respect_retry_after_header=False,
        raise_on_status=False,
    )
    # urllib3 logs the address with each retry, and with a malformed answer.
    library_log = logging.getLogger("urllib3")
    level = library_log.level
    library_log.setLevel(logging.CRITICAL)
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        try:
            answer = session.post(address, json=message, timeout=TIMEOUT_SECONDS, allow_redirects=False)
        except (requests.RequestException, ValueError) as error:
            warn(f"the webhook was not reached: {type(error).__name__}")
            return
        finally:
            library_log.setLevel(level)
    if answer.status_code >= 300:
        warn(f"the webhook answered with status {answer.status_code}")
