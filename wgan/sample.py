"""Draw samples from a run, in the units of its data.

usage: python -m wgan.sample run=FOLDER [key=value ...]

  n=N              how many (default: 1000; one for each row of condition=; 1 with size=)
  given=PATH       for a paired run: the inputs, each of which gets n members (default: 16);
                   for a map: the rows to move
  size=[H,W]       of each signal, field or volume: [length], [H,W] or [D,H,W]; or of a forecast
  seed=N           default: 0
  out=PATH         points: .npy, .csv, .parquet or .png; images: .npy, .png or a folder;
                   signals: .npy, .csv, .parquet, .wav, .png or a folder;
                   fields: .npy, .tif, .png or a folder, and with given= also .nc;
                   tables: .csv, .xlsx or .parquet (default: a file in the run's folder)
  overwrite=true   replace out= if it exists
  label=CLASS      the class to draw from a conditional run
  condition=[A,B]  the condition to draw at, or a file with a row for each sample
  periodic=true    fields and volumes: opposite faces join without a seam
  fractions=[A,B]  fields and volumes: each phase's share, in the order of the phases' values
  truncation=X     photographs: 1 is the whole variety, and 0 one typical image
  checkpoint=auto|last|best  device=auto|cpu|cuda  trust=true

example:
  python -m wgan.sample run=runs/a n=10000 seed=0 out=samples.npy
"""

from typing import Any

import wgan
from wgan._app import cli

__all__: list[str] = []


def _sample(
    run: str,
    n: int | None = None,
    seed: int = 0,
    out: str | None = None,
    label: str | None = None,
    condition: Any = None,
    size: Any = None,
    given: str | None = None,
    truncation: float = 1.0,
    periodic: bool = False,
    fractions: Any = None,
    overwrite: bool = False,
    checkpoint: str | None = None,
    device: str = "auto",
    trust: bool = False,
) -> None:
    from wgan._app.inputs import condition_vectors
    from wgan._app.trained import open_run

    trained = open_run(run, device, checkpoint, trust)
    out = out or str(trained.folder.path / f"samples{trained.kind.default_format}")
    vectors = None if condition is None else condition_vectors(trained, condition)
    moves = bool(trained.config["data"].get("source"))
    if n is None:
        usual = 1 if moves else 16 if given else 1 if size or periodic or fractions else 1000
        n = usual if vectors is None or len(vectors) == 1 else len(vectors)
    wgan.Run(trained).write_samples(
        out, n, seed, label, vectors, overwrite, size, given, truncation, periodic, fractions
    )
    what = f"member{'s' * (n > 1)} for each input" if given else f"sample{'s' * (n > 1)}"
    what = "the moved rows" if moves else f"{n:,} {what}"
    print(f"Wrote {what} from step {trained.step:,} to {out}")


if __name__ == "__main__":
    cli.main(__doc__, cli.with_options(_sample))
