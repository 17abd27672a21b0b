"""The summaries that TensorBoard shows."""

import io
from collections.abc import Mapping
from typing import Any

import yaml
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import summary

from wgan.data._base import Array

_DASHBOARD = {
    "1. Is it learning?": {
        "Validation score, beside the start's and real data's (lower is better)": "validation/.*",
        "Generator's loss": "loss/generator",
        "Critic's loss": "loss/critic",
        "Terms of the generator's loss": "loss/(?!generator$|critic$).*",
        "Gradient norms": "gradient_norm/.*",
    },
    "2. Is the solver healthy?": {"Iterations": "solver/iterations", "Residual": "solver/residual"},
    "3. Where does the time go?": {"Seconds": "time/.*"},
    "4. Is memory flat?": {"Bytes": "memory/.*"},
}
QUALITY = "1_quality/validation_score"
# TensorBoard opens the first two groups in the alphabet, so these curves are written once more.
_IN_FRONT = {
    "validation/score": QUALITY,
    "loss/generator": "2_losses/generator",
    "loss/critic": "2_losses/critic",
}
FINAL_METRICS = ("final/validation_score", "final/steps", "final/minutes")


def scalars(values: Mapping[str, float]) -> Summary:
    values = {**values, **{_IN_FRONT[tag]: values[tag] for tag in _IN_FRONT if tag in values}}
    return Summary(value=[{"tag": tag, "simple_value": value} for tag, value in values.items()])


def picture(tag: str, pixels: Array) -> Summary:
    image, encoded = Image.fromarray(pixels).convert("RGB"), io.BytesIO()
    image.save(encoded, "PNG", compress_level=1)
    size = {"height": image.height, "width": image.width, "colorspace": 3}
    content = Summary.Image(**size, encoded_image_string=encoded.getvalue())
    return Summary(value=[Summary.Value(tag=tag, image=content)])


def opening(config: dict[str, Any]) -> list[Summary]:
    """The dashboard's layout, the config as text, and the hyperparameters."""
    layout = {
        title: {name: ["Multiline", [pattern]] for name, pattern in charts.items()}
        for title, charts in _DASHBOARD.items()
    }
    lines = yaml.safe_dump(config, sort_keys=False, allow_unicode=True).splitlines()
    groups = "objective", "data", "generator", "critic"
    options = {group: config["choices"][group] for group in groups} | {"seed": config["seed"]}
    options |= flattened({name: config[name] for name in ("train", "optimizer", *groups)})
    plain = {
        k: v if type(v) in (int, float) else str(v) for k, v in options.items() if v is not None
    }
    # No experiment is described: TensorBoard would take one run's columns for all of a sweep.
    _, start, _ = summary.hparams(plain, {})
    text = summary.text("config", "\n".join(f"    {line}" for line in lines))
    return [summary.custom_scalars(layout), text, start]


def flattened(node: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Its options under their dotted names."""
    flat: dict[str, Any] = {}
    for key, value in node.items():
        if key not in ("_target_", "recipe"):
            name = f"{prefix}{key}"
            flat |= flattened(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat
