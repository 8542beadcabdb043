"""Real llama.cpp and Ollama on loopback, serving a small real model."""

import os
import socket
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import httpx

from tests.support.box import wait_until
from turbodev.config.choices import QUICK_MODEL

REAL = Path(__file__).parents[2] / ".real"
OUTSIDE = dict(os.environ)  # before any test replaces it: a download needs the machine's settings


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, url, env=None):
    def is_up():
        assert process.poll() is None, f"{command[0]} ended; see {log.name}"
        try:
            return httpx.get(url, trust_env=False).status_code < 500
        except httpx.HTTPError:
            return False

    with (REAL / f"{Path(command[0]).name}.log").open("w") as log:
        process = subprocess.Popen(command, env=OUTSIDE | (env or {}), stdout=log, stderr=log)
        try:
            wait_until(is_up, 120)
            yield
        finally:
            process.terminate()
            process.wait()


@cache
def weights():
    from huggingface_hub import snapshot_download

    folder = REAL / "model"
    if not (folder / "model.safetensors").exists():
        snapshot_download(QUICK_MODEL, allow_patterns=["*.json", "*.safetensors"], local_dir=folder)
    return folder


@contextmanager
def ollama(window):
    """Yields its address. It has the model as `smol`."""
    program, host = REAL / "ollama/bin/ollama", f"127.0.0.1:{free_port()}"
    env = {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": str(window)}
    env |= {"HOME": str(REAL), "OLLAMA_MODELS": str(REAL / "imported")}
    with serving([program, "serve"], f"http://{host}/api/version", env):
        if not list((REAL / "imported").glob("manifests/**/smol")):
            # The import brings no chat template, so this is the model's own: ChatML.
            turn = "<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n"
            template = "{{ range .Messages }}" + turn + "{{ end }}<|im_start|>assistant\n"
            recipe = f'FROM {weights()}\nTEMPLATE """{template}"""\nPARAMETER seed 1\n'
            (REAL / "Modelfile").write_text(recipe)
            create = [program, "create", "smol", "-f", REAL / "Modelfile"]
            subprocess.run(create, env=OUTSIDE | env, check=True, capture_output=True)
        yield f"http://{host}/v1"


def gguf():
    """Ollama's import converts the model. Half-precision floats are slow on many CPUs."""
    if not (made := REAL / "smol-Q8_0.gguf").exists():
        with ollama(2048):
            full = max((REAL / "imported/blobs").iterdir(), key=lambda path: path.stat().st_size)
        # The import also forgets how this model's tokenizer splits words.
        mend = ["--override-kv", "tokenizer.ggml.pre=str:smollm"]
        quantise = [REAL / "llamacpp/bin/llama-quantize", *mend, full, made, "Q8_0"]
        subprocess.run(quantise, check=True, capture_output=True)
    return made


@contextmanager
def llamacpp(window):
    port = str(free_port())
    command = [REAL / "llamacpp/bin/llama-server", "-m", gguf(), "-c", str(window), "-np", "1"]
    command += ["--jinja", "--alias", "smol", "--seed", "1", "--host", "127.0.0.1", "--port", port]
    command += ["-ctk", "f32", "-ctv", "f32", "-fa", "off"]
    with serving(command, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1"
