import json

import numpy as np
import pytest
import torch
from support import KINDS, ROOT, some_data
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import wgan
from wgan._runtime import randomness
from wgan.data._condition_vectors import law_of


class OneDevice(TorchDispatchMode):
    """Meta tensors put up with some operands on the CPU; those of a GPU do not."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves(args) if torch.is_tensor(each) and each.ndim]
        assert len({each.device for each in tensors}) <= 1, func
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    ("kind", "labelled", "suffix"),
    [
        ("images", False, "onnx"),
        *((kind, True, "onnx") for kind in ("points", "signals")),
        *((kind, True, "pt2") for kind in KINDS if kind != "signals"),
    ],
)
def test_an_export_gives_the_samples(fit, kind, labelled, suffix):
    data, options = some_data(kind, labelled)
    run = fit(data, *options)
    sampler = run._trained.sampler
    noise, condition, _ = sampler.draw(sampler.block_size, randomness.stream(5, "sample", 0))
    if suffix == "onnx":
        runtime = pytest.importorskip("onnxruntime", reason="needs the export extra")
    model, beside = run.export(f"generator.{suffix}")
    described = json.loads(beside.read_text())
    assert described["noise_size"] == noise.shape[1]
    if suffix == "onnx":
        session = runtime.InferenceSession(model)
    else:
        program = torch.export.load(model).module()
    for count in (1, 50):
        inputs = {"noise": noise[:count]} | (
            {"labels": condition[:count].classes} if labelled else {}
        )
        if described["condition_size"]:
            law = law_of(sampler.spec)
            vectors = condition[:count].vectors * law.scale + law.mean
            inputs |= {"labels": condition[:count].classes, "conditions": vectors}
        if suffix == "onnx":
            (got,) = session.run(None, {k: v.numpy() for k, v in inputs.items()})
        else:
            got = program(*inputs.values()).numpy()
        expected = run.sample(count, seed=5)
        if kind == "table":
            names = np.array(described["columns"][3]["categories"])
            assert list(names[got[:, 3].astype(int)]) == list(expected["school"])
            got, expected = got[:, [1, 2, 4]], expected[["height", "gain", "years"]].to_numpy(float)
        assert got.dtype == expected.dtype
        np.testing.assert_allclose(
            got.astype(float), expected, rtol=1e-5, atol=1 if kind == "images" else 1e-4
        )
    if suffix == "pt2":
        moved = program.to("meta")
        with OneDevice():
            assert moved(*(each.to("meta") for each in inputs.values())).is_meta


@pytest.mark.parametrize(
    ("name", "any_size"), [("rhythm", False), ("phases", True), ("downscaling", False)]
)
def test_a_program_runs_on_another_device(name, any_size):
    model, _ = wgan.load(ROOT / "tests/fixtures/format-6" / name).export("a.pt2", any_size=any_size)
    program = torch.export.load(model)
    wanted = program.graph_signature.user_inputs
    shapes = [node.meta["val"].shape for node in program.graph.nodes if node.name in wanted]
    inputs = [
        torch.zeros([side if type(side) is int else 16 for side in shape], device="meta")
        for shape in shapes
    ]
    moved = program.module().to("meta")
    with OneDevice():
        assert moved(*inputs).is_meta
