"""Cloud Storage on loopback: the emulator, behind a proxy that adds what it lacks."""

import gzip
import http.client
import json
import random
import re
import socket
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

from gcp_storage_emulator.server import create_server

from filmgate import storage

BUCKET = "films"
PAGE_SIZE = 5
FAULTS = ("429", "503", "cut before", "cut after", "flipped byte")


@contextmanager
def serving(server):
    thread = threading.Thread(target=server.serve_forever, args=(0.02,))
    thread.start()
    try:
        yield server
    finally:
        server.shutdown()
        thread.join()
        server.server_close()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextmanager
def emulator():
    port = free_port()
    with create_server("127.0.0.1", port, in_memory=True, default_bucket=BUCKET):
        yield port


class Proxy(ThreadingHTTPServer):
    """Enforces generations, preconditions and page sizes, and injects faults."""

    request_queue_size = 128

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.lock = upstream, threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()

    def reset(self):
        self.fault_for = lambda method, name: None
        """Sees each request before it is served, and may name a fault or a status."""
        self.faults, self.downloaded, self.written, self.refused = Counter(), Counter(), [], []
        self.page_size, self.bodies = PAGE_SIZE, []
        """`bodies` has the size of each request's."""
        self.has_own_key = False
        """As under a customer-managed key, listings have no checksums."""
        self.compressed = set()
        """The names of the objects that are stored with `Content-Encoding: gzip`."""

    def compress(self, uri):
        """Stores an object again as `gcloud storage cp --gzip-local-all` would."""
        name = uri.removeprefix(f"gs://{BUCKET}/")
        storage.write_bytes(uri, gzip.compress(storage.read_bytes(uri)))
        self.compressed.add(name)

    def misbehave(self, share):
        rng = random.Random(0)
        self.fault_for = lambda method, name: rng.choice(FAULTS) if rng.random() < share else None


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.bodies.append(len(body))
        url = urlsplit(self.path)
        query = {key: value for key, (value, *_) in parse_qs(url.query).items()}
        name = _object_name(url.path, query, body)
        download = query.get("alt") == "media"
        fault = self.server.fault_for(self.command, name)
        # Source files are read in spans, which only their own record checksums protect.
        if fault == "flipped byte" and (not download or name.endswith(".tfrecord")):
            fault = None
        self.server.faults[fault] += 1
        if fault == "cut before":
            return None
        if fault and fault.isdecimal():
            return self._answer(int(fault), {}, b'{"error": {"message": "injected"}}')
        with self.server.lock:
            status, headers, data = self._decide(url.path, query, name, body)
        if download and status < 300:
            self.server.downloaded[name] += len(data)
            if fault == "flipped byte" and data:
                data = bytes([data[0] ^ 1]) + data[1:]
        if fault == "cut after" and not data:
            return None
        return self._answer(status, headers, data, sent=len(data) // 2 if fault == "cut after" else None)

    do_GET = do_POST = do_PUT = do_DELETE = _serve

    def _decide(self, path, query, name, body):
        if "ifGenerationMatch" in query and query["ifGenerationMatch"] != self._generation(name):
            self.server.refused.append(name)
            return 412, {}, b'{"error": {"message": "conditionNotMet"}}'
        if "generation" in query and query["generation"] != self._generation(name):
            return 404, {}, b'{"error": {"message": "no such generation"}}'
        status, headers, data = self._upstream(self.command, self.path, body, self.headers)
        if self.command == "POST" and status == 200:
            self.server.written.append(name)
        if self.command == "GET" and path.endswith("/o") and status == 200:
            listing = json.loads(data)
            listing["items"] = [self._described(item, is_listed=True) for item in listing["items"]]
            data = _page(listing, query, self.server.page_size)
        elif self.command == "GET" and name in self.server.compressed and status < 300:
            if query.get("alt") == "media":
                headers["Content-Encoding"] = "gzip"
            else:
                data = json.dumps(self._described(json.loads(data), is_listed=False)).encode()
        return status, headers, data

    def _described(self, item, is_listed):
        hidden = ("crc32c", "md5Hash") if is_listed and self.server.has_own_key else ()
        encoding = {"contentEncoding": "gzip"} if item["name"] in self.server.compressed else {}
        return {key: value for key, value in item.items() if key not in hidden} | encoding

    def _generation(self, name):
        status, _, data = self._upstream("GET", f"/storage/v1/b/{BUCKET}/o/{quote(name, safe='')}", None, {})
        return json.loads(data)["generation"] if status == 200 else "0"

    def _upstream(self, method, path, body, headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.server.upstream)
        connection.request(method, path, body, dict(headers))
        with connection.getresponse() as answer:
            return answer.status, dict(answer.headers), answer.read()

    def _answer(self, status, headers, data, sent=None):
        self.send_response_only(status)
        for key, value in (headers | {"Content-Length": len(data)}).items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(data[:sent])


def _object_name(path, query, body):
    """Of a copy, the target."""
    if "uploadType" in query and "upload_id" not in query:
        return query.get("name") or json.loads(re.search(rb'"name": ("(?:[^"\\]|\\.)*")', body)[1])
    return unquote(path.rpartition("/o/")[2]) if "/o/" in path else ""


def _page(listing, query, size):
    entries = {item["name"]: item for item in listing["items"]} | dict.fromkeys(listing["prefixes"])
    rest = sorted(name for name in entries if name > query.get("pageToken", ""))
    names = rest[: min(size, int(query.get("maxResults", size)))]
    page = {
        "items": [entries[name] for name in names if entries[name]],
        "prefixes": [name for name in names if not entries[name]],
    }
    return json.dumps(page | ({"nextPageToken": names[-1]} if len(rest) > len(names) else {})).encode()
