"""A model for use elsewhere: an ONNX or `torch.export` file, or a run folder that only samples."""

import copy
import json
import logging
import math
import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from wgan._app import outputs
from wgan._app.trained import Trained
from wgan._config import build
from wgan._config.editing import SECTIONS
from wgan._runs.checkpoint import Checkpoint
from wgan._runs.ensembles import PairSampler
from wgan._runs.folder import EXPORTED, RunFolder
from wgan._runs.legacy.checkpoints import without_real_conditions
from wgan._runs.moving import MapSampler
from wgan._runs.painting import painter_of
from wgan._runs.sampler import Sampler
from wgan._runtime import WganError, explained, randomness
from wgan.data import Codec, Condition
from wgan.data._condition_vectors import law_of
from wgan.models import StyleGenerator, TextureGenerator

_PATH = re.compile(r"(?:[A-Za-z]:|~\w*|\w+:/)?[/\\].*")


class _Exported(nn.Module):
    """Takes its inputs in the order of their `names`, and the conditions in the user's units."""

    def __init__(
        self, sampler: Sampler, names: list[str], painter: TextureGenerator | None
    ) -> None:
        super().__init__()
        self.sampler, self.names, self.painter = sampler, names, painter
        if sampler.spec.condition_size:
            law = law_of(sampler.spec)
            self.mean, self.scale = nn.Buffer(law.mean), nn.Buffer(law.scale)

    def forward(self, *inputs: Tensor) -> Tensor:
        given = dict(zip(self.names, inputs, strict=True))
        noise, vectors = given["noise"], given.get("conditions")
        vectors = None if vectors is None else ((vectors - self.mean) / self.scale).float()
        labels = Condition(given.get("labels"), vectors).labels
        if self.painter is None:
            return self.sampler(noise, labels)
        painted = self.painter._paint(noise, given.get("angles", noise), labels)
        return self.sampler.codec(painted, noise, labels)


class _ExportedPairs(nn.Module):
    def __init__(self, sampler: PairSampler) -> None:
        super().__init__()
        self.sampler = sampler

    def forward(self, noise: Tensor, given: Tensor) -> Tensor:
        return self.sampler.codec.typed(self.sampler(noise, given), given)


class _Unrounded(Codec):
    """Pixels as floats from 0 to 255, so that a gradient reaches the noise."""

    def forward(self, samples: Tensor, noise: Tensor, labels: Tensor | None) -> Tensor:
        return ((samples + 1) * 127.5).permute(0, 2, 3, 1)


def _forget_the_device(program: torch.export.ExportedProgram) -> None:
    """Tracing writes the CPU into each move and each check of a tensor."""
    aten = torch.ops.aten
    for node in program.graph.nodes:
        if node.target in (aten.to.dtype_layout, aten._assert_tensor_metadata.default):
            node.kwargs = {key: value for key, value in node.kwargs.items() if key != "device"}
    program.graph_module.recompile()


def _forget_the_source(program: torch.export.ExportedProgram) -> None:
    """Tracing notes the file and line of each operation, and keeps its inputs."""
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)
    program.example_inputs = None


def export(
    run: Trained, out: Path, format: str | None, overwrite: bool, any_size: bool
) -> list[Path]:
    if format == "run":
        return hand_over(run, out, overwrite)
    suffix = out.suffix.lower().removeprefix(".")
    if suffix not in ("onnx", "pt2") or format not in (None, suffix):
        raise WganError(
            f"out={out} is no {f'{format} file' if format else 'export format'}. Use .onnx or "
            ".pt2, or format=run for a folder."
        )
    sampler = copy.deepcopy(run.sampler).cpu().eval()
    if suffix == "pt2" and isinstance(sampler.generator, StyleGenerator):
        sampler.codec = _Unrounded()
    model = (_paired_model if isinstance(sampler, PairSampler) else _model)(sampler, any_size)
    beside = out.with_name(f"{out.name}.json")
    with (
        outputs.writing(out, run, overwrite) as file,
        outputs.writing(beside, run, overwrite) as description,
        warnings.catch_warnings(action="ignore"),  # They concern torch's internals, not this model.
    ):
        (_write_onnx if suffix == "onnx" else _write_program)(file, model.traced(), [*model.inputs])
        spec, classes = run.kind.spec, ("classes", "class_shares", "condition_size")
        facts = {"format_version": 1, "kind": spec.kind, **model.facts}
        facts |= {name: getattr(spec, name) for name in classes} | run.kind.export_facts()
        description.write_text(json.dumps(facts, indent=2, ensure_ascii=False) + "\n", "utf-8")
    return [out, beside]


class _Model(NamedTuple):
    """What is exported: a module, examples of its inputs, and what its description says of them."""

    module: nn.Module
    inputs: dict[str, Tensor]
    facts: dict[str, Any]
    free_axes: dict[str, dict[int, Any]]  # By input: those of any size, beside the batch's.

    def traced(self) -> torch.export.ExportedProgram:
        batch = torch.export.Dim("batch")
        shapes: Any = torch.export.ShapesCollection()
        for name, tensor in self.inputs.items():
            shapes[tensor] = {0: batch} | self.free_axes.get(name, {})
        return torch.export.export(self.module, tuple(self.inputs.values()), dynamic_shapes=shapes)


