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

_SPLIT_NAMES = {"train": "train(ing)?", "validate": "val(id(ate|ation)?)?", "test": "test(ing)?|eval"}
_CLASS_LIST = re.compile(r"(vocab\w*|class_?(es|ind|names|labels\w*|map)|label_?(map|names))\.(csv|tsv|txt|json)", re.I)


def init(
    data: Annotated[str, typer.Argument(metavar="DATA", help="A folder of clips or records, a table, or a pattern.")],
    output: Annotated[str, typer.Option(metavar="FILE", help="The config to write.")] = "config.yaml",
    as_json: AsJson = False,
) -> None:
    """Look at some data, and write a commented config for it."""
    with failures(as_json):
        data = storage.resolve_pattern(data)
        output = storage.resolve(output)
        if storage.exists(output):
            raise InputError(f"{output} is there already. Give another --output.")
        paths = _paths(data)
        config = Config.model_validate({"data": paths})
        patterns = [pattern for of_split in config.data.patterns.values() for pattern in of_split]
        result = checked(config, patterns, DEFAULT_WORKDIR)
        if result.refusal:
            raise InputError(result.refusal)
        storage.write_bytes(output, _config_text(paths, result, storage.parent(output)).encode())
    next_step = shlex.join(["filmgate", "run", "--config", output])
    answer(as_json, {"output": output, **vars(result)}, f"{summary(result)}\nWrote {output}. Next: {next_step}")


def _paths(data: str) -> dict[str, str]:
    """The config's `data` section. What is named after a split takes that role, and a class list is sought nearby."""
    is_folder = storage.exists(data) and not storage.stat(data)
    names = storage.names(data) if is_folder else []
    nearby_folders = [data, storage.parent(data)] if is_folder else [storage.parent(data)]
    class_lists = []
    for folder in nearby_folders:
        class_lists += [storage.join(folder, name) for name in storage.names(folder) if _CLASS_LIST.fullmatch(name)]

    paths = {}
    for split, pattern in _SPLIT_NAMES.items():
        matches = [name for name in names if re.fullmatch(rf"({pattern})(\.([ct]sv|parquet))?", name, re.I)]
        if matches:
            paths[split] = storage.join(data, matches[-1])
    if "train" not in paths:
        paths = {"train": _table_beside_class_list(data, names, class_lists) or data}
    if class_lists:
        paths["vocabulary"] = class_lists[0]
    return paths


def _table_beside_class_list(folder: str, names: list[str], class_lists: list[str]) -> str | None:
    """The one table among a folder's `names` that is no class list, if the folder also holds a class list."""
    if not class_lists or storage.parent(class_lists[0]) != folder:
        return None
    tables = [storage.join(folder, name) for name in names if TABLE_NAME.search(name)]
    others = [table for table in tables if table not in class_lists]
    return others[0] if len(others) == 1 else None


def _config_text(paths: dict[str, str], result: "CheckResult", folder: str) -> str:
    """A config for `folder`. It opens with what the check found, and suggests further settings in comments."""
    lines = [f"# {line.strip()}" for line in summary(result).splitlines()[:-1]]
    lines += ["", "data:"]
    for key, path in paths.items():
        lines.append(f"  {key}: {json.dumps(_relative_if_near(path, folder), ensure_ascii=False)}")
    if "test" not in paths:
        lines.append("  # test: PATTERN      # without it, some of the training videos are held out")
    if "vocabulary" not in paths and result.highest_label is not None and not result.named:
        lines.append("  # vocabulary: FILE   # names the classes, which the data only numbers")
    if not result.groups:
        lines.append(
            "  # group_key: COLUMN   # keeps the clips of one source on one side, so that the scores are honest"
        )
    if not result.labels:
        lines.append(
            "  # records: {label_key: COLUMN}   # no labels were found: name their column, or declare `outputs`"
        )
    is_video_files = result.layout and result.layout.kind == "frame" and not result.layout.features
    if is_video_files:
        lines += ["", "extract:", f"  encoder: {DEFAULT_ENCODER}   # {FAST_ENCODER} is far faster, and less accurate"]
        lines.append(f"  # audio: {DEFAULT_SOUND_ENCODER}")
    lines += ["", "# registry: models      # where pushed models are kept; by default, in the work folder"]
    lines.append("# gate: {min: {gap: 0.5}}   # floors that a model must reach")
    return "\n".join(lines) + "\n"


def _relative_if_near(path: str, folder: str) -> str:
    """The path from `folder`, if both are on a disk and share more than its root."""
    if storage.is_local(path) and storage.is_local(folder) and os.path.commonpath([path, folder]) != "/":
        return os.path.relpath(path, folder)
    return path
