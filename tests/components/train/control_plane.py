"""A real Kubernetes API server with its Job controller, on loopback. No pod ever runs: tests play the kubelet."""

import datetime
import json
import shutil
import ssl
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from kubernetes import client
from urllib3.exceptions import HTTPError

from tests.storage.servers import free_port, serving

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager")
USERS = {
    "admin": "admin,1,system:masters",
    "runner": "system:serviceaccount:films:pipeline-runner,2",
    "stranger": "system:serviceaccount:films:default,3",
}


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(client.ApiException, HTTPError):
            if found := condition():
                return found
        time.sleep(0.1)
    raise TimeoutError


class ControlPlane:
    def __init__(self, port, certificate, kubelet):
        self._port, self._certificate, self.kubelet = port, certificate, kubelet

    def api(self, user):
        settings = client.Configuration(f"https://127.0.0.1:{self._port}", {"authorization": f"Bearer {user}"})
        settings.ssl_ca_cert, settings.retries = str(self._certificate), False
        return client.ApiClient(settings)


class _Logs(BaseHTTPRequestHandler):
    """The one thing that the API server asks of a kubelet."""

    def do_GET(self):
        _, _, _, pod, _ = urlsplit(self.path).path.split("/")
        lines = enumerate(self.server.logs.get(pod, []))
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write("".join(f"2030-01-01T00:00:00.{at:09}Z {line}\n" for at, line in lines).encode())


@contextmanager
def control_plane(folder):
    missing = [name for name in PROGRAMS if not shutil.which(name)]
    assert not missing, f"not on the PATH: {missing}. conda-forge's etcd and kubernetes-server have them."
    key, certificate = _self_signed(folder)
    (folder / "tokens").write_text("".join(f"{token},{user}\n" for token, user in USERS.items()))
    etcd, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(certificate)}
    (folder / "kubeconfig").write_text(
        json.dumps(
            {
                "clusters": [{"name": "test", "cluster": cluster}],
                "users": [{"name": "test", "user": {"token": "admin"}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                "current-context": "test",
            }
        )
    )
    kubelet, tls = HTTPServer(("127.0.0.1", 0), _Logs), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    kubelet.socket, kubelet.logs = tls.wrap_socket(kubelet.socket, server_side=True), {}

    with serving(kubelet), ExitStack() as stack:

        def start(program, **flags):
            log = stack.enter_context((folder / f"{program}.log").open("w"))
            arguments = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
            stack.callback(stack.enter_context(subprocess.Popen([program, *arguments], stdout=log, stderr=log)).kill)

        start(
            "etcd",
            data_dir=folder / "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
        )
        start(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            secure_port=port,
            tls_cert_file=certificate,
            tls_private_key_file=key,
            token_auth_file=folder / "tokens",
            authorization_mode="RBAC",
            service_account_issuer="test",
            service_account_key_file=key,
            service_account_signing_key_file=key,
            service_cluster_ip_range="10.0.0.0/24",
        )
        plane = ControlPlane(port, certificate, kubelet)
        until(lambda: client.CoreV1Api(plane.api("admin")).read_namespace("default"))
        start(
            "kube-controller-manager",
            kubeconfig=folder / "kubeconfig",
            controllers="job,garbagecollector",
            leader_elect="false",
            secure_port=0,
        )
        yield plane


def _self_signed(folder):
    key, name = rsa.generate_private_key(65537, 2048), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    (folder / "key.pem").write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))
    (folder / "certificate.pem").write_bytes(certificate.public_bytes(pem))
    return folder / "key.pem", folder / "certificate.pem"
