#!/usr/bin/env bash
# Install if need be, then run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install.sh all,dev
unset PYTHONDONTWRITEBYTECODE  # Many tests start a process, and each would compile the package.
# Two workers of one thread each finish sooner than one of two.
OMP_NUM_THREADS=1 exec .venv/bin/python -m pytest -q -n 2 --dist loadfile --no-loadscope-reorder "$@"
