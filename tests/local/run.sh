#!/usr/bin/env bash
# Runs the tests marked `local` against a real llama.cpp server. Arguments go to pytest.
#
# With LLAMA_TEST_URL set (such as http://127.0.0.1:8080/v1) they use that server, which needs
# --jinja. Otherwise this sets up llama.cpp and a 135M model once, and runs a server meanwhile.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cd "$here/../.."
python=${PYTHON:-.venv/bin/python}
cache=$HOME/.cache/skein-test-local
bin=$cache/llama/bin

set_up() {
    if ! command -v micromamba >/dev/null; then
        echo "Install micromamba, or set LLAMA_TEST_URL to a running llama.cpp server." >&2
        exit 2
    fi
    echo "Setting up llama.cpp and SmolLM2-135M-Instruct in $cache"
    mkdir -p "$cache"
    micromamba create --yes --quiet --prefix "$cache/llama" --override-channels -c conda-forge \
        'llama.cpp=*=cpu*' gguf huggingface_hub
    "$bin/hf" download HuggingFaceTB/SmolLM2-135M-Instruct \
        config.json tokenizer.json model.safetensors --local-dir "$cache/download"
    "$bin/python" "$here/convert.py" "$cache/download" "$cache/model.part"
    mv "$cache/model.part" "$cache/model.gguf"
    rm -r "$cache/download"
}

if [ -z "${LLAMA_TEST_URL:-}" ]; then
    [ -f "$cache/model.gguf" ] && [ -x "$bin/llama-server" ] || set_up
    port=$("$python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    : >"$cache/server.log"
    "$bin/llama-server" --model "$cache/model.gguf" --host 127.0.0.1 --port "$port" --offline \
        --ctx-size 4096 --parallel 1 --jinja --chat-template-file "$here/chat.jinja" \
        >"$cache/server.log" 2>&1 &
    server=$!
    trap 'kill "$server" 2>/dev/null && wait "$server" || true' EXIT
    until grep -q 'model loaded' "$cache/server.log"; do
        if ! kill -0 "$server" 2>/dev/null; then
            echo "llama-server did not start. See $cache/server.log" >&2
            exit 2
        fi
        sleep 0.2
    done
    export LLAMA_TEST_URL=http://127.0.0.1:$port/v1
fi

"$python" -m pytest -m local tests/local "$@"
