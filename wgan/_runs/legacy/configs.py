"""The config of an earlier format, with the values that keep its run as it was."""

from typing import Any

from wgan._runs.legacy import sources

_FILE_SOURCES = [
    f"wgan.data.{name}" for name in ("ArraySource", "ImageSource", "Mnist", "FashionMnist")
]


def migrated(config: dict[str, Any], version: int) -> dict[str, Any]:
    if version < 2:
        _from_format_1(config)
    if version < 3:
        config["train"].setdefault("chroma_noise", 0.0)
        config["train"].setdefault("deterministic", True)
        config["train"].setdefault("solver_iterations", None)
        config["train"].setdefault("cuda_graph", False)
    if version < 4:
        config.setdefault("init", None)
        config["choices"].setdefault("optimizer", None)
        if config["data"]["_target_"] in _FILE_SOURCES[:2]:
            config["data"].setdefault("condition", False)
    if version < 5:
        config["train"].setdefault("transport_every", 1)
        if config["data"]["_target_"] == "wgan.data.TableSource":
            before = {"drop": [], "rules": [], "find_rules": False, "reader": 1}
            config["data"] = before | config["data"]
    if version < 6:
        _from_format_5(config)
    return config


def _from_format_5(config: dict[str, Any]) -> None:
    data, objective = config["data"], config["objective"]
    package, _, source = data["_target_"].rpartition(".")
    if package == "wgan.data" and source in sources.__all__:
        read_as_today = source == "TableSource" and data.pop("reader") == 2
        data["_target_"] = data["_target_"] if read_as_today else f"{sources.__name__}.{source}"
    if data.get("condition") and not data.get("label") and "class_gain" in objective:
        objective["score_weight"] *= objective["class_gain"]  # It applied to any condition.


def _from_format_1(config: dict[str, Any]) -> None:
    data, evaluation, choices = config["data"], config["evaluation"], config["choices"]
    had_default_patience = (choices["recipe"], evaluation["patience"]) == ("table", 5)
    choices.setdefault("default_patience", had_default_patience)
    config["train"].setdefault("column_weight", 0.0)
    evaluation.setdefault("score", "sliced_w2")
    if data["_target_"] == "wgan.data.ArraySource":
        data.setdefault("normal_scores", False)
    if data["_target_"] == "wgan.data.ImageSource":
        data.setdefault("stretch", False)
        data.setdefault("classes_from", "folder")
    if data["_target_"] in _FILE_SOURCES and data.get("label") == "0":
        data["label"] = False
