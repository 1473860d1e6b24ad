"""Cloud Storage does what a disk does, however the network behaves."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.auth.credentials import Credentials
from google.auth.exceptions import DefaultCredentialsError, RefreshError, TransportError
from google.cloud.storage import Client

from filmgate import storage
from filmgate.base.errors import Failure, InputError
from filmgate.storage import cloud, objects

MODEL = ("manifest.json", "export/saved_model.pb", "export/variables/data", "export/variables/index", "seen.npy")


@pytest.fixture(params=["disk", "cloud"])
def anywhere(request, root, tmp_path):
    return root if request.param == "cloud" else str(tmp_path)


def publish(folder, text):
    with storage.staged(folder) as draft:
        for name in MODEL:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_text(text)


def contents(folder):
    with storage.fetched(folder) as path:
        return {str(file.relative_to(path)): file.read_text() for file in path.rglob("*") if file.is_file()}


def forbid(proxy, method, ending):
    """Stops an operation at one request, and all its later writes too, as a kill would."""
    stopped = threading.Event()

    def fault_for(asked, name):
        if asked == method and name.endswith(ending):
            stopped.set()
        return "403" if stopped.is_set() and asked != "GET" else None

    proxy.fault_for = fault_for


def test_patterns_and_listings(anywhere):
    shards = [f"día {number}.tfrecord" for number in range(7)]
    for name in (*shards, "notes.txt", ".hidden.tfrecord", "deep/er/b.tfrecord", "deep/a.tfrecord", "[x]/c"):
        storage.write_bytes(f"{anywhere}/data/{name}", b"123")

    def match(pattern):
        return sorted(file.uri.removeprefix(f"{anywhere}/data/") for file in storage.match(f"{anywhere}/{pattern}"))

    assert match("data/*.tfrecord") == shards
    assert match("data") == [*shards, "notes.txt"]
    assert match("data/d?a [12].*") == shards[1:3]
    assert match("data/*/*.tfrecord") == ["deep/a.tfrecord"]
    assert match("data/**/[ab].tfrecord") == ["deep/a.tfrecord", "deep/er/b.tfrecord"]
    assert match("data/[x]") == match("data/[[]x]/*") == ["[x]/c"]
    assert match("dat") == match("data/*.csv") == []
    assert storage.names(f"{anywhere}/data") == ["[x]", "deep", *shards, "notes.txt"]
    assert len(storage.walk(f"{anywhere}/data")) == 12
    assert [storage.exists(f"{anywhere}/{name}") for name in ("data", "dat", "data/notes.txt")] == [True, False, True]


def test_files(anywhere):
    uri = f"{anywhere}/a #?%.bin"
    assert [storage.create(uri, b"0123456789"), storage.create(uri, b"other")] == [True, False]
    assert storage.read_bytes(uri, range(2, 5)) == b"234"
    with storage.open_file(uri) as stream:
        assert (stream.read(4), stream.seek(1), stream.read(), stream.read(1)) == (b"0123", 1, b"123456789", b"")
    before = storage.stat(uri)
    storage.write_bytes(uri, b"")
    assert storage.stat(uri) != before
    with storage.fetched(uri) as path, storage.open_file(uri) as stream:
        assert path.read_bytes() == stream.read() == b""
    storage.remove(uri)
    assert storage.stat(uri) is None
    with pytest.raises(FileNotFoundError):
        storage.read_bytes(uri)


def test_a_folder_is_published_once_and_removed_whole(anywhere):
    for text in ("first", "second"):
        publish(f"{anywhere}/model", text)
    assert contents(f"{anywhere}/model") == dict.fromkeys(MODEL, "first")
    storage.remove(f"{anywhere}/model")
    assert storage.walk(anywhere) == []


def test_the_files_that_readers_look_for_come_last(root, proxy):
    publish(f"{root}/model", "x")
    assert [name.rpartition("/")[2] for name in proxy.written[-2:]] == ["saved_model.pb", "manifest.json"]


@pytest.mark.parametrize("draft_is_kept", [True, False])
def test_half_a_folder_does_not_exist_and_is_never_mixed(root, proxy, draft_is_kept):
    forbid(proxy, "POST", "/model/export/saved_model.pb")
    with pytest.raises(InputError):
        publish(f"{root}/model", "first")
    proxy.reset()
    assert storage.exists(f"{root}/model/seen.npy")
    assert not storage.exists(f"{root}/model")
    for file in [] if draft_is_kept else storage.walk(root):
        if ".draft-" in file.uri:
            storage.remove(file.uri)
    publish(f"{root}/model", "second")
    assert contents(f"{root}/model") == dict.fromkeys(MODEL, "first" if draft_is_kept else "second")


def test_a_half_removed_folder_does_not_exist(root, proxy):
    publish(f"{root}/model", "first")
    forbid(proxy, "DELETE", "seen.npy")
    with pytest.raises(InputError):
        storage.remove(f"{root}/model")
    proxy.reset()
    assert not storage.exists(f"{root}/model")
    assert not storage.exists(f"{root}/model/manifest.json")
    publish(f"{root}/model", "second")
    assert contents(f"{root}/model") == dict.fromkeys(MODEL, "second")


def test_rival_writers_of_a_folder_never_mix_their_files(root):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(publish, [f"{root}/model"] * 3, "abc"))
    assert contents(f"{root}/model") in [dict.fromkeys(MODEL, text) for text in "abc"]
    assert len(storage.walk(root)) == len(MODEL)


def test_a_create_whose_answer_is_lost_still_knows_that_it_won(root, proxy):
    faults = iter(["cut after"])
    proxy.fault_for = lambda method, name: next(faults, None)
    assert storage.create(f"{root}/1.json", b"mine")
    assert len(proxy.refused) == 1
    assert not storage.create(f"{root}/1.json", b"mine")


@pytest.mark.parametrize("fault", ["429", "503", "cut before", "cut after", "flipped byte"])
def test_every_transfer_outlasts_a_fault(root, proxy, tmp_path, fault):
    data, asked = os.urandom(50_000), []
    (tmp_path / "file").write_bytes(data)

    def first_fails(method, name):
        asked.append(name)
        return fault if len(asked) == 1 else None

    proxy.fault_for = first_fails
    storage.copy(str(tmp_path / "file"), f"{root}/file")
    asked.clear()
    assert storage.read_bytes(f"{root}/file") == data
    found = objects.find(f"{root}/file")
    asked.clear()
    objects.download(found, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == data
    assert proxy.faults[fault] >= 2


def test_a_large_file_goes_up_and_comes_down_in_pieces(root, proxy, tmp_path):
    data = os.urandom(1 << 20) * 33
    (tmp_path / "file").write_bytes(data)
    storage.copy(str(tmp_path / "file"), f"{root}/file")
    assert max(proxy.bodies) == objects.UPLOAD_BYTES < len(data) / 4
    with storage.fetched(f"{root}/file") as path:
        assert path.read_bytes() == data


def test_a_file_replaced_while_it_is_read_is_never_a_mix(root, monkeypatch):
    monkeypatch.setattr(cloud, "READ_BYTES", 4)
    storage.write_bytes(f"{root}/file", b"old old old")
    with storage.open_file(f"{root}/file") as stream:
        assert stream.read(4) == b"old "
        storage.write_bytes(f"{root}/file", b"new new new")
        with pytest.raises(Failure, match="changed while it was being read"):
            stream.read(4)


def test_what_cannot_be_retried_is_said_plainly(root, proxy, monkeypatch):
    with pytest.raises(InputError, match="no bucket named absent"):
        storage.match("gs://absent/*.tfrecord")
    with pytest.raises(InputError, match="expected gs://BUCKET/PATH"):
        storage.stat("gs:///file")
    with pytest.raises(InputError, match="a local path or a gs:// location"):
        storage.stat("s3://bucket/file")
    proxy.fault_for = lambda method, name: "403"
    with pytest.raises(InputError, match=f"{root}/file: Cloud Storage refuses"):
        storage.stat(f"{root}/file")
    monkeypatch.setattr(objects, "RETRY_SECONDS", 0.2)
    proxy.fault_for = lambda method, name: "503"
    with pytest.raises(Failure, match=r"has failed for 0\.2 s") as caught:
        storage.stat(f"{root}/file")
    assert caught.value.status == 1


class FailingCredentials(Credentials):
    """Needs a new token for each request, and fails to get it while there are errors left."""

    def __init__(self, errors):
        super().__init__()
        self.errors = errors

    def before_request(self, request, method, url, headers):
        self.refresh(request)

    def refresh(self, request):
        if self.errors:
            raise self.errors.pop()


def metadata_server_down():
    """As google-auth's Compute Engine credentials raise it."""
    error = RefreshError(cause := TransportError("Compute Engine Metadata server unavailable"))
    error.__cause__ = cause
    return error


