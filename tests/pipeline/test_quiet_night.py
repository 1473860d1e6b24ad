"""What a night with no new data asks of Cloud Storage. `SHARDS=4000 pytest -s` counts it for a large set."""

import os
from pathlib import Path

import pytest
from gcp_storage_emulator.storage import Storage

from filmgate import storage
from filmgate.components.notify import stage as notify
from filmgate.components.preprocess.stage import _pack_new_shards
from filmgate.components.snapshot import stage as snapshot
from filmgate.config import load_config
from tests.kit import VIDEOS

pytestmark = pytest.mark.slow

SHARDS = int(os.environ.get("SHARDS", 12))


def test_requests_do_not_grow_with_the_shards(project, root, proxy, monkeypatch):
    # The first night is run on a disk, which is far quicker than the emulator, and then moved.
    VIDEOS.write(project.folder / "train", "train", SHARDS, max(1, 600 // SHARDS))
    assert project.set(model={"hidden": 32}, train={"learning_rate": 0.02}).run().status == "pushed"
    with monkeypatch.context() as direct:
        # The emulator would write its whole index again for each object.
        direct.setattr(Storage, "_write_config_to_file", lambda _: None)
        direct.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{proxy.upstream}")
        storage.objects._client.cache_clear()
        for path in filter(Path.is_file, project.folder.rglob("*")):
            if path.name != "sources.json":
                storage.write_bytes(f"{root}/{path.relative_to(project.folder)}", path.read_bytes())
    storage.objects._client.cache_clear()
    config, workdir, proxy.page_size = f"{root}/config.yaml", f"{root}/work", 1000

    def night(run):
        proxy.bodies.clear()
        assert snapshot.step(config, workdir, "", run, str(project.folder / "artifact")) == "unchanged"
        notify.step(config, workdir, "", run)
        return len(proxy.bodies)

    night("moved")
    quiet = night("quiet")

    retuned = snapshot.take_snapshot(load_config(config, ["train.seed=1"]), workdir)
    asked = []
    proxy.fault_for = lambda method, name: asked.append(name)
    _pack_new_shards(retuned)
    print(f"\n{SHARDS} shards: {quiet} requests on a quiet night, {len(asked)} to check every part")
    assert quiet < 55
    assert set(asked) == {""}, "only listings, which name no object"

    damaged = retuned.folder("parts", retuned.part_names[0], "frames.arrow")
    whole = storage.read_bytes(damaged)
    storage.write_bytes(damaged, whole[::-1])
    _pack_new_shards(retuned)
    assert storage.read_bytes(damaged) == whole, "the listing still finds damage"
