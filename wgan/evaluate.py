"""Score a run on held-out data, print a table and write evaluation.json.

usage: python -m wgan.evaluate run=FOLDER [key=value ...]

  n=N              samples to score, at most as many as are held out (default: 10000)
  seed=N           default: 0
  against=PATH     score against this file, not against the held-out split
  given=PATH       the inputs of that file, for a run with data.given or data.source
  network=NAME     images: the pretrained network, on the hub or in a folder, or null
                   (default: facebook/dinov2-small; microsoft/resnet-50 if training saw that)
  resolution=N     images: the side at which that network sees them; papers use 224
  target=COLUMN    tables: the column to predict (default: data.label, else the last)
  data.path=PATH   where the training data is now, if it has moved;
                   likewise data.given and data.source
  checkpoint=auto|last|best  device=auto|cpu|cuda  trust=true

example:
  python -m wgan.evaluate run=runs/adult against=adult-test.csv target=income
"""

import wgan
from wgan._app import cli

__all__: list[str] = []


def _evaluate(
    run: str,
    n: int = 10_000,
    seed: int = 0,
    against: str | None = None,
    given: str | None = None,
    network: str | None = "auto",
    resolution: int | None = None,
    target: str | None = None,
    data_path: str | None = None,
    data_given: str | None = None,
    data_source: str | None = None,
    checkpoint: str | None = None,
    device: str = "auto",
    trust: bool = False,
) -> None:
    from wgan._app.trained import open_run
    from wgan._metrics.report import as_text

    moved = {"path": data_path, "given": data_given, "source": data_source}
    trained = open_run(run, device, checkpoint, trust, moved)
    report = wgan.Run(trained).evaluate(
        n, seed, against=against, given=given, network=network, resolution=resolution, target=target
    )
    print(as_text(report))
    print(f"Wrote {trained.folder.evaluation_file}")


if __name__ == "__main__":
    cli.main(__doc__, cli.with_options(_evaluate))
