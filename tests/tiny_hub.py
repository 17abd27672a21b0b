"""A cache of the hub with a tiny DINOv2, so that no test downloads or waits for the real one."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file

WIDTH, BLOCKS, PATCH = 16, 4, 14
CONFIG = {
    "model_type": "dinov2",
    "hidden_size": WIDTH,
    "num_hidden_layers": BLOCKS,
    "num_attention_heads": 2,
    "patch_size": PATCH,
    "image_size": 5 * PATCH,
}


def shapes():
    layers = {"embeddings.patch_embeddings.projection": (WIDTH, 3, PATCH, PATCH)}
    norms, others = ["layernorm"], {"embeddings.position_embeddings": (1, 26, WIDTH)}
    others |= {"embeddings.cls_token": (1, 1, WIDTH), "embeddings.mask_token": (1, WIDTH)}
    for at in (f"encoder.layer.{block}." for block in range(BLOCKS)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{at}attention.{name}"] = WIDTH, WIDTH
        layers |= {f"{at}mlp.fc1": (4 * WIDTH, WIDTH), f"{at}mlp.fc2": (WIDTH, 4 * WIDTH)}
        others |= {f"{at}layer_scale{k}.lambda1": (WIDTH,) for k in (1, 2)}
        norms += [f"{at}norm1", f"{at}norm2"]
    layers |= dict.fromkeys(norms, (WIDTH,))
    biases = {f"{name}.bias": shape[:1] for name, shape in layers.items()}
    return {f"{name}.weight": shape for name, shape in layers.items()} | biases | others


def write_network(folder):
    rng = torch.Generator().manual_seed(0)
    weights = {
        name: torch.randn(shape, generator=rng) / torch.Size(shape[1:]).numel() ** 0.5
        for name, shape in shapes().items()
    }
    folder.mkdir(parents=True)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return folder


def write_cache(folder):
    """The same network stands in for the one that scores runs which were trained on DINOv2."""
    for name in ("facebook--dinov2-small", "microsoft--resnet-50"):
        model = Path(folder, f"models--{name}")
        write_network(model / "snapshots" / ("0" * 40))
        (model / "refs").mkdir()
        (model / "refs/main").write_text("0" * 40)
