"""The config of an earlier format, with the values that keep its run as it was."""

import re
from typing import Any

from wgan._runs.legacy import sources

_MOVED = r"^wgan\._runs\.legacy\.(changes|critics|generators)\."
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
    # A run that format 6 resumed names these in the modules that they had then.
    for node in (
        config["generator"],
        config["critic"],
        *config["objective"].get("terms", {}).values(),
    ):
        node["_target_"] = re.sub(_MOVED, "wgan._runs.legacy.components.", node["_target_"])
    generator = config["generator"]
    if generator["_target_"] == "wgan.models.WarpGenerator" and (
        version < 6 or "knots" in generator
    ):
        generator["_target_"] = "wgan._runs.legacy.components.WarpGenerator"
    return config


def _from_format_5(config: dict[str, Any]) -> None:
    data = config["data"]
    package, _, source = data["_target_"].rpartition(".")
    if package == "wgan.data" and source in sources.__all__:
        read_as_today = source == "TableSource" and data.pop("reader") == 2
        data["_target_"] = data["_target_"] if read_as_today else f"{sources.__name__}.{source}"
    if config["critic"]["_target_"] == "wgan.models.GridCritic":
        config["critic"]["_target_"] = "wgan._runs.legacy.components.GridCritic"
    config["objective"] = _as_terms(config)


def _as_terms(config: dict[str, Any]) -> dict[str, Any]:
    objective, train, data = config["objective"], config["train"], config["data"]
    terms: dict[str, dict[str, Any]] = {}
    if objective["_target_"] == "wgan.objectives.CriticDrift":
        has_only_a_condition = data.get("condition") and not data.get("label")
        objective, terms = {}, _critic_drift_terms(objective, bool(has_only_a_condition))
    terms["marginals"] = {"_target_": "Marginals", "weight": train.pop("column_weight")}
    terms["likelihood"] = {"_target_": "Likelihood", "weight": train.pop("likelihood_weight")}
    homes = {"changes": "wgan._runs.legacy.components"}
    kept = {
        name: term | {"_target_": f"{homes.get(name, 'wgan.objectives')}.{term['_target_']}"}
        for name, term in terms.items()
        if term["weight"]
    }
    return objective | {"transport_every": train.pop("transport_every"), "terms": kept}


def _critic_drift_terms(given: dict[str, Any], has_only_a_condition: bool) -> dict[str, Any]:
    """One class held five terms. Its `class_gain` applied to any condition."""
    option = given.get
    shared: dict[str, Any] = {
        "epsilon": option("epsilon", 0.05),
        "independent": option("independent", False),
    }
    hidden, gain = option("hidden_weight", 10.0), option("class_gain", 1.0)
    # The critic played its game for the hidden layers' sake too, even if the generator did not.
    features = option("feature_weight", 1.0) or (1e-30 if hidden else 0.0)
    score = option("score_weight", 1.0) * (gain if has_only_a_condition else 1)
    samples: dict[str, Any] = {
        "weight": option("sample_weight", 0.0),
        "independent": shared["independent"],
        **{name: given[name] for name in ("subsets", "subset_size") if name in given},
        **{
            name: given[f"sample_{name}"]
            for name in ("cost", "epsilon", "annealing", "iterations")
            if f"sample_{name}" in given
        },
    }
    return {
        "features": {
            "_target_": "FeatureDivergence",
            "weight": features,
            "critic_weight": 1.0,
            **shared,
        },
        "hidden": {"_target_": "HiddenDrift", "weight": hidden, **shared},
        "samples": {"_target_": "Drift", **samples},
        "changes": {"_target_": "Changes", "weight": option("change_weight", 0.0)},
        "score": {"_target_": "ScoreGap", "weight": score, "class_gain": gain},
    }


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
