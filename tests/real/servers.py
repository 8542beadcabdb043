"""Two small real models, and real llama.cpp and Ollama to serve them on loopback.

SmolLM2 only chats, and is quick. Granite calls tools. What is made of them is kept in .real/.
"""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.box import wait_until
from turbodev.providers.embedded.weights import SMALL_MODEL

CHECKOUT = Path(__file__).parents[2]
REAL = (CHECKOUT / ".real").resolve()  # Ollama imports nothing through a link
OUTSIDE = dict(os.environ)  # before any test replaces it: a download needs the machine's settings
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
START_SECONDS, STOP_SECONDS = 120, 5
DOWNLOAD = """
import sys, huggingface_hub
files = ["*.json", "*.jinja", "*.safetensors"]
huggingface_hub.snapshot_download(sys.argv[1], allow_patterns=files, local_dir=sys.argv[2])
"""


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

    with (REAL / f"{Path(command[0]).name}.log").open("a") as log:
        process = subprocess.Popen(command, env=OUTSIDE | (env or {}), stdout=log, stderr=log)
        try:
            wait_until(is_up, START_SECONDS)
            yield
        finally:
            process.terminate()  # so that Ollama also ends the process that runs its model
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
            process.kill()  # llama-server now and then hangs on its way out
            process.wait()


def _downloaded(model, folder):
    """In a process of its own, since a test's environment leads nowhere but to loopback."""
    if not (folder / "model.safetensors").exists():
        subprocess.run([sys.executable, "-c", DOWNLOAD, model, folder], env=OUTSIDE, check=True)
    return folder


def smol_folder():
    return _downloaded(CHAT_MODEL, REAL / "model")


def granite_folder():
    return _downloaded(SMALL_MODEL, REAL / "granite")


def granite_gguf():
    if not (made := REAL / "granite.gguf").exists():
        from turbodev.providers.embedded.server import granite

        granite.convert(granite_folder(), REAL / "converted" / made.name)
        (REAL / "converted" / made.name).replace(made)
    return made


def smol_gguf():
    """Ollama's import converts the model. Half-precision floats are slow on many CPUs."""
    if not (made := REAL / "smol-Q8_0.gguf").exists():
        with ollama("smol-unquantised", f"FROM {smol_folder()}", 2048):
            blobs = (REAL / "imported-smol-unquantised/blobs").iterdir()
            full = max(blobs, key=lambda path: path.stat().st_size)
        # The import also forgets how this model's tokenizer splits words.
        mend = ["--override-kv", "tokenizer.ggml.pre=str:smollm"]
        quantise = [REAL / "llamacpp/bin/llama-quantize", *mend, full, made, "Q8_0"]
        subprocess.run(quantise, check=True, capture_output=True)
    return made


@contextmanager
def llamacpp(gguf, window, *options):
    """Yields the address of a seeded llama-server."""
    port = str(free_port())
    command = [REAL / "llamacpp/bin/llama-server", "-m", gguf, "-c", str(window), "-np", "1"]
    command += ["--jinja", "--alias", gguf.stem, "--seed", "1", *options]
    command += ["--host", "127.0.0.1", "--port", port]
    with serving(command, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def ollama(name, recipe, window):
    """Yields the address of an Ollama that has one seeded model, made from this Modelfile."""
    program, host = REAL / "ollama/bin/ollama", f"127.0.0.1:{free_port()}"
    store = REAL / f"imported-{name}"
    env = {"OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": str(window)}
    env |= {"HOME": str(REAL), "OLLAMA_MODELS": str(store)}
    with serving([program, "serve"], f"http://{host}/api/version", env):
        if not any(store.glob(f"manifests/**/{name}")):
            (store / "Modelfile").write_text(f"{recipe}\nPARAMETER seed 1\n")
            create = [program, "create", name, "-f", store / "Modelfile"]
            done = subprocess.run(create, env=OUTSIDE | env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
        yield f"http://{host}/v1"


def smol_on_llamacpp(window):
    return llamacpp(smol_gguf(), window, "-ctk", "f32", "-ctv", "f32", "-fa", "off")


def smol_on_ollama(window):
    # The import brings no chat template, so this is the model's own: ChatML.
    turn = "<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n"
    template = "{{ range .Messages }}" + turn + "{{ end }}<|im_start|>assistant\n"
    return ollama("smol", f'FROM {smol_gguf()}\nTEMPLATE """{template}"""', window)


def granite_on_llamacpp(window):
    return llamacpp(granite_gguf(), window, "--temp", "0")


def granite_on_ollama(window):
    """Ollama has its own template language. granite.tmpl says in it what the model's own says."""
    template = Path(__file__).with_name("granite.tmpl").read_text().strip()
    recipe = f'FROM {granite_gguf()}\nTEMPLATE """{template}"""\nPARAMETER temperature 0'
    return ollama("granite", recipe, window)
