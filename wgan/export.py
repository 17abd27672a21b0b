"""Export a run's generator, with its prior and the way back to the data's units.

usage: python -m wgan.export run=FOLDER [key=value ...]

  out=PATH         an .onnx or .pt2 file (default: generator.onnx in the run's folder);
                   PATH.json describes the inputs and the outputs
  checkpoint=last|best  trust=true

example:
  python -m wgan.export run=runs/a out=generator.onnx
"""

import wgan
from wgan._app import cli

__all__: list[str] = []


def _export(
    run: str, out: str | None = None, checkpoint: str | None = None, trust: bool = False
) -> None:
    loaded = wgan.load(run, checkpoint=checkpoint, trust=trust)
    model, description = loaded.export(out or loaded.path / "generator.onnx")
    print(f"Wrote {model} and {description}")


if __name__ == "__main__":
    cli.main(__doc__, cli.with_options(_export))
