"""A real HTTP server on loopback, whose answers a test writes as a function."""

import json
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl


@dataclass
class Request:
    target: str
    headers: dict
    time: float

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def last(self):
        return self.path.rpartition("/")[2]

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2]))


@dataclass
class Reply:
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    """A list sends a header several times, and None leaves it out."""
    drip: float = 0
    """Seconds between the bytes of the body."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        reply = self.server.reply(Request(self.path, dict(self.headers), time.monotonic()))
        body = reply.body.encode() if isinstance(reply.body, str) else reply.body
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(body)} | reply.headers
        for name, value in headers.items():
            for each in [] if value is None else value if isinstance(value, list) else [value]:
                self.send_header(name, str(each))
        self.end_headers()
        for piece in [body[at : at + 1] for at in range(len(body))] if reply.drip else [body]:
            self.wfile.write(piece)
            time.sleep(reply.drip)
        self.close_connection = headers["Content-Length"] != len(body)

    def log_message(self, *_):
        pass


class Web(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, answer, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.socket = tls.wrap_socket(self.socket, server_side=True) if tls else self.socket
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.answer, self.requests = answer, []
        self.active = self.most_active = 0
        self.lock, self.closing = threading.Lock(), threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def reply(self, request):
        with self.lock:
            self.requests.append(request)
            self.active += 1
            self.most_active = max(self.most_active, self.active)
        try:
            reply = self.answer(request)
            return reply if isinstance(reply, Reply) else Reply(reply)
        finally:
            with self.lock:
                self.active -= 1

    def hang(self):
        self.closing.wait()

    def asked(self):
        """The last path segment of each request since this was last called."""
        requests, self.requests = self.requests, []
        return sorted(request.last for request in requests)

    def handle_error(self, *_):
        """A client that gave up."""

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


@contextmanager
def refusing_port():
    """Bound, so that it is nobody else's, and not listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
