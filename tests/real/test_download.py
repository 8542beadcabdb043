"""The hub's real client, against a hub on loopback."""

import hashlib
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytestmark = pytest.mark.real
COMMIT = "c" * 40
FETCH = f"""
import signal, sys
from turbodev.providers import download
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
download.fetch("a/b", download.Download("a/b", "{COMMIT}", sys.argv[1:], 1))
print(download.weights("a/b"))
"""


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(self.path.encode()).hexdigest())
        self.send_header("Content-Length", "4")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        if "endless" in self.path:
            self.server.stalled.set()
            self.rfile.read()  # until the client hangs up
        else:
            self.wfile.write(b"data")


@pytest.fixture
def hub(box):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.stalled = threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        box.env["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()


def fetch(box, *files):
    command = [sys.executable, "-c", FETCH, *files]
    return subprocess.Popen(command, env=box.env, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("files", "loaded"),
    [
        (["config.json", "model.safetensors"], COMMIT),
        (["a/extra.json", "config.json", "model.safetensors"], COMMIT),
        (["q/m-00001-of-00002.gguf", "q/m-00002-of-00002.gguf"], "q/m-00001-of-00002.gguf"),
    ],
)
def test_the_engine_is_given_the_folder_or_the_first_gguf(box, hub, files, loaded):
    assert fetch(box, *files).communicate(timeout=60)[0].strip().endswith(loaded)


def test_ctrl_c_ends_a_download_and_leaves_no_part_that_counts_as_whole(box, hub):
    with fetch(box, "endless.gguf") as run:
        assert hub.stalled.wait(60)
        run.send_signal(signal.SIGINT)
        assert run.communicate(timeout=60)[0] == "" and run.returncode == -signal.SIGINT
    assert not list(box.home.rglob("downloads/*"))
