"""Real vectors at equal time, scored against a test file. Samples are saved beside the runs.

default   the default over three seeds, after one step, and real training rows in its place
rivals    a Gaussian mixture, flow matching and wgan_gp, with the same preprocessing
ablation  the default with a term taken out or put in
"""

import functools
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from _shared import meta, parser, show, train
from _vector_rivals import Sample, flow_matching, gaussian_mixture, whitened

import wgan
from wgan._metrics.detection import auc_with_axes
from wgan._metrics.neighbours import nearest_in
from wgan.data import ArraySource
from wgan.data._base import Array

RUNS = {
    "default": {"first-step": ["train.steps=1"], **{f"seed-{n}": [f"seed={n}"] for n in range(3)}},
    "rivals": {"wgan_gp": ["objective=wgan_gp"]},
    "ablation": {
        "no-drift": ["objective.terms.samples.weight=0"],
        "no-columns": ["objective.terms.marginals.weight=0"],
        "with-critic": [
            "objective.terms.features={_target_:wgan.objectives.FeatureDivergence,"
            "weight:0.1,critic_weight:1,epsilon:0.2}"
        ],
    },
}


class Task:
    def __init__(self, source: Path, test: Path, folder: Path, minutes: float) -> None:
        self.source, self.folder, self.minutes = source.resolve(), folder, minutes
        self.data = ArraySource(str(source)).load()
        self.test = ArraySource().load_like(test, self.data).values(slice(5000))
        folder.mkdir(parents=True, exist_ok=True)

    def score(self, name: str, sample: Callable[[int], Array], **facts: float) -> None:
        samples, embed = sample(len(self.test)), self.data.codec.comparable
        np.save(self.folder / f"{name}.npy", samples)
        start = time.perf_counter()
        rate = len(sample(20_000)) / (time.perf_counter() - start)
        real, fake = embed(self.test), embed(samples)
        near = [nearest_in(self.data.train, embed, each, 10**6)[0][:, 0] for each in (fake, real)]
        figures = {
            "AUC": auc_with_axes(real.numpy(), fake.numpy()),
            "distance ratio": float(near[0].median() / near[1].median()),
            "rows a second": rate,
        }
        show(f"{self.folder.name}, {name}", figures | facts)

    def run(self, name: str, overrides: list[str]) -> None:
        task = "data=array", f"data.path={self.source}", f"train.minutes={self.minutes}"
        run = train(self.folder / name, *task, "log.gallery=false", *overrides)
        self.score(name, wgan.load(run).sample, steps=meta(run)["steps"])

    def rivals(self) -> None:
        data = self.data
        splits = [data.codec.encode(each.values()) for each in (data.train, data.validation)]
        for fit in (gaussian_mixture, flow_matching):
            torch.manual_seed(0)
            sample = whitened(fit, *splits, 60 * self.minutes)
            self.score(fit.__name__, functools.partial(self._decoded, sample))

    def _decoded(self, sample: Sample, count: int) -> Array:
        return self.data.codec(sample(count), torch.empty(count, 0), None).numpy()


def main() -> None:
    arguments = parser(__doc__, list(RUNS))
    arguments.add_argument(
        "--data", type=Path, nargs=2, action="append", required=True, metavar=("TRAIN", "TEST")
    )
    arguments.add_argument("--minutes", type=float, default=1.0)
    options = arguments.parse_args()
    warnings.filterwarnings("ignore", ".*did not converge")  # The mixture's time is bounded.
    for source, test in options.data:
        task = Task(source, test, options.runs / source.stem, options.minutes)
        for part in options.parts:
            for name, overrides in RUNS[part].items():
                task.run(name, overrides)
        if "default" in options.parts:
            real, test_rows = task.data.train.values(slice(len(task.test))), task.test
            both = (task.data.codec.comparable(each).numpy() for each in (test_rows, real))
            show(f"{source.stem}, real rows", {"AUC": auc_with_axes(*both)})
        if "rivals" in options.parts:
            task.rivals()


if __name__ == "__main__":
    main()
