#!/usr/bin/env bash
# Creates a virtual environment and installs dgl-egnn in it, with a fitting torch and DGL.
#
#   scripts/setup.sh [EXTRAS]     EXTRAS is a list such as qm9,tables (the default)
#
# VENV names the folder (default .venv), and PYTHON the interpreter (3.11 or 3.12).
set -euo pipefail
cd "$(dirname "$0")/.."
venv="${VENV:-.venv}"
extras="${1:-qm9,tables}"
pinned_torch="2.13.0"

supported() { "$1" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 13))' 2>/dev/null; }

if [ ! -x "$venv/bin/python" ]; then
    for python in ${PYTHON:-python3.11 python3.12 python3} ""; do
        if [ -z "$python" ]; then
            echo "dgl-egnn needs Python 3.11 or 3.12, since DGL has no newer build." >&2
            exit 1
        fi
        if supported "$python"; then break; fi
    done
    "$python" -m venv "$venv"
fi
pip() { "$venv/bin/python" -m pip --disable-pip-version-check "$@"; }

# Without a GPU, plain `pip install torch` would fetch gigabytes of CUDA on Linux.
if ! pip show -q torch 2>/dev/null && [ "$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then
    index="https://download.pytorch.org/whl/cpu"
    answers="import urllib.request as r; r.urlopen('$index/torch/', timeout=5)"
    if ! { "$venv/bin/python" -c "$answers" 2>/dev/null && pip install torch --index-url "$index"; }; then
        pip install "torch==$pinned_torch"
    fi
fi

# DGL 1.1.3 imports beside a current torch as it is. Where it has no build, any later one works.
if ! pip show -q dgl 2>/dev/null; then
    pip install --only-binary dgl "dgl==1.1.3" 2>/dev/null || true
fi

pip install -e ".[$extras]"
