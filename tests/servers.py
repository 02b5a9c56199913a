"""HTTP servers on loopback."""

import json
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

    do_HEAD = do_GET


class Catalogue(Files):
    """A STAC API over the folder's items.json, two to a page. Its first search gets a 503."""

    def do_GET(self):
        if self.path != "/":
            return super().do_GET()
        specs = ["https://api.stacspec.org/v1.0.0/" + part for part in ("core", "item-search")]
        root = {"type": "Catalog", "id": "test", "description": "", "stac_version": "1.0.0"}
        return self._json(root | {"conformsTo": specs, "links": [self._link("search", {})]})

    def do_POST(self):
        query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not getattr(self.server, "is_awake", False):
            self.server.is_awake = True
            return self.answer(503)
        start, end = query["datetime"].split("/")
        items = json.loads((self.server.folder / "items.json").read_bytes())
        found = [item for item in items if start <= item["properties"]["datetime"] <= end]
        skip = query.get("skip", 0)
        links = [self._link("next", query | {"skip": skip + 2})] if found[skip + 2 :] else []
        return self._json(
            {"type": "FeatureCollection", "features": found[skip:][:2], "links": links}
        )

    def _link(self, relation, body):
        about = {"type": "application/geo+json", "method": "POST", "body": body}
        return {"rel": relation, "href": f"{self.server.url}/search", **about}

    def _json(self, content):
        self.answer(200, json.dumps(content).encode(), Content_Type="application/json")


@contextmanager
def serving(handler, **state):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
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
