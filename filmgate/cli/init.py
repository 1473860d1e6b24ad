"""`filmgate init`."""

import json
import os
import re
import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.cli.check import checked, summary
from filmgate.cli.common import DEFAULT_WORKDIR, AsJson, answer, failures
from filmgate.config.extract import DEFAULT_ENCODER, DEFAULT_SOUND_ENCODER, FAST_ENCODER
from filmgate.config.schema import Config
from filmgate.data.tables import TABLE_NAME

if TYPE_CHECKING:
    from filmgate.components.preprocess.check import CheckResult

_ROLES = {"train": "train(ing)?", "validate": "val(id(ate|ation)?)?", "test": "test(ing)?|eval"}
_CLASS_LIST = re.compile(r"(vocab\w*|class_?(es|ind|names|labels\w*|map)|label_?(map|names))\.(csv|tsv|txt|json)", re.I)


def init(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A folder of clips or records, a table, or a pattern.")],
    output: Annotated[str, typer.Option(metavar="FILE", help="The config to write.")] = "config.yaml",
    as_json: AsJson = False,
) -> None:
    """Look at some data, and write a commented config for it."""
    with failures(as_json):
        data, output = storage.resolve_pattern(data), storage.resolve(output)
        if storage.exists(output):
            raise InputError(f"{output} is there already. Give another --output.")
        paths = _paths(data)
        config = Config.model_validate({"data": paths})
        found = checked(
            config, [pattern for each in config.data.patterns.values() for pattern in each], DEFAULT_WORKDIR
        )
        if found.refusal:
            raise InputError(found.refusal)
        storage.write_bytes(output, _config_text(paths, found, storage.parent(output)).encode())
    next_step = shlex.join(["filmgate", "run", "--config", output])
    answer(as_json, {"output": output, **vars(found)}, f"{summary(found)}\nWrote {output}. Next: {next_step}")


def _paths(data: str) -> dict[str, str]:
    """Folders or tables that are named after the splits take those roles, and a class list is looked for nearby."""
    is_folder = storage.exists(data) and not storage.stat(data)
    names = storage.names(data) if is_folder else []
    found = {}
    for role, pattern in _ROLES.items():
        if matches := [name for name in names if re.fullmatch(rf"({pattern})(\.([ct]sv|parquet))?", name, re.I)]:
            found[role] = storage.join(data, matches[-1])
    folders = [data] * is_folder + [storage.parent(data)]
    lists = [storage.join(x, name) for x in folders for name in storage.names(x) if _CLASS_LIST.fullmatch(name)]
    if "train" not in found:
        tables = [x for name in names if TABLE_NAME.search(name) and (x := storage.join(data, name)) not in lists]
        found = {"train": tables[0] if len(tables) == 1 and lists and storage.parent(lists[0]) == data else data}
    return found | ({"vocabulary": lists[0]} if lists else {})


def _config_text(paths: dict[str, str], found: "CheckResult", folder: str) -> str:
    lines = [f"# {line.strip()}" for line in summary(found).splitlines()[:-1]] + ["", "data:"]
    for key, path in paths.items():
        near = storage.is_local(path) and storage.is_local(folder) and os.path.commonpath([path, folder]) != "/"
        lines.append(f"  {key}: {json.dumps(os.path.relpath(path, folder) if near else path, ensure_ascii=False)}")
    if "test" not in paths:
        lines.append("  # test: PATTERN      # without it, some of the training videos are held out")
    if "vocabulary" not in paths and found.highest_label is not None and not found.named:
        lines.append("  # vocabulary: FILE   # names the classes, which the data only numbers")
    lines.append("  # group_key: COLUMN   # keeps the clips of one source on one side, so that the scores are honest")
    if not found.labels:
        lines.append(
            "  # records: {label_key: COLUMN}   # no labels were found: name their column, or declare `outputs`"
        )
    if found.layout and found.layout.kind == "frame" and not found.layout.features:
        lines += ["", "extract:", f"  encoder: {DEFAULT_ENCODER}   # {FAST_ENCODER} is far faster, and less accurate"]
        lines.append(f"  # audio: {DEFAULT_SOUND_ENCODER}")
    lines += ["", "# registry: models      # where pushed models are kept; by default, in the work folder"]
    return "\n".join([*lines, "# gate: {min: {gap: 0.5}}   # floors that a model must reach", ""])
