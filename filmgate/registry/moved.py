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

_SHELL_WORD = r"""(?:'[^']*'|"'"|[^\s'"`])+"""
_REGISTRY_OPTION = re.compile(rf"(`filmgate registry \w+ --registry ){_SHELL_WORD}")
_REGISTRY_OPTION_IN_HTML = re.compile(r"(`filmgate registry \w+ --registry )[^`]*?(?= --model | --to |`)")


def workdir_now(old_workdir: str, old_registry: str, registry: str) -> str:
    """The work folder of a run whose outcome was written in `old_registry` and is read in `registry`."""
    workdir = _moved_along(old_workdir, old_registry, registry)
    if workdir != old_workdir and is_workdir(workdir):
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
    if old_anchor == new_anchor or root_of(location) != root_of(old_anchor):
        return location
    relative = posixpath.relpath(location, old_anchor)
    moved = storage.resolve(relative, new_anchor)
    return moved if root_of(moved) == root_of(new_anchor) else location


def root_of(location: str) -> str:
    """The location's `gs://BUCKET`, or the empty string for a path on a disk."""
    return "" if storage.is_local(location) else "/".join(location.split("/")[:3])


def is_workdir(folder: str) -> bool:
    """Whether a run or a training has used the folder."""
    return not {"runs", "training"}.isdisjoint(storage.names(folder))


def with_commands_for(verdict: Verdict, registry: str) -> Verdict:
    """The verdict, with each command that it suggests naming this registry."""

    def rewritten(text: str) -> str:
        return _REGISTRY_OPTION.sub(lambda match: match[1] + shlex.quote(registry), text)

    checks = [check.model_copy(update={"detail": rewritten(check.detail)}) for check in verdict.checks]
    return verdict.model_copy(update={"reason": rewritten(verdict.reason), "checks": checks})


def with_project_moved(text: str, old_workdir: str, workdir: str) -> str:
    """The text, with its paths changed as the work folder, and the project's folder around it, have moved."""
    if old_workdir == workdir:
        return text
    # A placeholder keeps the second replacement from changing the results of the first.
    text = _with_folder_replaced(text, old_workdir, "\0")
    text = _with_folder_replaced(text, storage.parent(old_workdir), f"{storage.parent(workdir)}/")
    return text.replace("\0", f"{workdir}/")


def portable_page(page: str, project: str) -> str:
    """A report's HTML with its paths made relative to the `project` folder, so that it stays true when copied."""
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
