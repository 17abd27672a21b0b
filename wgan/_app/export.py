"""The sampler as an ONNX or `torch.export` file, with a description beside it."""

import copy
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from wgan._app.trained import Trained
from wgan._runs.sampler import Sampler
from wgan._runtime import randomness
from wgan._runtime.errors import WganError, needs_extra
from wgan._runtime.files import replacing, write_atomically
from wgan.data._condition_vectors import VectorLaw


class _WithVectors(nn.Module):
    """Takes the classes, if there are any, and the conditions in the user's units."""

    def __init__(self, sampler: Sampler) -> None:
        super().__init__()
        self.sampler, law = sampler, VectorLaw.of(sampler.spec)
        self.mean, self.scale = nn.Buffer(law.mean), nn.Buffer(law.scale)

    def forward(self, noise: Tensor, *given: Tensor) -> Tensor:
        law = VectorLaw.of(self.sampler.spec)._replace(mean=self.mean, scale=self.scale)
        condition = law.encode(given[0] if len(given) > 1 else None, given[-1])
        return self.sampler(noise, condition.labels)


def _forget_the_device(program: torch.export.ExportedProgram) -> None:
    """Tracing writes the CPU into each move and each check of a tensor."""
    aten = torch.ops.aten
    for node in program.graph.nodes:
        if node.target in (aten.to.dtype_layout, aten._assert_tensor_metadata.default):
            node.kwargs = {key: value for key, value in node.kwargs.items() if key != "device"}
    program.graph_module.recompile()


def export(run: Trained, out: Path) -> list[Path]:
    suffix = out.suffix.lower()
    if suffix not in (".onnx", ".pt2"):
        raise WganError(f"out={out} is no export format. Use .onnx or .pt2.")
    sampler, spec = copy.deepcopy(run.sampler).cpu().eval(), run.kind.spec
    noise, condition = sampler.draw(3, randomness.stream(0, "export"))
    module: nn.Module = sampler
    inputs: dict[str, Any] = {"noise": noise, **condition.tensors()}
    if spec.condition_size:
        module = _WithVectors(sampler)
        classes = {"labels": condition.classes} if spec.classes else {}
        inputs = {"noise": noise, **classes, "conditions": VectorLaw.of(spec).decode(condition)}
    batch = torch.export.Dim("batch")
    shapes: Any = torch.export.ShapesCollection()
    for tensor in inputs.values():
        shapes[tensor] = {0: batch}
    with warnings.catch_warnings(), replacing(out) as scratch:
        warnings.simplefilter("ignore")  # They concern torch's internals, not this model.
        program = torch.export.export(module, tuple(inputs.values()), dynamic_shapes=shapes)
        if suffix == ".pt2":
            _forget_the_device(program)
            with scratch.open("wb") as file:
                torch.export.save(program, file)
        else:
            with needs_extra("export", "ONNX export"):
                import onnxscript  # noqa: F401
            logging.getLogger("torch.onnx").setLevel(logging.ERROR)
            model = torch.onnx.export(
                program, input_names=list(inputs), output_names=["samples"], verbose=False
            )
            assert model is not None
            scratch.write_bytes(model.model_proto.SerializeToString())
    description = {
        "format_version": 1,
        "kind": spec.kind,
        "noise_size": sampler.noise_size,
        "classes": spec.classes,
        "class_shares": spec.class_shares,
        "condition_size": spec.condition_size,
        **run.kind.export_facts(),
    }
    beside = out.with_name(f"{out.name}.json")
    write_atomically(beside, json.dumps(description, indent=2, ensure_ascii=False) + "\n")
    return [out, beside]
