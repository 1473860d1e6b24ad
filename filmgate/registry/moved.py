"""Where a stored document's folders are now, after its project was moved or copied.

Outcomes, journals and reports record absolute locations. A work folder and a registry that keep their places relative
to each other are found again from either one.
"""

import html
import posixpath
import re
import shlex

from filmgate import storage
from filmgate.registry.verdict import Verdict

REGISTRY_PLACEHOLDER = "REGISTRY"
# How many folders above a registry to look for a work folder that was not recorded beside it.
SEARCHED_LEVELS = 3

_SHELL_WORD = r"""(?:'[^']*'|"'"|[^\s'"`])+"""
_REGISTRY_OPTION = re.compile(rf"(`filmgate registry \w+ --registry ){_SHELL_WORD}")
_REGISTRY_OPTION_IN_HTML = re.compile(r"(`filmgate registry \w+ --registry )[^`]*?(?= --model | --to |`)")
_BEAM_OPTIONS_IN_YAML = re.compile(r"^  beam:\n(?:  - .*\n|    .*\n|\n)+", re.MULTILINE)


def workdir_now(candidate: str, old_registry: str | None, registry: str) -> str:
    """The work folder in which a candidate was made.

    `candidate` and `old_registry` are as an outcome has them, and `registry` is where that outcome was read.
    """
    old_workdir = storage.parent(storage.parent(candidate))
    if old_registry is None:
        return _search_for_workdir(old_workdir, posixpath.basename(candidate), registry)
    workdir = _moved_along(old_workdir, old_registry, registry)
    if workdir != old_workdir and _is_workdir(workdir):
        return workdir
    return old_workdir


def registry_now(old_registry: str, old_workdir: str, workdir: str) -> str:
    """The registry of a run whose journal was written in `old_workdir` and is read in `workdir`."""
    registry = _moved_along(old_registry, old_workdir, workdir)
    if registry == old_registry or registry.startswith(f"{workdir}/") or storage.exists(registry):
        return registry
    return old_registry


def _moved_along(location: str, old_anchor: str, new_anchor: str) -> str:
    """Where a location would be, had it moved with the anchor."""
    if old_anchor == new_anchor or _root(location) != _root(old_anchor):
        return location
    relative = posixpath.relpath(location, old_anchor)
    moved = storage.resolve(relative, new_anchor)
    return moved if _root(moved) == _root(new_anchor) else location


def _root(location: str) -> str:
    """The location's bucket, or nothing on a disk."""
    return "" if storage.is_local(location) else "/".join(location.split("/")[:3])


def _search_for_workdir(old_workdir: str, model: str, registry: str) -> str:
    """Outcomes of formats 1 and 2 do not say where the registry was, so the work folder is looked for around it."""
    if old_workdir == storage.parent(registry):
        return old_workdir
    nearby = _places_near(registry, old_workdir)
    for workdir in nearby:
        if storage.exists(storage.join(workdir, "models", model)):
            return workdir
    # A copy of a bucket's registry should not send anyone to that bucket unasked.
    is_reachable = _root(old_workdir) in ("", _root(registry))
    if is_reachable and storage.exists(storage.join(old_workdir, "models", model)):
        return old_workdir
    return next(filter(_is_workdir, nearby), old_workdir)


def _places_near(registry: str, old_workdir: str) -> list[str]:
    """The folder around the registry, then those nearby that end as the old work folder did."""
    names = old_workdir.removeprefix(_root(old_workdir)).strip("/").split("/")
    endings = [names[-count:] for count in range(1, SEARCHED_LEVELS)]
    folder = storage.parent(registry)
    places = [folder]
    for _ in range(SEARCHED_LEVELS):
        places += [storage.join(folder, *ending) for ending in endings]
        if folder in ("/", _root(registry)):
            break
        folder = storage.parent(folder)
    return places


def _is_workdir(folder: str) -> bool:
    return not {"runs", "training"}.isdisjoint(storage.names(folder))


def with_commands_for(verdict: Verdict, registry: str) -> Verdict:
    """The verdict, with each command that it suggests naming this registry."""

    def rewritten(text: str) -> str:
        return _REGISTRY_OPTION.sub(lambda match: match[1] + shlex.quote(registry), text)

    checks = [check.model_copy(update={"detail": rewritten(check.detail)}) for check in verdict.checks]
    return verdict.model_copy(update={"reason": rewritten(verdict.reason), "checks": checks})


def with_project_moved(text: str, old_workdir: str, workdir: str) -> str:
    """The text, with its paths under the folder around the work folder moved as that was."""
    if old_workdir == workdir:
        return text
    text = _with_folder_replaced(text, old_workdir, "\0")
    text = _with_folder_replaced(text, storage.parent(old_workdir), f"{storage.parent(workdir)}/")
    return text.replace("\0", f"{workdir}/")


def portable_page(page: str, project: str) -> str:
    """A report that stays true wherever it is copied: its paths start at the project's folder."""
    page = _REGISTRY_OPTION_IN_HTML.sub(rf"\g<1>{REGISTRY_PLACEHOLDER}", page)
    escaped = html.escape(project, quote=False).replace('"', "&#34;").replace("'", "&#39;")
    # A pattern has its folder's own `*`, `?` and `[` in brackets.
    as_pattern = re.sub(r"([*?[])", r"[\1]", escaped)
    for folder in (as_pattern, escaped):
        page = _with_folder_replaced(page, folder, "")
    return page


def _with_folder_replaced(text: str, folder: str, replacement: str) -> str:
    if folder in ("/", "gs:"):
        return text
    return re.sub(rf"(?<![\w/.+<-]){re.escape(folder)}/", lambda match: replacement, text)


def upgrade_reports(registry: str) -> None:
    """Rewrites the reports of earlier releases, once. They named their folders, and showed the Beam options."""
    from filmgate.registry.documents import Outcome  # it imports this module

    marker = storage.join(registry, "reports", "upgraded")
    if storage.stat(marker):
        return
    for name in storage.names(storage.join(registry, "outcomes")):
        try:
            stored = Outcome.model_validate_json(storage.read_bytes(storage.join(registry, "outcomes", name)))
        except ValueError:  # a damaged outcome must not fail a run that has ended well
            continue
        report = storage.join(registry, "reports", f"{stored.key}.html")
        if stored.registry is None and storage.exists(report):
            old_workdir = storage.parent(storage.parent(stored.candidate))
            page = _BEAM_OPTIONS_IN_YAML.sub("", storage.read_bytes(report).decode())
            storage.write_bytes(report, portable_page(page, storage.parent(old_workdir)).encode())
    storage.write_bytes(marker, b"")
