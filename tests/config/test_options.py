from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from support import OBJECTIVES, ROOT, blobs, choices, rows, some_data

import wgan
from wgan import WganError
from wgan._config import build
from wgan._config.compose import compose
from wgan._config.overrides import parse
from wgan._config.schema import arguments_of
from wgan._config.sources import Sources


def config(*overrides):
    return compose(parse(overrides))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.stpes=3", "Did you mean train.steps"),
        ("+train.stpes=3", "Did you mean train.steps"),
        ("trian.steps=3", "Did you mean train.steps"),
        ("sed=3", "Did you mean seed"),
        ("objective=emdd", "Did you mean emd"),
        ("objective.epsilo=1", "Did you mean objective.epsilon"),
        ("critic.widht=1", "Did you mean critic.widths"),
        ("optimizer.lr=nan", "optimizer.lr=nan.*finite"),
        ("optimizer.betas=[0,1]", "optimizer.betas"),
        ("objective.epsilon=-1", "objective.epsilon=-1"),
        ("train.steps=1.5", "train.steps=1.5"),
        ("train.steps=true", "train.steps=True"),
        ("train.batch_size=1", "train.batch_size=1"),
        ("train=3", "section"),
        ("seed=-1", "seed=-1"),
        ("seed=1,2", "-m"),
        ("seed", "key=value"),
        ("device=cuda:99", "device=cuda:99 is not available"),
        ("device=tpu", "device=tpu"),
        ("data=array", "data.path is missing"),
        ("generator=conv", "for images"),
        ("train.augment=[flip]", "images only"),
        ("resume=true", "no run at"),
        ("hydra.job.chdir=true", "run="),
        ("optimizer=adamm", "Did you mean adam"),
        ("optimizer.lrr=1", "Did you mean optimizer.lr"),
        ("~train.stpes", "Did you mean train.steps"),
        ("~train.batch_size", "train.batch_size is missing"),
        ("init=absent", "no run at absent. Check init="),
    ],
)
def test_a_bad_option_is_named_before_anything_is_written(fit, override, message):
    with pytest.raises(WganError, match=message):
        fit(None, override)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["données.npy", "a (1).npy", "step=5.npy", "a,b [c] ${d}'.npy"])
def test_any_file_name_is_a_path(fit, name):
    np.save(name, blobs()[0])
    run = fit(None, "data=array", f"data.path={name}", f"run={name}.run")
    assert run.path == Path(f"{name}.run") and "w2" in wgan.load(run.path).evaluate()["metrics"]


def test_numbers_as_people_type_them():
    settings = build.settings(config("train.steps=1e4", "optimizer.betas=[0,0.9]"), trust=False)
    assert settings.train.steps == 10_000 and type(settings.optimizer.betas[0]) is float


