"""What the fake services share: a server on a free loopback port, and hanging until it stops."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class Loopback:
    """A subclass's `_serve` answers one request, through the handler that it is given."""

    def __init__(self):
        serve, self._released = self._serve, threading.Event()

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                serve(self)

            do_POST = do_PATCH = do_DELETE = do_GET  # noqa: N815

            def log_message(self, *_):
                pass

        self._server = _Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._released.set()
        self._server.shutdown()
        self._server.server_close()


def loopback_only(host, *arguments, resolve=socket.getaddrinfo, **options):
    """In place of socket.getaddrinfo."""
    assert host in ("127.0.0.1", "localhost"), f"a test tried to reach {host}"
    return resolve(host, *arguments, **options)
