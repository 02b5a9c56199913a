"""HTTP servers on loopback."""

import multiprocessing
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Files(Quiet):
    """Serves the files of a folder by ranges, as object storage does."""

    def do_GET(self):
        path = self.server.folder / self.path.lstrip("/").partition("?")[0]
        if not path.is_file():
            return self.answer(404)
        body = path.read_bytes()
        if "Range" not in self.headers:
            return self.answer(200, body, Accept_Ranges="bytes")
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        part = body[first : last + 1]
        return self.answer(
            206, part, Content_Range=f"bytes {first}-{first + len(part) - 1}/{len(body)}"
        )

    def do_HEAD(self):
        self.do_GET()


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(handler, tls=None, **state):
    with Server(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        vars(server).update(state, url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def serving_apart(handler, folder):
    """In a process of its own, since GDAL can hold the interpreter's lock while it waits."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(handler, folder, theirs), daemon=True)
    process.start()
    try:
        yield ours.recv()
    finally:
        process.kill()


def _serve(handler, folder, pipe):
    with serving(handler, folder=folder) as server:
        pipe.send(server.url)
        pipe.recv()
