"""Draw a run's gallery, or compare the jobs of a sweep. It works while they still train.

usage: python -m wgan.gallery run=FOLDER [key=value ...]

  format=png|svg|pdf   also write each figure in this format, or in several: [svg,pdf]
  data.path=PATH       where the training data is now, if it has moved;
                       likewise data.given and data.source
  checkpoint=auto|last|best  device=auto|cpu|cuda  trust=true

example:
  python -m wgan.gallery run=runs/a format=pdf
"""

from typing import Any, Literal

import wgan
from wgan._app import cli

__all__: list[str] = []
_Format = Literal["png", "svg", "pdf"]


def _gallery(
    run: str,
    format: _Format | tuple[_Format, ...] = "png",
    data_path: str | None = None,
    data_given: str | None = None,
    data_source: str | None = None,
    checkpoint: str | None = None,
    device: str = "auto",
    trust: bool = False,
) -> None:
    from wgan._app import sweep_page
    from wgan._app.trained import open_run
    from wgan._runs.folder import RunFolder

    folder, formats = RunFolder(run), [format] if isinstance(format, str) else format
    opening: dict[str, Any] = {"device": device, "checkpoint": checkpoint, "trust": trust}
    moved = {"path": data_path, "given": data_given, "source": data_source}
    if folder.jobs() and not folder.is_run():
        page = sweep_page.render(folder, formats, moved=moved, **opening)
    else:
        page = wgan.Run(open_run(run, moved=moved, **opening)).gallery(formats)
    print(f"Gallery: {page}")


if __name__ == "__main__":
    cli.main(__doc__, cli.with_options(_gallery))
