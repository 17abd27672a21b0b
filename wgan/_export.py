"""The sampler as an ONNX or `torch.export` file, with a description beside it."""

import copy
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import torch

from wgan import _rng
from wgan._errors import WganError, needs_extra
from wgan._run import replacing, write_atomically
from wgan._sampler import Sampler
from wgan.data._table.codec import TableCodec


def export(sampler: Sampler, out: Path) -> list[Path]:
    suffix = out.suffix.lower()
    if suffix not in (".onnx", ".pt2"):
        raise WganError(f"out={out} is no export format. Use .onnx or .pt2.")
    sampler = copy.deepcopy(sampler).cpu().eval()
    noise, labels = sampler.draw(3, _rng.stream(0, "export"))
    inputs = {"noise": noise} | ({} if labels is None else {"labels": labels})
    batch = torch.export.Dim("batch")
    shapes = {name: {0: batch} for name in inputs}
    with warnings.catch_warnings(), replacing(out) as scratch:
        warnings.simplefilter("ignore")  # They concern torch's internals, not this model.
        program = torch.export.export(sampler, tuple(inputs.values()), dynamic_shapes=shapes)
        if suffix == ".pt2":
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
    beside = out.with_name(f"{out.name}.json")
    write_atomically(beside, json.dumps(_description(sampler), indent=2, ensure_ascii=False) + "\n")
    return [out, beside]


def _description(sampler: Sampler) -> dict[str, Any]:
    spec = sampler.spec
    described: dict[str, Any] = {
        "format_version": 1,
        "kind": spec.kind,
        "noise_size": sampler.noise_size,
    }
    described |= {"classes": spec.classes, "class_shares": spec.class_shares}
    if isinstance(sampler.codec, TableCodec):
        fields = "name", "kind", "categories", "decimals"
        described["columns"] = [
            {f: getattr(column, f) for f in fields} for column in sampler.codec.columns
        ]
    return described
