"""The summaries that TensorBoard shows, as protocol buffers."""

import io
from collections.abc import Mapping
from typing import Any

import yaml
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.hparams import metadata, plugin_data_pb2
from tensorboard.util.tensor_util import make_tensor_proto

from wgan.data._base import Array

_DASHBOARD = {
    "1. Is it learning?": {
        "Validation score (lower is better)": "validation/score",
        "Generator's loss": "loss/generator",
        "Critic's loss": "loss/critic",
        "Gradient norms": "gradient_norm/.*",
    },
    "2. Is the solver healthy?": {"Iterations": "solver/iterations", "Residual": "solver/residual"},
    "3. Where does the time go?": {"Seconds": "time/.*"},
    "4. Is memory flat?": {"Bytes": "memory/.*"},
}
# TensorBoard opens the first two groups in the alphabet, so these curves are written once more.
_IN_FRONT = {
    "validation/score": "1_quality/validation_score",
    "loss/generator": "2_losses/generator",
    "loss/critic": "2_losses/critic",
}
FINAL_METRICS = ("final/validation_score", "final/steps", "final/minutes")


def scalars(values: Mapping[str, float]) -> Summary:
    values = {**values, **{_IN_FRONT[tag]: values[tag] for tag in _IN_FRONT if tag in values}}
    return Summary(value=[{"tag": tag, "simple_value": value} for tag, value in values.items()])


def picture(tag: str, pixels: Array) -> Summary:
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG", compress_level=1)
    height, width = pixels.shape[:2]
    image = {"height": height, "width": width, "encoded_image_string": encoded.getvalue()}
    return Summary(value=[{"tag": tag, "image": image}])


def _for_plugin(plugin: str, tag: str, content: bytes) -> dict[str, Any]:
    about = {"plugin_data": {"plugin_name": plugin}}
    return {"tag": tag, "tensor": make_tensor_proto(content), "metadata": about}


def opening(config: dict[str, Any]) -> Summary:
    """The dashboard's layout, the config as text, and the hyperparameters."""
    layout = layout_pb2.Layout()
    for title, charts in _DASHBOARD.items():
        category = layout.category.add(title=title)
        for name, pattern in charts.items():
            category.chart.add(title=name).multiline.tag.append(pattern)
    lines = yaml.safe_dump(config, sort_keys=False, allow_unicode=True).splitlines()
    summary = Summary(
        value=[
            _for_plugin("custom_scalars", "custom_scalars__config__", layout.SerializeToString()),
            _for_plugin("text", "config", "\n".join(f"    {line}" for line in lines).encode()),
        ]
    )
    # No experiment is described: TensorBoard would take one run's columns for all of a sweep.
    start = plugin_data_pb2.SessionStartInfo()
    for name, value in _hyperparameters(config).items():
        if type(value) in (int, float):
            start.hparams[name].number_value = value
        else:
            start.hparams[name].string_value = str(value)
    content = plugin_data_pb2.HParamsPluginData(session_start_info=start)
    about = metadata.create_summary_metadata(content)
    summary.value.add(
        tag=metadata.SESSION_START_INFO_TAG, metadata=about, tensor=metadata.NULL_TENSOR
    )
    return summary


def _hyperparameters(config: dict[str, Any]) -> dict[str, Any]:
    groups = "objective", "data", "generator", "critic"
    flat = {group: config["choices"][group] for group in groups} | {"seed": config["seed"]}
    for section in ("train", "optimizer", "objective", "generator", "critic"):
        flat |= {f"{section}.{k}": v for k, v in config[section].items() if k != "_target_"}
    flat |= {f"data.{k}": v for k, v in config["data"].items() if k not in ("_target_", "recipe")}
    return {name: value for name, value in flat.items() if value is not None}
