#!/usr/bin/env bash
# Make .venv and install the tested versions into it. The argument names extras, such as all,dev.
set -euo pipefail
cd "$(dirname "$0")/.."
extras=${1:-}
stamp=".venv/.installed-$(cat pyproject.toml constraints.txt | cksum | cut -d' ' -f1)-$extras"
[ -e "$stamp" ] && exit 0
"${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "wgan needs Python 3.11 or later; name one in PYTHON.")'
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
echo "Installing into .venv; the first time takes a few minutes."
# A torch that is there stays, since it may have been chosen to suit the GPU's driver.
kept=$(.venv/bin/python -c 'from importlib.util import find_spec; print("torch" if find_spec("torch") else "")')
grep -v "^$kept==" constraints.txt >.venv/constraints.txt
if ! .venv/bin/python -m pip install --constraint .venv/constraints.txt --editable ".${extras:+[$extras]}" >.venv/install.log 2>&1; then
  tail -n 30 .venv/install.log >&2
  echo "The install failed. All that pip said is in $PWD/.venv/install.log." >&2
  exit 1
fi
touch "$stamp"
