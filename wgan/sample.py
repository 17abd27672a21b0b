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
from wgan import _cli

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
    loaded = wgan.load(run, device=device, checkpoint=checkpoint, trust=trust)
    suffix = {"points": "npy", "images": "png", "table": "csv"}[loaded._sampler.spec.kind]
    out = out or str(loaded.path / f"samples.{suffix}")
    loaded.write_samples(out, n, seed, label)
    print(f"Wrote {n:,} samples from step {loaded.step:,} to {out}")


if __name__ == "__main__":
    _cli.main(__doc__, _cli.with_options(_sample))
