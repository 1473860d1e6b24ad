"""The public surface as lines of text, read from the running code."""

import inspect
import json
import re
from enum import EnumType
from typing import get_type_hints

from typer.main import get_command

from filmgate.config.section import alternatives


def commands(app):
    """Each command and flag, with the flag's default and choices."""

    def walk(command, path):
        yield path
        for each in command.params:
            for flag in each.opts:
                yield f"{path} {flag}"
                if not each.required:
                    yield f"{path} {flag} may be left out"
                if each.default not in (None, False):
                    yield f"{path} {flag} defaults to {each.default}"
                yield from (f"{path} {flag} {choice}" for choice in choices(command.callback, each.name))
        for name, child in getattr(command, "commands", {}).items():
            yield from walk(child, f"{path} {name}")

    return walk(get_command(app), "filmgate")


def choices(function, parameter):
    for kind in alternatives(get_type_hints(function).get(parameter)):
        yield from [kind] if isinstance(kind, str) else kind if isinstance(kind, EnumType) else []


def config_keys(reference):
    """Each key in the generated config reference, with its choices."""
    section = ""
    for line in reference.splitlines():
        if heading := re.match(r"## `(.+?)`", line):
            section = f"{heading[1]}."
        elif row := re.match(r"\| `(\w+)` \|", line):
            yield f"config {section}{row[1]}"
            for choice in re.findall(r"`(\w+)`", line.partition("Choices:")[2]):
                yield f"config {section}{row[1]}: {choice}"


def functions(*public):
    for function in public:
        for place, each in enumerate(inspect.signature(function).parameters.values()):
            default = "" if each.default is each.empty else f"={each.default}"
            yield f"function {function.__name__} argument {place}: {each.name}{default}"


def json_keys(name, text):
    def walk(value, path):
        for key, item in value.items() if isinstance(value, dict) else ():
            yield f"{path}.{key}"
            yield from walk(item, f"{path}.{key}")
        for item in value if isinstance(value, list) else ():
            yield from walk(item, f"{path}[]")

    return walk(json.loads(text), f"json {name} ")


def signatures(name, loaded):
    """The tensors that each signature of a loaded SavedModel takes and gives."""
    for key, signature in loaded.signatures.items():
        assign_splits = {"takes": signature.structured_input_signature[1], "gives": signature.structured_outputs}
        for side, tensors in assign_splits.items():
            for tensor, spec in tensors.items():
                yield f"export {name} {key} {side} {tensor}: {spec.dtype.name}, rank {spec.shape.rank}"


def answers(root, cli):
    """The JSON keys of commands on the stored projects. `cli` takes arguments, and returns standard output."""
    records, games, out = root / "records", root / "games", root / "out"
    registry, test = ("--registry", records / "work/registry"), records / "test"
    model = ("--model", records / "work/registry", "--input", test)
    withdrawn = records / "work/registry/serving/2"
    asked = {
        "run": ["run", "--config", records / "strong.yaml", "--workdir", records / "work"],
        "check": ["check", test],
        "check of a bad file": ["check", records / "strong.yaml"],
        "predict": ["predict", *model, "--output", out / "videos.csv"],
        "predict segments": ["predict", *model, "--segments", "--output", out / "segments.csv"],
        "predict events": ["predict", "--model", games / "work/registry", "--input", games / "league", "--output", out],
        "score": ["score", "--predictions", out / "videos.csv", "--truth", test],
        "score segments": ["score", "--format", "segments", "--predictions", out / "segments.csv", "--truth", test],
        "score soccernet": ["score", "--format", "soccernet", "--predictions", out, "--truth", games],
        "registry list": ["registry", "list", *registry],
        "registry rollback": ["registry", "rollback", *registry],
        "registry promote": ["registry", "promote", *registry, "--model", withdrawn, "--reason", "x"],
        "clean": ["clean", "--workdir", records / "work", "--dry-run"],
        "compile": ["compile", "--output", out / "pipeline.yaml"],
    }
    for name, arguments in asked.items():
        yield from json_keys(name, cli(*arguments, "--json"))
