"""`fit`, `load` and the `Run` that they return."""

import copy
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import torch
from annotated_types import Ge, Le

from wgan._app import evaluation, inputs, outputs
from wgan._app.launch import launch
from wgan._app.projection import project
from wgan._app.scores import scores
from wgan._app.trained import Trained, open_run
from wgan._config.overrides import parse
from wgan._config.schema import converted
from wgan._config.sources import Sources
from wgan._runs.ensembles import Ensembles
from wgan._runs.painting import for_simulation
from wgan._runs.sampler import Sampler, Samples
from wgan._runtime import Count, Natural, WganError, explained, randomness, reading
from wgan._runtime.device import CPU
from wgan._training.monitoring.recorder import Callback
from wgan.data import Array, Condition, MapSpec
from wgan.data._condition_vectors import check_request, draw_condition
from wgan.data._files import netcdf
from wgan.data._files.samples import as_array, is_frame, is_path
from wgan.data._sources.images import like_a_runs
from wgan.models import Critic, Generator, Source, StyleGenerator


class Run:
    """A `trained` run, as `fit` and `load` return it. `step` is that of the weights in use.

    Its `generator` and `critic` are handed out on the device `modules_on`.
    """

    def __init__(self, trained: Trained, modules_on: torch.device = CPU) -> None:
        self._trained, self._modules_on = trained, modules_on
        self.path: Path = trained.folder.path
        self.step: int = trained.step
        self.classes: tuple[str, ...] = trained.kind.spec.classes

    def __repr__(self) -> str:
        return f"<wgan.Run {self.path}: {self._trained.kind.spec.kind}, step {self.step}>"

    @functools.cached_property
    def generator(self) -> Generator:
        """The torch module that makes the samples, in the model's units.

        It is on the CPU, unless `load` was given a device.
        """
        sampler = self._trained.sampler
        if sampler.device == self._modules_on:
            return sampler.generator
        return copy.deepcopy(sampler.generator).to(self._modules_on)

    @functools.cached_property
    def critic(self) -> Critic | None:
        """The torch module that judged the samples, on the same device; None if there was none."""
        found = self._trained.critic()
        return found[0].to(self._modules_on) if found else None

    @property
    def validation_score(self) -> float:
        """That of the weights in use; lower is better."""
        with explained():
            return self._trained.validation_score()

    def history(self) -> Any:
        """metrics.jsonl as a DataFrame, with a row for each step."""
        with explained():
            import pandas as pd

        return pd.DataFrame(list(self._trained.folder.metrics()))

    def generate(self, noise: Any, label: Any = None, condition: Any = None) -> Any:
        """Samples as `sample` gives them, from (n, `generator.noise_size`) standard normal `noise`.

        `label` and `condition` are as for `sample`; there may also be a label for each row.
        """
        sampler, size = self._trained.sampler, self._trained.sampler.generator.noise_size
        if sampler.spec._takes_inputs:
            raise WganError("This run needs its inputs. Call sample(n, given=...).")
        with reading("the noise", "an array or a tensor of numbers"):
            given = torch.tensor(as_array(noise), dtype=torch.float32)
        if given.shape[1:] != (size,) or not len(given) or not given.isfinite().all():
            raise WganError(
                f"noise has shape {tuple(given.shape)}. Give (n, {size}) finite numbers."
            )
        # Decoding a table takes noise too, for a number's place within its bin.
        more = randomness.normal(
            randomness.stream(0, "decoding"), len(given), sampler.noise_size - size
        )
        drawn = self._conditions(len(given), label, condition)
        return self._trained.kind.present(
            sampler.generate(Source(torch.cat([given, more], 1), drawn))
        )

    def transform(self, rows: Any) -> Any:
        """For a map: where each of the `rows` would lie in the target, in the same order.

        They are an array, a DataFrame or a file, with the columns of the run's source.
        A DataFrame gives one, with the same index.
        """
        if not isinstance(self._trained.kind.spec, MapSpec):
            raise WganError("This run is no map. Train one with data.source=, or call sample().")
        moved = self.sample(1, given=rows)
        if not is_frame(rows):
            return moved
        import pandas as pd

        return pd.DataFrame(moved, rows.index, [*self._trained.kind.spec.names] or rows.columns)

    def score(self, samples: Any, label: Any = None, condition: Any = None) -> Array:
        """(n,) for `samples` as `sample` gives them; higher is more real, and outliers are low.

        A conditional run needs their `label` or `condition`, as `generate` does, unless they
        are a table's rows.
        """
        kind = self._trained.kind
        with explained():
            values, own_labels = kind.absorb(samples, self._trained.config["data"].get("label"))
            label = own_labels if label is None else label
            return scores(self._trained, values, self._known(len(values), label, condition)).numpy()

    def project(self, images: Any, label: Any = None, condition: Any = None) -> Array:
        """(n, `generator.noise_size`) noise, for which `generate` looks most like the `images`.

        They are scaled and cropped as training images are. A conditional run needs their `label`
        or `condition`.
        """
        kind = self._trained.kind
        if kind.spec.kind != "images" or kind.spec._given_from is not None:
            raise WganError("project is for runs on images that are not paired. Use score().")
        with explained():
            values = like_a_runs(images, kind.spec)
            return project(
                self._trained.sampler, values, self._known(len(values), label, condition)
            )

    def _known(self, count: int, label: Any, condition: Any) -> Condition:
        """That of samples which the caller brings."""
        spec = self._trained.kind.spec
        if (spec.classes and label is None) or (spec.condition_size and condition is None):
            raise WganError("This run is conditional. Give the samples' label= or condition=.")
        return self._conditions(count, label, condition)

    def _conditions(self, count: int, label: Any, condition: Any) -> Condition:
        vectors = self._samples(count, 0, label, condition).vectors
        vectors = None if vectors is None else vectors.expand(count, -1)
        return draw_condition(
            self._trained.kind.spec, count, randomness.stream(0, "labels"), label, vectors
        )

    def _samples(
        self,
        n: int,
        seed: int,
        label: object = None,
        condition: Any = None,
        size: Any = None,
        given: Any = None,
        truncation: float = 1.0,
        periodic: bool = False,
        fractions: Any = None,
    ) -> Samples:
        n, seed = converted("n", n, Count), converted("seed", seed, Natural)
        sampler, vectors = _truncated(self._trained.sampler, truncation), None
        if condition is not None:
            vectors = inputs.condition_vectors(self._trained, condition)
            check_request(sampler.spec, vectors, n)
        read = (
            None if given is None else functools.partial(inputs.given_inputs, self._trained, given)
        )
        samples = self._trained.kind.samples(Samples(sampler, n, seed, label, vectors), size, read)
        if converted("periodic", periodic, bool) or fractions is not None:
            return for_simulation(samples, periodic, fractions)
        return samples

    def sample(
        self,
        n: int,
        seed: int = 0,
        label: str | int | None = None,
        condition: Any = None,
        size: Sequence[int] | None = None,
        given: Any = None,
        truncation: float = 1.0,
        periodic: bool = False,
        fractions: Sequence[float] | None = None,
    ) -> Any:
        """An array in the data's layout, or a DataFrame. Images are uint8, with channels last.

        Args:
            n: How many samples.
            seed: With one seed, a smaller `n` gives the start of a larger sample.
            label: The class to draw; by default, classes are as frequent as in the data.
            condition: A vector for all samples, or an array or a file with a row for each; by
                default, conditions are drawn as the training data has them.
            size: The length, (height, width) or (depth, height, width) of each sample, for signals
                and fields that look alike everywhere. By default it is that of the training ones.
                For a forecast, its length.
            given: For a paired run, an array, a DataFrame or a file of m inputs. The result is
                then (n, m, ...): an ensemble of n members for each. A DataArray gives one.
            truncation: For photographs: 1 is the whole variety, and 0 one typical image.
            periodic: Whether the opposite faces of a field or a volume join without a seam.
            fractions: Each phase's share of every sample, in the order of the phases' values.
        """
        with explained():
            shaping = truncation, periodic, fractions
            samples = self._samples(n, seed, label, condition, size, given, *shaping)
            if isinstance(samples, Ensembles) and netcdf.is_xarray(given):
                return netcdf.as_data_array(
                    samples.whole(), samples.inputs.labelled, samples.sampler.spec
                )
            return self._trained.kind.present(samples.whole())

    def write_samples(
        self,
        out: str | Path,
        n: int,
        seed: int = 0,
        label: str | int | None = None,
        condition: Any = None,
        overwrite: bool = False,
        size: Sequence[int] | None = None,
        given: Any = None,
        truncation: float = 1.0,
        periodic: bool = False,
        fractions: Sequence[float] | None = None,
    ) -> None:
        """Write samples block by block, so that any number fits in memory.

        Args:
            out: A file, whose suffix gives the format; or a folder, for images, fields and sound.
            n: How many samples.
            seed: One seed gives the same samples here as in `sample`.
            label: The class to draw.
            condition: A vector for all samples, or an array or a file with a row for each.
            overwrite: Whether an earlier file may be replaced. The training data never is.
            size: The length or the sides of each signal, field or volume.
            given: For a paired run, the inputs, each of which gets `n` members.
            truncation: For photographs: 1 is the whole variety, and 0 one typical image.
            periodic: Whether the opposite faces of a field or a volume join without a seam.
            fractions: Each phase's share of every sample, in the order of the phases' values.
        """
        with explained():
            shaping = truncation, periodic, fractions
            samples = self._samples(n, seed, label, condition, size, given, *shaping)
            outputs.write_samples(Path(out).expanduser(), self._trained, samples, overwrite)

    def evaluate(
        self,
        n: int = 10_000,
        seed: int = 0,
        *,
        against: Any = None,
        given: Any = None,
        network: str | None = "auto",
        resolution: int | None = None,
        target: str | None = None,
    ) -> dict[str, Any]:
        """Score samples, and write the report to evaluation.json too.

        Args:
            n: How many samples; at most as many as there are real ones.
            seed: The seed of the samples.
            against: A file to compare them with, in place of the held-out test split. A paired
                run also takes data in memory.
            given: The inputs of `against`, for a run with `data.given` or `data.source`.
            network: For images, a pretrained network's name on the hub, or its folder. "auto" is
                facebook/dinov2-small, or microsoft/resnet-50 if the run was trained on DINOv2.
            resolution: The side at which that sees the images. Papers use 224; by default it is
                twice their own.
            target: For tables, the column to predict.
        """
        with explained():
            n, seed = converted("n", n, Count), converted("seed", seed, Natural)
            resolution = converted(
                "resolution", resolution, Annotated[int, Ge(14), Le(1024)] | None
            )
            return evaluation.full(
                self._trained, n, seed, against, given, network, resolution, target
            )

    def gallery(self, formats: Sequence[str] = ("png",)) -> Path:
        """Draw the gallery, also in these `formats` (svg, pdf), and return its page."""
        from wgan._app import gallery

        with explained():
            return gallery.render(self._trained, formats)

    def export(
        self,
        out: str | Path,
        format: str | None = None,
        overwrite: bool = False,
        any_size: bool = False,
        allow_copies: bool = False,
    ) -> list[Path]:
        """Write the generator for use elsewhere, and return the paths written.

        Args:
            out: An .onnx or .pt2 file, which gets a description beside it; or a folder.
            format: "onnx", "pt2", or "run" for a run folder that samples, and holds no real
                sample, picture or path. By default it is the suffix of `out`.
            overwrite: Whether an earlier file may be replaced.
            any_size: Whether the file takes a map of noise, whose size sets that of the samples.
            allow_copies: Whether to write a model that repeats its training data.
        """
        from wgan._app.export import export

        with explained():
            if not allow_copies and self._trained.copies():
                raise WganError(
                    f"The weights of step {self.step:,} copy the training data, and would give it "
                    "away. Train on more data; or, if that may be shared, add allow_copies=true."
                )
            return export(self._trained, Path(out).expanduser(), format, overwrite, any_size)


