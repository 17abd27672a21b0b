#!/usr/bin/env bash
# Install if need be, then run `python -m wgan.train` with the given overrides.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
"$root/scripts/install.sh" tables,formats,pretrained
exec "$root/.venv/bin/python" -m wgan.train "$@"
