#!/usr/bin/env bash
# Resolve each install that the README names, against the index alone, without installing it.
# A wheel that happens to lie on this machine, such as a CPU build of torch, then hides nothing.
set -euo pipefail
cd "$(dirname "$0")/.."
export MACOSX_DEPLOYMENT_TARGET=14.0 # The oldest for which torch is built.
oldest_torch=torch==$(sed -n 's/.*"torch>=\([0-9.]*\)".*/\1/p' pyproject.toml)

resolve() { # The pinned versions come on standard input.
  echo "Resolving for $platform: $*"
  .venv/bin/uv pip compile pyproject.toml --quiet --no-config --constraints - \
    --python .venv --python-platform "$platform" \
    --only-binary :all: --no-binary antlr4-python3-runtime --no-binary pyperclip "$@" >/dev/null
}

for platform in x86_64-manylinux_2_28 aarch64-apple-darwin x86_64-pc-windows-msvc; do
  # scripts/train.sh and scripts/test.sh, in a new .venv and in one that has an older torch.
  resolve --extra tables --extra formats --extra pretrained <constraints.txt
  resolve --extra all --extra dev <constraints.txt
  sed "s/^torch==.*/$oldest_torch/" constraints.txt | resolve --extra all --extra dev
  # pip install '.[all]', alone and beside an older torch.
  resolve --extra all </dev/null
  echo "$oldest_torch" | resolve --extra all
done
