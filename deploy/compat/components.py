"""The import names that a pipeline.yaml of the first release uses. The image has this file, and the wheel does not.

Each of that pipeline's steps imports from `components` first, and so installs the aliases.
"""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

__path__: list[str] = []

MOVED = {f"filmgate.{name}": f"filmgate.runtime.{name}" for name in ("journal", "manifests", "step")}
MOVED["filmgate.components.preprocess.container"] = "filmgate.components.preprocess.stage"


class Aliases(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED or name.startswith("components.") else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED.get(module.__name__, f"filmgate.{module.__name__}"))


sys.meta_path.insert(0, Aliases())
