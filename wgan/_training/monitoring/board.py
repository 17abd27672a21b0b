"""The summaries that TensorBoard shows, as protocol buffers."""

import io
from collections.abc import Mapping
from typing import Any

import yaml
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2
from tensorboard.util.tensor_util import make_tensor_proto

from wgan.data._base import Array

_DASHBOARD = {
    "1. Is it learning?": {
        "Validation score (lower is better)": "validation/score",
        "Losses": "loss/.*",
        "Gradient norms": "gradient_norm/.*",
    },
    "2. Is the solver healthy?": {"Iterations": "solver/iterations", "Residual": "solver/residual"},
    "3. Where does the time go?": {"Seconds": "time/.*"},
    "4. Is memory flat?": {"Bytes": "memory/.*"},
}
FINAL_METRICS = ("final/validation_score", "final/steps", "final/minutes")


def scalars(values: Mapping[str, float]) -> Summary:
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
    start, experiment = plugin_data_pb2.SessionStartInfo(), api_pb2.Experiment()
    for name, value in _hyperparameters(config).items():
        if type(value) in (int, float):
            experiment.hparam_infos.add(name=name, type=api_pb2.DATA_TYPE_FLOAT64)
            start.hparams[name].number_value = value
        else:
            experiment.hparam_infos.add(name=name, type=api_pb2.DATA_TYPE_STRING)
            start.hparams[name].string_value = str(value)
    for tag in FINAL_METRICS:
        experiment.metric_infos.add().name.tag = tag
    for tag, content in (
        (metadata.EXPERIMENT_TAG, {"experiment": experiment}),
        (metadata.SESSION_START_INFO_TAG, {"session_start_info": start}),
    ):
        about = metadata.create_summary_metadata(plugin_data_pb2.HParamsPluginData(**content))
        summary.value.add(tag=tag, metadata=about, tensor=metadata.NULL_TENSOR)
    return summary


def _hyperparameters(config: dict[str, Any]) -> dict[str, Any]:
    groups = "objective", "data", "generator", "critic"
    flat = {group: config["choices"][group] for group in groups} | {"seed": config["seed"]}
    for section in ("train", "optimizer", "objective", "generator", "critic"):
        flat |= {f"{section}.{k}": v for k, v in config[section].items() if k != "_target_"}
    return {name: value for name, value in flat.items() if value is not None}