def _model(sampler: Sampler, any_size: bool) -> _Model:
    painter = painter_of(sampler, "any_size=true") if any_size else None
    if isinstance(sampler, MapSampler):
        example = torch.zeros(3, *sampler.spec.shape, dtype=torch.float64)
        return _Model(sampler, {"given": example.to(sampler(example).dtype)}, {"noise_size": 0}, {})
    noise, condition, _ = sampler.draw(3, randomness.stream(0, "export"))
    inputs, facts, counts = {"noise": noise}, {"noise_size": sampler.noise_size}, []
    if painter:
        counts = [painter.margin + 2 + axis for axis in range(len(painter.spec.window))]
        inputs["noise"], rhythms = (
            torch.zeros(3, *counts, painter.cell_size),
            len(painter.spec.rhythms),
        )
        facts = {"noise_size": painter.cell_size, "cell": painter.cell, "margin": painter.margin}
        facts["rhythms"] = rhythms
        if rhythms:
            inputs["angles"] = torch.zeros(3, rhythms)
    if condition.classes is not None:
        inputs["labels"] = condition.classes
    if sampler.spec.condition_size:
        inputs["conditions"] = law_of(sampler.spec).mean.repeat(3, 1)
    free = dict.fromkeys(range(1, 1 + len(counts)), torch.export.Dim.DYNAMIC)
    return _Model(_Exported(sampler, [*inputs], painter), inputs, facts, {"noise": free})


def _paired_model(sampler: Any, any_size: bool) -> _Model:
    spec, size, free = sampler.spec, sampler.spec.window, dict[str, dict[int, Any]]()
    facts = {"noise_size": sampler.noise_size, "noise_shape": sampler.generator.noise_shape(size)}
    if any_size:
        if spec.past or not spec.stationary:
            raise WganError("This run takes inputs of one size only. Leave out any_size.")
        cell = math.lcm(sampler.generator.cell, sampler.generator.step[1] ** 2, *spec.factors)
        size, facts = [cell * (3 + axis) for axis in range(len(size))], {"cell": cell}
        facts["noise_size"], free = spec.outputs, {"noise": {}, "given": {}}
        for axis, factor in enumerate(spec.factors):
            cells = torch.export.Dim(f"cells_{axis}", min=2)
            free["noise"][2 + axis], free["given"][1 + axis] = cell * cells, cell // factor * cells
    grid = [side // factor for side, factor in zip(size, spec.factors, strict=True)]
    inputs = {
        "noise": torch.zeros(3, *sampler.generator.noise_shape(size)),
        "given": torch.zeros(
            3, *([spec.past] if spec.past else grid), sampler.codec.given_channels
        ),
    }
    return _Model(_ExportedPairs(sampler), inputs, facts, free)


def _write_program(path: Path, program: torch.export.ExportedProgram, inputs: list[str]) -> None:
    _forget_the_device(program)
    _forget_the_source(program)
    with path.open("wb") as file:
        torch.export.save(program, file)


def _write_onnx(path: Path, program: torch.export.ExportedProgram, inputs: list[str]) -> None:
    with explained():
        from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    model = torch.onnx.export(program, input_names=inputs, output_names=["samples"], verbose=False)
    assert model is not None
    ClearMetadataAndDocStringPass()(model.model)  # The metadata names the files of the source.
    path.write_bytes(model.model_proto.SerializeToString())


def hand_over(run: Trained, out: Path, overwrite: bool) -> list[Path]:
    """It holds no real sample, picture or path.

    The critic stays behind too: it tells training samples from others best.
    """
    spec, meta = without_real_conditions(run.kind.spec), run.folder.meta()
    weights = {name: value.cpu() for name, value in run.sampler.generator.state_dict().items()}
    saved = Checkpoint(run.step, weights, {}, spec, run.kind.codec.settings(), critic_role=None)
    config = {key: _without_paths(run.config[key]) for key in (*SECTIONS, "choices", "seed")}
    config |= {"init": None, "device": "auto", "evaluation": config["evaluation"] | {"use": "last"}}
    if "path" in config["data"]:
        config["data"]["path"] = None
    if key := build.inputs_option(config):
        config["data"][key] = True
    facts = {key: meta[key] for key in ("versions", "data_fingerprint")}
    with outputs.writing(out, run, overwrite, is_folder=True) as scratch:
        folder = RunFolder(scratch)
        folder.begin(
            config, facts | {"status": EXPORTED, "first_format": run.folder.first_format()}
        )
        folder.save_checkpoint(saved, keep=1)
    return [out]


def _without_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_without_paths, value)]
    is_path = isinstance(value, str) and len(value) > 2 and _PATH.fullmatch(value)
    return re.split(r"[/\\]", value.rstrip("/\\"))[-1] if is_path else value
