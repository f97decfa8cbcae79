"""Servers on loopback, for the length of a block."""

import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from mtpfarm.stores.base import content_type


@contextmanager
def serving(pages, tls=None):
    """Serve bytes by path. Yields the port."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path in pages else 404)
            self.send_header("Content-Type", "text/html")
            self.send_header("ETag", '"1"')
            self.send_header("Content-Length", str(len(pages.get(self.path, b""))))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(pages.get(self.path, b""))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


@contextmanager
def serving_folder(folder, misbehave=lambda request, content: False):
    """Serve a store, with ranges. Yields its address, and the path and range of each request.

    `misbehave` returns true if it has answered in the server's place.
    """
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, wanted = folder / unquote(self.path).lstrip("/"), self.headers["Range"]
            asked.append((path.name, wanted))
            if not path.is_file():
                self.answer(404, b"")
            elif not misbehave(self, content := path.read_bytes()):
                rest = content[int(wanted.removeprefix("bytes=").rstrip("-")) if wanted else 0 :]
                self.answer((206 if rest else 416) if wanted else 200, rest)

        def answer(self, status, content, length=None):
            self.send_response(status)
            self.send_header("Content-Type", content_type(self.path))
            self.send_header("Content-Length", str(length or len(content)))
            self.end_headers()
            self.wfile.write(content)
            return True

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


@contextmanager
def never_answering():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]
