"""Proxies and certificates. Every transport takes its client from the same place."""

import base64
import os
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
import trustme

from skein_llm import Connection, connect
from skein_llm.transport_names import TRANSPORTS
from skein_runtime import routing
from skein_runtime.config.proxies import proxy_for
from skein_runtime.model import ModelError
from tests.llm.detours import Proxy
from tests.llm.wire import KEY, tape

pytestmark = pytest.mark.anyio
AUTHORITY = trustme.CA()
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
AUTHORITY.issue_cert("model.invalid", "127.0.0.1").configure_cert(TLS)
ARRIVED = "the request arrived"


class Arrival(BaseHTTPRequestHandler):
    """A 401 is the one answer that every transport understands."""

    def log_message(self, *_):
        pass

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(401)
        self.send_header("Content-Length", str(len(ARRIVED)))
        self.end_headers()
        self.wfile.write(ARRIVED.encode())


@pytest.fixture(autouse=True)
def setenv(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT"):
            monkeypatch.delenv(name)
    return lambda **variables: [monkeypatch.setenv(*pair) for pair in variables.items()]


@pytest.fixture
def started():
    servers = []
    yield lambda server: servers.append(server) or server
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def url(started):
    def serve(scheme, host="model.invalid"):
        server = started(ThreadingHTTPServer(("127.0.0.1", 0), Arrival))
        if scheme == "https":
            server.socket = TLS.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.002,), daemon=True).start()
        return f"{scheme}://{host}:{server.server_port}/v1"

    return serve


@pytest.fixture
def authority(tmp_path):
    AUTHORITY.cert_pem.write_to_path(path := str(tmp_path / "authority.pem"))
    return path


async def outcome(url, transport="direct", provider="custom"):
    model = connect(Connection(provider, "mock", url, KEY, transport, window=100_000))
    retries = []
    with pytest.raises(ModelError) as caught:
        await model.reply(tape(), retries.append)
    await model.aclose()
    assert caught.value.kind == "unavailable" and not retries
    assert "\n" not in str(caught.value) and "hunter2" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("address", "no_proxy", "proxied"),
    [
        ("http://10.1.2.3:8000", "example.com, 10.0.0.0/8", False),
        ("http://11.1.2.3", "10.0.0.0/8", True),
        ("http://110.1.2.3", "10.1.2.3", True),
        ("http://[fd00::5]", "10.0.0.0/8,fd00::/8", False),
        ("http://[fd00::5]", "[fd00::5]", False),
        ("http://gpu.Corp.example", "CORP.example", False),
        ("http://corp.example", "a b .corp.example", False),
        ("http://gpu.corp.example", "*.corp.example", False),
        ("http://notcorp.example", "corp.example,,.", True),
        ("http://gpu:8000", "gpu:8000", False),
        ("http://gpu:8001", "gpu:8000", True),
        ("http://anything", "*", False),
        ("http://127.0.0.5", "", False),
        ("http://127.example.com", "", True),
    ],
)
def test_no_proxy_takes_domains_addresses_and_ranges(setenv, address, no_proxy, proxied):
    setenv(ALL_PROXY="proxy.invalid:1", no_proxy=no_proxy)
    assert bool(proxy_for(httpx2.URL(address))) == proxied


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_schemes_own_proxy_wins_and_socks_serves_the_rest(
    setenv, started, url, authority, transport
):
    web, socks = started(Proxy("http")), started(Proxy("socks5"))
    setenv(HTTP_PROXY=web.address, ALL_PROXY=f"socks5://{socks.address}", SSL_CERT_FILE=authority)
    assert ARRIVED in await outcome(url("http"), transport)
    assert (web.hosts, socks.hosts) == (["model.invalid"], [])
    assert ARRIVED in await outcome(url("https"), transport)
    assert web.hosts == socks.hosts == ["model.invalid"]


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_tunnel_gets_the_login_and_an_unused_proxy_may_be_broken(
    setenv, started, url, authority, scheme
):
    proxy = started(Proxy("http", TLS if scheme == "https" else None))
    setenv(https_proxy=f"{scheme}://me:hunter2@{proxy.address}", SSL_CERT_FILE=authority)
    setenv(HTTPS_PROXY="overruled://", ALL_PROXY="socks4://unused")
    assert ARRIVED in await outcome(url("https"))
    assert base64.b64encode(b"me:hunter2") in proxy.heads[0] and KEY.encode() not in proxy.heads[0]


def refusing(status, header="Server: proxy"):
    return f"HTTP/1.1 {status}\r\n{header}\r\nContent-Length: 0\r\n\r\n".encode()


@pytest.mark.parametrize(
    ("scheme", "kind", "answer", "words"),
    [
        ("https", "http", refusing("407 Login"), "USER:PASSWORD"),
        ("http", "http", refusing("407 Login"), "USER:PASSWORD"),
        ("https", "http", refusing("403 Forbidden"), "through to model.invalid (403 Forbidden)"),
        ("http", "http", refusing("503 Down", "X-Squid-Error: ERR_DNS_FAIL"), "to no_proxy"),
        ("https", "http", b"SSH-2.0\r\n\r\n", "as that kind of proxy"),
        ("https", "socks5", refusing("400 Bad"), "as that kind of proxy"),
        ("https", "socks5", b"\5\xff", "USER:PASSWORD"),
        ("https", "socks5", b"", "does not answer."),
        ("https", "socks4", b"", "not a usable address"),
    ],
)
async def test_a_wrong_proxy_is_named_with_the_hint(
    setenv, started, monkeypatch, scheme, kind, answer, words
):
    if not answer:
        monkeypatch.setattr(routing, "CONNECT_TIMEOUT", 0.1)
    proxy = started(Proxy(answer))
    setenv(ALL_PROXY=f"{kind}://me:hunter2@{proxy.address}")
    message = await outcome(f"{scheme}://model.invalid/v1")
    assert f"The proxy {kind}://{proxy.address} in ALL_PROXY" in message and words in message


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_dead_proxy_is_blamed_and_not_the_server(setenv, transport):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        setenv(https_proxy=f"127.0.0.1:{unheard.getsockname()[1]}")
        message = await outcome("https://model.invalid/v1", transport)
    assert "in https_proxy cannot be reached (connection refused). Correct or unset" in message


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_an_authority_is_trusted_once_it_is_in_the_systems_store(
    setenv, url, authority, tmp_path, transport
):
    address = url("https", "127.0.0.1")
    assert "not trusted: unable to get local issuer" in await outcome(address, transport)
    # The store is OpenSSL's folder of certificates, each named by the hash of its subject.
    name = subprocess.check_output(["openssl", "x509", "-hash", "-noout", "-in", authority])
    os.rename(authority, tmp_path / f"{name.decode().strip()}.0")
    setenv(SSL_CERT_DIR=str(tmp_path))
    assert ARRIVED in await outcome(address, transport)


async def test_a_missing_certificate_file_is_named(setenv, url, tmp_path):
    setenv(SSL_CERT_FILE=str(tmp_path / "gone.pem"))
    assert "Cannot use SSL_CERT_FILE: No such file" in await outcome(url("https", "127.0.0.1"))
