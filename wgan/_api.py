"""`fit`, `load` and the `Run` that they return."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from wgan import _inputs, _launch, _outputs
from wgan._config import build
from wgan._config import overrides as override_grammar
from wgan._config.schema import checked
from wgan._device import choose_device
from wgan._errors import WganError, explained, notify
from wgan._options import Count, Natural
from wgan._run import RunFolder
from wgan._sampler import Sampler, restore_codec
from wgan._training.state import load_weights
from wgan.data import Data, Spec
from wgan.data._table.codec import TableCodec
from wgan.models import Critic
from wgan.models._pretrained import DEFAULT_NETWORK


def _amount(n: Count, seed: Natural) -> None: ...


class Run:
    """A trained run, as `fit` and `load` return it. `step` is that of the weights in use."""

    def __init__(self, folder: RunFolder, device: str, checkpoint: str | None, trust: bool) -> None:
        self._folder, self._config, self._trust = folder, folder.config(), trust
        checkpoint = checkpoint or self._config["evaluation"]["use"]
        if checkpoint not in ("last", "best"):
            raise WganError(f"checkpoint={checkpoint} is not valid. Use last or best.")
        make_generator = build.generator(self._config, trust)
        saved = folder.load_checkpoint(best=checkpoint == "best")
        if saved is None:
            raise WganError(f"{folder.path} has no checkpoint yet. Train it with resume=true.")
        spec, self._critic_weights = Spec(**saved["spec"]), saved["networks"].get("critic")
        with torch.random.fork_rng([]):
            generator = make_generator(spec)
        load_weights(generator, saved["average"])
        generator.to(choose_device(device)).eval().requires_grad_(False)
        self._sampler = Sampler(generator, restore_codec(saved["codec"]), spec)
        self._critic_role = saved["critic_role"]
        self.path: Path = folder.path
        self.step: int = saved["step"]
        self.classes: tuple[str, ...] = spec.classes

    def __repr__(self) -> str:
        return f"<wgan.Run {self.path}: {self._sampler.spec.kind}, step {self.step}>"

    def sample(self, n: int, seed: int = 0, label: str | int | None = None) -> Any:
        """Floats (n, d), uint8 images (n, height, width, channels), or a DataFrame."""
        amount, codec = checked(_amount, {"n": n, "seed": seed}, ""), self._sampler.codec
        values = self._sampler.sample(amount["n"], amount["seed"], label)
        if not isinstance(codec, TableCodec):
            return values
        from wgan.data._table.frames import to_frame

        return to_frame(codec.columns, values)

    def write_samples(
        self, out: str | Path, n: int, seed: int = 0, label: str | int | None = None
    ) -> None:
        """Write samples block by block, in the format that `out` names."""
        amount = checked(_amount, {"n": n, "seed": seed}, "")
        blocks = self._sampler.blocks(amount["n"], amount["seed"], label)
        path, original = Path(out).expanduser(), build.data_path(self._config, self.path)
        with explained():
            if original and original.exists() and path.exists() and path.samefile(original):
                raise WganError(f"out={out} is the run's training data. Choose another name.")
            _outputs.write(path, self._sampler, blocks, amount["n"])

    def evaluate(
        self,
        n: int = 10_000,
        seed: int = 0,
        *,
        against: str | Path | None = None,
        network: str | None = DEFAULT_NETWORK,
        target: str | None = None,
    ) -> dict[str, Any]:
        """Score samples on held-out data, or on the file `against`; write evaluation.json."""
        from wgan._metrics.evaluation import evaluate

        amount = checked(_amount, {"n": n, "seed": seed}, "")
        with explained():
            data = self._data
            source = build.source(self._config, self.path, self._trust)
            reference = data.test if against is None else source._load_like(Path(against), data)
            target = target or (
                self._config["data"].get("label") if data.spec.kind == "table" else None
            )
            report = evaluate(
                self._sampler, data, reference, amount["n"], amount["seed"], network, target
            )
            report["protocol"]["against"] = str(against or "the held-out test split")
            report = {"step": self.step, **report}
            self._folder.save_evaluation(report)
        return report

    def gallery(self, formats: Sequence[str] = ("png",)) -> Path:
        """Draw the gallery, and return its page."""
        from wgan._plots import run_page

        with explained():
            try:
                data = self._data
            except WganError as error:
                data = None
                notify(f"Figures that need the real data are left out. {error}")
            subject = run_page.Subject(self._folder, self._sampler, self.step, data, self._critic())
            return run_page.render(subject, formats)

    def export(self, out: str | Path) -> list[Path]:
        """Write an .onnx or .pt2 file and its description, and return both paths."""
        from wgan._export import export

        with explained():
            return export(self._sampler, Path(out).expanduser())

    @functools.cached_property
    def _data(self) -> Data:
        data = build.source(self._config, self.path, self._trust).load()
        _launch.check_fingerprint(self._folder, data)
        return data

    def _critic(self) -> tuple[Critic, str] | None:
        if self._critic_weights is None or self._sampler.spec.kind != "points":
            return None
        with torch.random.fork_rng([]):
            critic = build.critic(self._config, self._trust)(self._sampler.spec)
        load_weights(critic, self._critic_weights)
        return critic.eval(), self._critic_role


def load(
    path: str | Path,
    *,
    device: str = "cpu",
    checkpoint: str | None = None,
    trust: bool = False,
    data_path: str | Path | None = None,
) -> Run:
    """Open a run. Sampling needs no training data, and runs no foreign code unless `trust`.

    `checkpoint` is "last" or "best"; by default, the run's `evaluation.use`. `data_path` says
    where the training data has moved to, for evaluation and the gallery.
    """
    with explained():
        run = Run(RunFolder.existing(path), device, checkpoint, trust)
    if data_path is not None:
        run._config["data"]["path"] = str(Path(data_path).expanduser().absolute())
    return run


def fit(
    data: Any = None, overrides: Sequence[str] = (), *, config_dir: str | Path | None = None
) -> Run:
    """Train on an array, a tensor, a DataFrame, a torch Dataset or a path, with Hydra overrides.

    Data given in memory is saved in the run folder, so that the run can be resumed and evaluated.
    """
    if isinstance(overrides, str):
        raise WganError(f"overrides must be a list of strings, such as {overrides.split()}.")
    parsed = override_grammar.parse(overrides)
    with explained(), tempfile.TemporaryDirectory() as scratch:
        implied, in_memory = _inputs.describe(data, Path(scratch), parsed)
        return finish(_launch.launch([*implied, *parsed], config_dir, keep_data=in_memory))


def finish(finished: _launch.Finished) -> Run:
    """The run that has just been trained, with its gallery drawn."""
    run = load(finished.folder.path, trust=finished.trust)
    run._data = finished.data
    if finished.gallery:
        print(f"Gallery: {run.gallery()}")
    return run
