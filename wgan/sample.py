"""Draw samples from a run, in the units of its data.

usage: python -m wgan.sample run=FOLDER [key=value ...]

  n=N              how many (default: 1000)
  seed=N           default: 0
  out=PATH         points: .npy, .csv or .png; images: .npy, .png or a folder;
                   tables: .csv or .parquet (default: a file in the run's folder)
  label=CLASS      the class to draw from a conditional run
  checkpoint=last|best  device=cpu|cuda|auto  trust=true

example:
  python -m wgan.sample run=runs/a n=10000 seed=0 out=samples.npy
"""

import wgan
from wgan._app import cli

__all__: list[str] = []


def _sample(
    run: str,
    n: int = 1000,
    seed: int = 0,
    out: str | None = None,
    label: str | None = None,
    checkpoint: str | None = None,
    device: str = "cpu",
    trust: bool = False,
) -> None:
    from wgan._app.trained import open_run

    trained = open_run(run, device, checkpoint, trust)
    out = out or str(trained.folder.path / f"samples{trained.kind.default_format}")
    wgan.Run(trained).write_samples(out, n, seed, label)
    print(f"Wrote {n:,} samples from step {trained.step:,} to {out}")


if __name__ == "__main__":
    cli.main(__doc__, cli.with_options(_sample))