def _truncated(sampler: Sampler, truncation: float) -> Sampler:
    if (truncation := converted("truncation", truncation, Annotated[float, Ge(0), Le(1)])) == 1:
        return sampler
    if not isinstance(sampler.generator, StyleGenerator):
        raise WganError("truncation= needs generator=style, which photographs get. Leave it out.")
    sampler = copy.deepcopy(sampler)
    sampler.generator._truncation = truncation
    return sampler


def load(
    path: str | Path,
    *,
    device: str | None = None,
    checkpoint: str | None = None,
    trust: bool = False,
    data_path: str | Path | None = None,
    data: Any = None,
) -> Run:
    """Open a run. Sampling needs no training data.

    Args:
        path: Its folder.
        device: Where samples are made and scored; by default on a GPU, if there is one.
        checkpoint: "auto", "last" or "best"; by default, the run's `evaluation.use`.
        trust: Allows the run to import classes from outside `wgan`, and to download.
        data_path: Where the training data has moved to, for evaluation and the gallery.
        data: The training data, as `fit` was given it, for the same. A run keeps no copy.
    """
    moved = {"path": data if is_path(data) else data_path}
    trained = open_run(path, device or "auto", checkpoint, trust, moved, inputs.in_memory(data))
    return Run(trained, trained.sampler.device if device else CPU)


def fit(
    data: Any = None,
    overrides: Sequence[str] = (),
    *,
    config_dir: str | Path | None = None,
    callback: Callback | None = None,
) -> Run:
    """Train a run. Under torchrun, every process gets it.

    Args:
        data: An array, a tensor, a DataFrame, a torch Dataset or a path; or a tuple of the
            samples, their labels and their conditions, as far as the options ask for those;
            or, with `data.given=true`, of the outcomes and their inputs;
            or, with `data.source=true`, of a map's target and its source.
            The run keeps no copy, so to resume it, pass the same data again.
        overrides: Options, as on the command line.
        config_dir: Another folder to look for YAML files in.
        callback: Called at each validation with the step and its row of the log. Returning False
            ends the run there.
    """
    if isinstance(overrides, str):
        raise WganError(f"overrides must be a list of strings, such as {overrides.split()}.")
    parsed = parse(overrides)
    with explained():
        given = inputs.in_memory(data)
        implied = inputs.implied_overrides(data if given is None else given, parsed)
        return Run(launch([*implied, *parsed], Sources(config_dir), given, callback))
