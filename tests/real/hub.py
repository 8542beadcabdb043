"""Enough of Hugging Face's hub, on loopback, for its real client to download from."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c" * 40


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.checksums = {}, {}
        self.claimed_size = None  # of every file, in place of its real one
        self.stall_after = None  # bytes of a file, until the client hangs up
        self.takes_ranges = True
        self.sent = 0

    def add(self, repository, files):
        self.repositories[repository] = files
        for name, content in files.items():
            self.checksums[repository, name] = hashlib.sha256(content).hexdigest()


@contextmanager
def serving_hub():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        yield hub
        hub.shutdown()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        path = unquote(urlsplit(self.path).path).removeprefix("/api/models")
        repository, rest = re.fullmatch(r"/([^/]*/?[^/]*)(.*)", path).groups()
        files = self.server.repositories.get(repository)
        if files is None:
            self.begin(404, 0, {"X-Error-Code": "RepoNotFound"})
        elif rest.startswith("/resolve/"):
            self.send_file(repository, rest.split("/", 3)[3])
        elif rest.startswith("/tree/"):
            entries = [{"path": name, "size": self.size(files[name])} for name in files]
            self.send_json([{"type": "file", "oid": COMMIT} | entry for entry in entries])
        else:
            names = [{"rfilename": name} for name in files]
            self.send_json({"id": repository, "sha": COMMIT, "siblings": names})

    def size(self, content):
        return self.server.claimed_size or len(content)

    def begin(self, status, length, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": length}).items():
            self.send_header(name, value)
        self.end_headers()

    def send_json(self, value):
        body = json.dumps(value).encode()
        self.begin(200, len(body), {"Content-Type": "application/json"})
        self.wfile.write(body)

    def send_file(self, repository, name):
        hub, start = self.server, 0
        content = hub.repositories[repository][name]
        if hub.takes_ranges and "Range" in self.headers:
            start = int(re.search(r"\d+", self.headers["Range"])[0])
        headers = {"X-Repo-Commit": COMMIT, "ETag": hub.checksums[repository, name]}
        self.begin(206 if start else 200, self.size(content) - start, headers)
        if self.command == "HEAD":
            return
        piece = memoryview(content)[start : hub.stall_after]
        hub.sent += len(piece)
        with suppress(ConnectionError):
            self.wfile.write(piece)
            if hub.stall_after:
                self.rfile.read()