@pytest.fixture
def token_errors(monkeypatch):
    client = Client(project="films", credentials=FailingCredentials(errors := []))
    monkeypatch.setattr(objects, "Client", lambda project: client)
    return errors


@pytest.mark.parametrize(
    "error", [metadata_server_down(), RefreshError("server_error", retryable=True), TransportError("reset")]
)
def test_a_failed_token_refresh_is_a_passing_fault(root, token_errors, error, monkeypatch):
    token_errors.append(error)
    storage.write_bytes(f"{root}/file", b"1")
    token_errors.append(error)
    assert (storage.names(root), token_errors) == (["file"], [])

    monkeypatch.setattr(objects, "RETRY_SECONDS", 0.1)
    token_errors += [error] * 100
    with pytest.raises(Failure, match="has failed for") as caught:
        storage.read_bytes(f"{root}/file")
    assert caught.value.status == 1, "a refusal would stop KFP's retries too"


def test_a_revoked_credential_is_refused_at_once(root, token_errors):
    token_errors.append(RefreshError("invalid_grant"))
    with pytest.raises(InputError, match="cannot sign in to Google Cloud: invalid_grant"):
        storage.names(root)


def test_only_a_pod_waits_for_its_credentials(root, token_errors, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    token_errors += [DefaultCredentialsError("none found")] * 2
    with pytest.raises(InputError, match="none found"):
        storage.names(root)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    assert (storage.names(root), token_errors) == ([], [])
