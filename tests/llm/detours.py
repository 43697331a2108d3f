"""Proxies on loopback. Whatever host is asked for, they connect to its port on loopback."""

import socket
import threading
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


class Proxy(ThreadingTCPServer):
    """`kind` is "http", "socks5", or the bytes with which it answers anything."""

    daemon_threads = True

    def __init__(self, kind, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.kind, self.hosts, self.heads = kind, [], []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.002,), daemon=True).start()

    def handle_error(self, *_):
        pass  # clients hang up on purpose


class _Handler(StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        kind = self.server.kind
        if isinstance(kind, bytes):
            self.request.recv(65536)
            self.request.sendall(kind)
            self.rfile.read()
            return
        host, port, first = self.socks() if kind == "socks5" else self.http()
        self.server.hosts.append(host)
        with socket.create_connection(("127.0.0.1", port)) as server:
            server.sendall(first)
            threading.Thread(target=_copy, args=(server, self.request), daemon=True).start()
            _copy(self.request, server)

    def socks(self):
        self.request.recv(100)
        self.request.sendall(b"\5\0")
        asked = self.request.recv(300)
        self.request.sendall(b"\5\0\0\1" + bytes(6))
        return asked[5:-2].decode(), int.from_bytes(asked[-2:]), b""

    def http(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n")) + b"\r\n"
        self.server.heads.append(head)
        method, target, _ = head.decode().split(maxsplit=2)
        if method == "CONNECT":
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            target, head = f"//{target}", b""
        url = urlsplit(target)
        return url.hostname, url.port, head.replace(f"http://{url.netloc}".encode(), b"", 1)


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
