"""The sampler as an ONNX or `torch.export` file, with a description beside it."""

import copy
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from wgan._app import outputs
from wgan._app.handover import hand_over
from wgan._app.trained import Trained
from wgan._runs.ensembles import PairSampler
from wgan._runs.painting import painter_of
from wgan._runs.sampler import Sampler
from wgan._runtime import randomness
from wgan._runtime.errors import WganError, explained
from wgan.data._condition import Condition
from wgan.data._condition_vectors import law_of
from wgan.models import TextureGenerator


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
    is_paired = isinstance(run.sampler, PairSampler)
    painter = painter_of(run.sampler, "any_size=true") if any_size and not is_paired else None
    beside = out.with_name(f"{out.name}.json")
    with (
        outputs.writing(out, run, overwrite) as model,
        outputs.writing(beside, run, overwrite) as description,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")  # They concern torch's internals, not this model.
        (_write_onnx if suffix == "onnx" else _write_program)(model, *_traced(run, any_size))
        text = json.dumps(_description(run, painter), indent=2, ensure_ascii=False)
        description.write_text(text + "\n", "utf-8")
    return [out, beside]


def _traced(run: Trained, any_size: bool) -> tuple[torch.export.ExportedProgram, list[str]]:
    """With the names of its inputs."""
    sampler, spec = copy.deepcopy(run.sampler).cpu().eval(), run.kind.spec
    if isinstance(sampler, PairSampler):
        return _traced_pairs(sampler, any_size), ["noise", "given"]
    noise, condition = sampler.draw(3, randomness.stream(0, "export"))
    inputs, painter, free = {"noise": noise}, None, {}
    if any_size:
        painter = painter_of(sampler, "any_size=true")
        counts = [painter.margin + 2 + axis for axis in range(len(painter.spec.window))]
        inputs["noise"] = torch.zeros(3, *counts, painter.cell_size)
        free = dict.fromkeys(range(1, 1 + len(counts)), torch.export.Dim.DYNAMIC)
        if painter.spec.rhythms:
            inputs["angles"] = torch.zeros(3, len(painter.spec.rhythms))
    if condition.classes is not None:
        inputs["labels"] = condition.classes
    if spec.condition_size:
        inputs["conditions"] = law_of(spec).mean.repeat(3, 1)
    batch = torch.export.Dim("batch")
    shapes: Any = torch.export.ShapesCollection()
    for name, tensor in inputs.items():
        shapes[tensor] = {0: batch} | (free if name == "noise" else {})
    module = _Exported(sampler, [*inputs], painter)
    return torch.export.export(module, tuple(inputs.values()), dynamic_shapes=shapes), list(inputs)


def _traced_pairs(sampler: PairSampler, any_size: bool) -> torch.export.ExportedProgram:
    spec, batch = sampler.spec, torch.export.Dim("batch")
    if any_size:
        raise WganError("A paired run is exported at the size of its training. Leave out any_size.")
    grid = [side // factor for side, factor in zip(spec.window, spec.factors, strict=True)]
    given = torch.zeros(3, *([spec.past] if spec.past else grid), sampler.codec.given_channels)
    noise = torch.zeros(3, *sampler.generator.noise_shape(spec.window))
    return torch.export.export(
        _ExportedPairs(sampler), (noise, given), dynamic_shapes=[{0: batch}] * 2
    )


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


def _description(run: Trained, painter: TextureGenerator | None) -> dict[str, Any]:
    spec, noise = run.kind.spec, dict[str, Any](noise_size=run.sampler.noise_size)
    if isinstance(sampler := run.sampler, PairSampler):
        noise["noise_shape"] = sampler.generator.noise_shape(sampler.spec.window)
    if painter is not None:
        noise = {"noise_size": painter.cell_size, "cell": painter.cell, "margin": painter.margin}
        noise["rhythms"] = len(painter.spec.rhythms)
    return {
        "format_version": 1,
        "kind": spec.kind,
        **noise,
        "classes": spec.classes,
        "class_shares": spec.class_shares,
        "condition_size": spec.condition_size,
        **run.kind.export_facts(),
    }
