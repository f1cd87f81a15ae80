#!/usr/bin/env bash
# Installs everything that the tests need, and runs them. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
bash scripts/setup.sh test
# The tests' arrays are small, so they run faster as processes than as threads.
OMP_NUM_THREADS=1 "${VENV:-.venv}/bin/pytest" -n auto --maxprocesses 4 --dist loadfile "$@"
