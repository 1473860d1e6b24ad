"""A bucket cannot rename a version into place, so TensorFlow Serving is told which one is whole."""

import pytest
from google.protobuf.text_format import Parse
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from filmgate import storage
from filmgate.base.errors import InputError
from filmgate.registry import Registry
from filmgate.registry.publishing import SERVING_CONFIG, repair, serving_damage
from tests.registry.fakes import candidate, judged
from tests.storage.test_cloud import forbid


@pytest.fixture
def registry(root):
    return Registry(f"{root}/registry")


def push(registry, weights):
    workdir = storage.parent(registry.location)
    judged(workdir, registry.location, candidate(workdir, weights), f"key{weights}")()


def named(registry):
    [model] = Parse(storage.read_bytes(registry.path(SERVING_CONFIG)), ModelServerConfig()).model_config_list.config
    assert (model.name, model.base_path) == ("filmgate", f"{registry.location}/serving")
    [number] = model.model_version_policy.specific.versions
    return number


def test_a_half_written_version_is_never_named(registry, proxy):
    push(registry, 1)
    forbid(proxy, "POST", "serving/2/saved_model.pb")
    with pytest.raises(InputError):
        push(registry, 2)
    proxy.reset()
    assert (registry.published(), named(registry)) == ([1, 2], 1)
    repair(registry)
    assert (serving_damage(registry, registry.champion()), named(registry)) == ([], 2)


@pytest.mark.parametrize("file", ["variables/variables.index", "saved_model.pb"])
def test_a_push_that_fails_leaves_no_half_version_for_a_watcher(registry, proxy, file):
    push(registry, 1)
    proxy.fault_for = lambda method, name: "403" if method == "POST" and name.endswith(f"serving/2/{file}") else None
    with pytest.raises(InputError):
        push(registry, 2)
    assert registry.published() == [1]
    proxy.reset()
    repair(registry)
    assert serving_damage(registry, registry.champion()) == []


def test_the_graph_comes_last_so_that_half_a_version_cannot_be_loaded(registry, proxy):
    """TensorFlow Serving would load a graph whose variables are not there yet, and then fail each request."""
    push(registry, 1)
    written = [name.partition("/serving/1/")[2] for name in proxy.written if "/serving/1/" in name]
    assert "variables/variables.index" in written
    assert written.index("saved_model.pb") == len(written) - 1


def test_a_slow_run_does_not_take_serving_back_to_an_older_version(registry, proxy):
    def push_first(method, name):
        if method == "POST" and name.endswith(SERVING_CONFIG):
            proxy.reset()
            push(registry, 2)

    proxy.fault_for = push_first
    push(registry, 1)
    assert named(registry) == 2


def test_a_disk_needs_none(tmp_path):
    push(registry := Registry(str(tmp_path / "registry")), 1)
    assert (registry.published(), storage.exists(registry.path(SERVING_CONFIG))) == ([1], False)