def test_data_chooses_the_recipe_and_overrides_win():
    tuned = config("data=fashion_mnist", "objective=wgan_gp")
    assert tuned["choices"]["generator"] == "sketch" and tuned["train"]["batch_size"] == 32
    changed = config(
        "data=mnist", "generator=mlp", "train.steps=5", "optimizer.critic_lr=${optimizer.eps}"
    )
    assert changed["choices"]["generator"] == "mlp" and changed["train"]["minutes"] is None
    assert changed["optimizer"]["critic_lr"] == 1e-8
    assert config("data=table", "data.types.Mass (g)=integer")["data"]["types"] == {
        "Mass (g)": "integer"
    }


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/recipe/*.yaml")), ids=lambda p: p.stem)
def test_every_default_has_a_budget_in_steps(path):
    assert config(f"recipe={path.stem}")["train"]["steps"] >= 1000


@pytest.mark.parametrize("primary", [False, True])
@pytest.mark.parametrize(
    ("written", "budget"),
    [
        ({}, (8000, 5)),
        ({"minutes": 20}, (None, 20)),
        ({"steps": 9}, (9, None)),
        ({"minutes": 20, "steps": 8000}, (8000, 20)),
    ],
)
def test_a_budget_in_a_users_file_replaces_the_default(primary, written, budget):
    Path("conf/experiment").mkdir(parents=True)
    Path("conf/mine.yaml").write_text(f"defaults: [train, _self_]\ntrain: {written}")
    Path("conf/experiment/mine.yaml").write_text(f"# @package _global_\ntrain: {written}")
    given = parse(["data=fields", *["experiment=mine"] * (not primary)])
    train = compose(given, Sources("conf", "mine" if primary else "train"))["train"]
    assert (train["steps"], train["minutes"]) == budget


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("configs/data/*.yaml")), ids=lambda path: path.stem
)
def test_every_data_config_builds(path):
    composed = config(f"data={path.stem}")
    assert (
        build.source(composed, Path(), trust=False) and build.settings(composed, trust=False).train
    )


@pytest.mark.parametrize("name", choices("data"))
def test_our_files_list_every_option_since_others_are_refused(name):
    composed = config(f"data={name}")
    settings = build.settings(composed, trust=False)
    built = vars(settings) | {"data": build.source(composed, Path(), trust=False)}
    for section in ("train", "optimizer", "checkpoint", "log", "evaluation", "data"):
        options = arguments_of(type(built[section])).keys() - {"make"}
        assert options <= composed[section].keys()


def test_bfloat16_and_speed_over_repeatability_reach_the_layers(fit):
    cudnn, seen = torch.backends.cudnn, set()

    def watch(module, inputs, output):
        if isinstance(module, torch.nn.Conv2d) and module.training:
            seen.add((output.dtype, cudnn.benchmark, cudnn.deterministic))

    data, options = some_data("images", labelled=False)
    fast = "train.precision=bfloat16", "train.deterministic=false"
    with torch.nn.modules.module.register_module_forward_hook(watch):
        run = fit(data, *options, *fast)
    assert seen == {(torch.bfloat16, True, False)} and not cudnn.benchmark
    assert run.sample(2).shape[1:3] == data.shape[1:3]


def test_the_pot_example(fit):
    composed = config("experiment=pot_example")
    assert composed["train"]["batch_size"] == 500 and composed["optimizer"]["lr"] == 1.9e-4
    run = fit(None, "experiment=pot_example")
    assert [tuple(layer.weight.shape) for layer in run._trained.sampler.generator.layers] == [
        (200, 2),
        (500, 200),
        (2, 500),
    ]


def test_the_example_of_the_manual_and_trust(fit, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs/example")
    options = "data=helix", "generator=shallow", "objective=cityblock", "objective.weight=2"
    run = fit(None, *options, config_dir=ROOT / "docs/example/conf")
    assert rows(run.path)[0]["loss/generator"] == 2 * rows(run.path)[0]["mine/cost"]
    with pytest.raises(WganError, match=r"mine\.Shallow.*trust=true"):
        wgan.load(run.path)
    assert wgan.load(run.path, trust=True).sample(4).shape == (4, 3)


@pytest.mark.parametrize("data", ["ring", "gaussians8", "array", "table", "images", "fields"])
def test_an_objective_changes_no_network(data):
    default, *others = (
        config(f"data={data}", f"objective={name}") for name in OBJECTIVES[:1] + OBJECTIVES[-2:]
    )
    for other in others:
        assert (other["generator"], other["critic"]) == (default["generator"], default["critic"])
        assert other["objective"]["terms"].keys() == {other["choices"]["objective"]}


def test_no_objective_names_a_network():
    for name in OBJECTIVES:
        tuning = (
            yaml.safe_load((ROOT / f"configs/objective/{name}.yaml").read_text())["tuning"] or {}
        )
        assert all(own.keys() <= {"objective", "train", "optimizer"} for own in tuning.values())


@pytest.mark.parametrize("recipe", choices("recipe"))
def test_a_recipe_says_what_a_default_run_uses(recipe):
    said = yaml.safe_load((ROOT / f"configs/recipe/{recipe}.yaml").read_text())
    used = config(f"recipe={recipe}")
    assert said["defaults"] == [
        {f"override /{name}": used["choices"][name]} for name in ("generator", "critic")
    ]
    assert said["default_objective"] == used["objective"]
    for section in ("train", "optimizer", "evaluation"):
        assert said[section].items() <= used[section].items()
    assert {"steps", "minutes", "batch_size"} <= said["train"].keys() and "lr" in said["optimizer"]
