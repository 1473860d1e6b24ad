"""Reads a run's journal, and tells how it ended."""

import html
import os
from contextlib import suppress
from typing import Any

from filmgate.config import WEBHOOK, load_config, split_overrides
from filmgate.registry import Outcome
from filmgate.runtime import Failure, reporting, warn
from filmgate.runtime.journal import Journal
from filmgate.runtime.manifests import Snapshot, Training
from filmgate.runtime.summary import RunSummary
from filmgate.runtime.tracking import Tracked, track

TIMEOUT_SECONDS = 10
# Chat services refuse long messages, and a list of bad records can be long.
MOST_CHARACTERS = 1500


def step(config: str, workdir: str, overrides: str, run: str) -> None:
    with reporting():
        notify(Journal(workdir, run), webhook_of(config, overrides))


def webhook_of(config: str, overrides: str) -> str | None:
    if address := os.environ.get(WEBHOOK, "").strip():
        return address
    with suppress(Failure):  # snapshot has said what is wrong with the config
        return load_config(config, split_overrides(overrides)).webhook
    return None


def notify(journal: Journal, webhook: str | None) -> None:
    """Raises for a failed run, because some KFP servers give a run the state of its exit step."""
    try:
        text, details = _ending(journal)
    except Failure as unreadable:
        text, details = f"Failed. {unreadable}", {"status": "failed", "step": None, "error": str(unreadable)}
    if webhook:
        # Chat services show `text`, in which `<!channel>` or a link would be markup.
        shown = html.escape(f"filmgate: {text}"[:MOST_CHARACTERS], quote=False)
        _post(webhook, {"format": 1, "text": shown, "run": journal.run, **details})
    with suppress(Failure, OSError):
        _track(journal, text, details)
    if details["status"] == "failed":
        raise Failure(text)


def _track(journal: Journal, text: str, details: dict[str, Any]) -> None:
    """A run that found nothing changed has nothing new to tell."""
    snapshot = journal.manifest("snapshot", Snapshot)
    if not (snapshot and snapshot.config.tracking) or snapshot.unchanged:
        return
    outcome = journal.manifest("push", Outcome)
    run = Tracked(
        name=journal.run,
        status=details["status"],
        config=snapshot.config,
        training=journal.manifest("train", Training),
        metrics={f"test/{name}": value for name, value in outcome.verdict.metrics.items()} if outcome else {},
        verdict=outcome.verdict if outcome else None,
        report=details.get("report"),
        reason=text,
    )
    track(snapshot.config.tracking, run)


def _ending(journal: Journal) -> tuple[str, dict[str, Any]]:
    snapshot = journal.manifest("snapshot", Snapshot)
    unfinished = journal.first_unfinished(skipped=() if snapshot and snapshot.has_clips else ["extract"])
    if snapshot and (snapshot.unchanged or unfinished is None):
        summary = RunSummary.of(snapshot)
        champion = f"The champion is version {summary.version}." if summary.version else "There is no champion."
        return f"{summary.headline}. {summary.reason} {champion}", summary.model_dump(exclude={"format", "headline"})
    failure = journal.failure(unfinished or "snapshot")
    error = failure.message if failure else "The step left no reason: it may have been killed. See its log."
    return f"Failed in {unfinished}. {error}", {"status": "failed", "step": unfinished, "error": error}


def _post(address: str, message: dict[str, Any]) -> None:
    """A webhook that is down fails no run. Its address is a secret, so no message repeats it."""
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
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        try:
            status = session.post(address, json=message, timeout=TIMEOUT_SECONDS, allow_redirects=False).status_code
        except (requests.RequestException, ValueError) as error:
            warn(f"the webhook was not reached: {type(error).__name__}")
            return
    if status >= 300:
        warn(f"the webhook answered with status {status}")
