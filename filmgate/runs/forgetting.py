"""What `filmgate forget` will do, and the doing of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from filmgate import storage
from filmgate.data.catalogue import Entry
from filmgate.registry import Registry
from filmgate.registry.forgetting import erase_models, models_that_saw
from filmgate.registry.forgotten import forgotten_hashes, record_forgotten
from filmgate.registry.ledger import Ledger
from filmgate.runs.erasing import Targets, find_targets, work_to_remove
from filmgate.runs.mentions import Mentions, files_that_mention


@dataclass(frozen=True)
class Forgetting:
    """A plan to erase some videos. Making one changes nothing."""

    registry: Registry
    targets: Targets
    removed: list[str]
    """The files and folders of the work folder that go."""
    rewritten: list[str]
    """The files that stay, without the videos."""
    models: list[str]
    """The fingerprints of the registry's models that go now."""
    champion: int | None
    """The champion's version, if it saw the videos. It goes once it has been replaced."""

    @classmethod
    def of(cls, names: Sequence[str], listed: Iterable[Entry], workdir: str, registry: Registry) -> Self:
        """The plan for the videos with some ids or paths. `listed` are the project's videos today."""
        ledger = Ledger.in_folder(registry.location)
        targets = find_targets(names, listed, workdir, ledger, forgotten_hashes(registry.location))
        models = models_that_saw(registry, targets.hashes)
        champion = registry.champion()
        if champion and champion.model not in models:
            champion = None
        return cls(
            registry,
            targets,
            removed=work_to_remove(workdir, targets),
            rewritten=files_that_mention(workdir, registry.location, Mentions(targets.ids)),
            models=[model for model in models if not (champion and model == champion.model)],
            champion=champion.number if champion else None,
        )

    def carry_out(self) -> None:
        """Erases the videos. If it is cut off, the same command finishes it."""
        # First, so that no run brings back what goes.
        record_forgotten(self.registry.location, self.targets.hashes)
        ledger = Ledger.in_folder(self.registry.location)
        if self.targets.meets(ledger.sketched):
            ledger.without_sketches_of(np.array(list(self.targets.hashes), np.uint64)).save(self.registry.location)
        mentions = Mentions(self.targets.ids)
        for uri in self.rewritten:
            storage.write_bytes(uri, mentions.taken_out_of(uri, storage.read_bytes(uri)))
        erase_models(self.registry, self.targets.hashes)
        for uri in self.removed:
            storage.remove(uri)
