"""Export a run's generator, with its prior and the way back to the data's units.

usage: python -m wgan.export run=FOLDER [key=value ...]

  out=PATH         an .onnx or .pt2 file (default: generator.onnx in the run's folder);
                   PATH.json describes the inputs and the outputs
  format=run       write a run folder that samples, with no real sample, picture or path in it
  any_size=true    for signals and fields, also paired ones: samples can have any size
  overwrite=true   replace an earlier export
  allow_copies=true  write the model even if it repeats its training data
  checkpoint=auto|last|best  trust=true

examples:
  python -m wgan.export run=runs/a out=generator.onnx
  python -m wgan.export run=runs/a format=run out=model
"""

from typing import Literal

import wgan
from wgan._app import cli

__all__: list[str] = []


def _export(
    run: str,
    out: str | None = None,
    format: Literal["onnx", "pt2", "run"] | None = None,
    any_size: bool = False,
    overwrite: bool = False,
    allow_copies: bool = False,
    checkpoint: str | None = None,
    trust: bool = False,
) -> None:
    loaded = wgan.load(run, device="cpu", checkpoint=checkpoint, trust=trust)
    usual = "model" if format == "run" else f"generator.{format or 'onnx'}"
    written = loaded.export(out or loaded.path / usual, format, overwrite, any_size, allow_copies)
    print(f"Wrote {' and '.join(map(str, written))}")


if __name__ == "__main__":
    cli.main(__doc__, cli.with_options(_export))
