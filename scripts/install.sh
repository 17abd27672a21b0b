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
.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable ".${extras:+[$extras]}"
touch "$stamp"
