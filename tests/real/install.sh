#!/bin/sh
# Puts the real servers that `make test-real` needs into .real/, apart from the project's packages.
set -eu
cd "$(dirname "$0")/../.."
for tool in micromamba npm; do
    command -v "$tool" >/dev/null || { echo "make test-real needs $tool on PATH." >&2; exit 1; }
done
mkdir -p .real
# Apart, since each brings its own libggml and Ollama crashes on the other's.
[ -x .real/llamacpp/bin/llama-server ] ||
    micromamba create -y -q -p "$PWD/.real/llamacpp" -c conda-forge 'llama.cpp=*=cpu*'
[ -x .real/ollama/bin/ollama ] ||
    micromamba create -y -q -p "$PWD/.real/ollama" -c conda-forge 'ollama=*=cpu*'
[ -x .real/python/bin/mcp-server-git ] ||
    { "${PYTHON:-python3}" -m venv .real/python && .real/python/bin/pip install -q mcp-server-git; }
[ -x .real/node/node_modules/.bin/mcp-server-everything ] ||
    npm install --silent --prefix .real/node @modelcontextprotocol/server-everything
# The newest acpx that runs on Node.js 20.
[ -x .real/acpx/node_modules/.bin/acpx ] || npm install --silent --prefix .real/acpx acpx@0.1.15
