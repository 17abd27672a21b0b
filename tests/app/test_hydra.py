import csv
import json
import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import yaml
from support import ENVIRONMENT, QUIET, blobs, command, require, rows

import wgan
from wgan._runtime import errors
from wgan._runtime.machine import usable_cores

SMALL = [*QUIET, "train.steps=3", "train.batch_size=16"]
GLOBAL = "# @package _global_\n"


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def jobs(folder):
    return sorted(path.name for path in Path(folder).glob("[0-9]*"))


def config(run):
    return yaml.safe_load(Path(run, "config.yaml").read_text())


def plugin(name):
    require(find_spec("hydra_plugins") and find_spec(f"hydra_plugins.hydra_{name}"), "sweeps")


def test_a_sweep_keeps_its_folder_names_and_any_file_name(call):
    for name in ("a (1).npy", "é's.npy"):
        np.save(name, blobs()[0])
    varied = "data.path=a (1).npy,é's.npy", "optimizer.betas=[0,0.9],[0.5,0.9]"
    call("train", "-m", "run=my sweep, 1", "data=array", *varied, *SMALL)
    assert jobs("my sweep, 1")[::3] == [
        "0-data.path=a_1_.npy,optimizer.betas=_0,_0.9_",
        "3-data.path=é_s.npy,optimizer.betas=_0.5,_0.9_",
    ]
    last = config(Path("my sweep, 1", jobs("my sweep, 1")[3]))
    assert last["data"]["path"].endswith("é's.npy") and last["optimizer"]["betas"] == [0.5, 0.9]
    assert {path.name for path in Path().iterdir()} == {"a (1).npy", "é's.npy", "my sweep, 1"}


def test_parallel_jobs_share_the_cores_and_outlive_a_failure():
    plugin("joblib_launcher")
    options = "-m", "hydra/launcher=joblib", "run=s", "generator=conv,mlp"
    result = command("wgan.train", *options, *SMALL)
    assert "1 of 2 jobs" in result.stderr and "Traceback" not in result.stderr
    meta = json.loads(Path("s/1-generator=mlp/meta.json").read_text())
    assert meta["status"] == "finished" and meta["threads"] == max(1, usable_cores() // 2)


SBATCH = """#!/bin/bash
cp "$1" submitted.sh
export SLURM_JOB_ID=7
(
  for _ in $(seq 100); do [ -e s/.submitit/7/7_submitted.pkl ] || sleep 0.2; done
  PYTHONPATH=$PWD/killer:$PYTHONPATH bash submitted.sh
  bash submitted.sh
) > job.log 2>&1 &
echo Submitted batch job 7
"""
SRUN = """#!/bin/bash
while [[ $1 != *python* ]]; do shift; done
exec "$@"
"""
KILLER = """import os
from wgan._training.step import Step
run = Step.__call__
Step.__call__ = lambda self, progress: os._exit(9) if self.state.step == 2 else run(self, progress)
"""


def test_slurm_gets_a_script_and_a_requeued_job_resumes(monkeypatch):
    plugin("submitit_launcher")
    write("killer/sitecustomize.py", KILLER)
    for name, text in (("sbatch", SBATCH), ("srun", SRUN), ("sacct", "#!/bin/sh\n")):
        write(f"bin/{name}", text)
        Path("bin", name).chmod(0o755)
    monkeypatch.setitem(ENVIRONMENT, "PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    slurm = "hydra/launcher=submitit_slurm", "hydra.launcher.partition=long"
    result = command("wgan.train", "-m", *slurm, "run=s", "checkpoint.every=1", *SMALL)
    assert result.returncode == 0, result.stderr
    assert "#SBATCH --partition=long" in Path("submitted.sh").read_text()
    assert "from step 2" in Path("job.log").read_text()
    assert [row["step"] for row in rows("s/0")] == [1, 2, 3]


def test_optuna_searches_on_the_validation_score_and_the_page_names_the_best(call):
    plugin("optuna_sweeper")
    search = "hydra/sweeper=optuna", "hydra.sweeper.n_trials=3", "optimizer.lr=interval(1e-4,1e-1)"
    stored = "hydra.sweeper.storage=sqlite:///o.db"
    call("train", "-m", *search, stored, "run=s", *SMALL, "evaluation.count=1")
    assert Path("o.db").stat().st_size
    scores = {name: wgan.load(Path("s", name)).validation_score for name in jobs("s")}
    best = min(scores, key=scores.get)
    found = yaml.safe_load(Path("s/optimization_results.yaml").read_text())
    assert len(set(scores.values())) == 3 and found["best_value"] == scores[best]
    assert found["best_params"] == {"optimizer.lr": config(Path("s", best))["optimizer"]["lr"]}
    call("gallery", f"run=s/{best}")
    call("gallery", "run=s")
    page = Path("s/gallery/index.html").read_text()
    assert f"is {best}," in page and f'href="../{best}/gallery/index.html"' in page
    assert "options.png" in page and "validation split" in page
    call("train", "-m", *search, "run=s", *SMALL, "evaluation.count=1", "resume=true")
    assert jobs("s") == list(scores)


def test_a_folder_of_runs_is_grouped_by_what_differs(fit, call, capsys):
    np.save("x.npy", blobs()[0])
    for index, (rate, seed) in enumerate([(0.1, 0), (0.1, 1), (0.2, 0)]):
        fit("x.npy", f"run=all/{index}", f"optimizer.lr={rate}", f"seed={seed}")
    shutil.move("x.npy", "moved.npy")
    call("gallery", "run=all", "data.path=moved.npy", "checkpoint=best")
    table = list(csv.DictReader(Path("all/gallery/summary.csv").read_text().splitlines()))
    assert [(row["setting"], row["jobs"]) for row in table] == [
        ("optimizer.lr=0.1", "2"),
        ("optimizer.lr=0.2", "1"),
    ]
    assert table[0]["w2_mean"] and "no best checkpoint" in capsys.readouterr().err


@pytest.mark.parametrize("flag", ["--config-dir", "--config-path"])
def test_a_primary_config_of_ones_own(call, flag):
    write("conf/mine.yaml", "defaults: [train, {override data: moons}, _self_]\nrun: a\nseed: 4\n")
    call("train", flag, "conf", "--config-name", "mine", *SMALL)
    assert (config("a")["seed"], config("a")["choices"]["generator"]) == (4, "mixture")


def test_an_experiment_may_name_its_run_resume_and_sweep(call):
    write("conf/experiment/one.yaml", GLOBAL + "run: runs/${seed}\nseed: 5\n")
    write("conf/experiment/more.yaml", GLOBAL + "run: runs/5\nresume: true\ntrain: {steps: 5}\n")
    sweep = "hydra:\n  mode: MULTIRUN\n  sweep: {dir: s}\n  sweeper: {params: {seed: '1,2'}}\n"
    write("conf/experiment/many.yaml", GLOBAL + sweep)
    search = f"hydra.searchpath=[file://{Path('conf').absolute()}]"
    call("train", search, "experiment=one", *SMALL)
    call("train", search, "experiment=more")
    call("train", "-cd", "conf", "experiment=many", *SMALL)
    assert len(rows("runs/5")) == 5 and jobs("s") == ["0-seed=1", "1-seed=2"]


def test_paths_are_interpolated_and_keys_deleted(fit, monkeypatch):
    monkeypatch.setenv("PLACE", "x.npy")
    np.save("x.npy", blobs()[0])
    options = "data=array", "data.path=${oc.env:PLACE}", "run=r/${seed}", "seed=2"
    run = fit(None, *options, "~objective.terms.one_pass", "~train.minutes")
    assert run.path == Path("r/2") and list(config("r/2")["objective"]["terms"]) == ["flow"]
    assert wgan.fit(None, [*options, "resume=true", "train.steps=4"]).step == 4
    assert fit(None, "run=${hydra:runtime.cwd}/here").path == Path("here").absolute()


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ("--cfg seed=7", "seed: 7"),
        ("--cfg job --resolve -p optimizer optimizer=adamw data=array", "name: adamw\nlr: 0.004"),
        ("--cfg hydra hydra.job.name=mine", "name: mine"),
        ("--cfg all ~experiment", "sweeper:"),
        ("--info defaults data=mnist", "tuning/images/critic_drift"),
    ],
)
def test_what_hydra_prints(call, capsys, arguments, shown):
    call("train", *arguments.split())
    assert shown in capsys.readouterr().out and not list(Path().iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--cfg optimizer.name=nonsense", "optimizer.name=nonsense"),
        ("-cd conf experiment=bare", "# @package _global_"),
        ("-cd conf -cn half", "defaults: \\[train"),
        ("-cn absent", "absent does not exist"),
        ("-m seed=0,1 train.stpes=3", "Did you mean train.steps"),
        ("-m objective=emd,emdd", "Did you mean emd"),
        ("-m optimizer.lr=interval(0.1,1)", "hydra/sweeper=optuna"),
        ("-m hydra/launcher=nothing", "hydra/launcher=nothing"),
        ("hydra.launchr.x=1", "launchr"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(call, arguments, message):
    write("conf/experiment/bare.yaml", "seed: 3\n")
    write("conf/half.yaml", "seed: 3\n")
    with pytest.raises(SystemExit, match=message):
        call("train", *arguments.split())
    assert [path.name for path in Path().iterdir()] == ["conf"]


def test_commands_are_quoted_for_windows(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(errors.os, "name", "nt")
        quoted = [errors.for_shell(each) for each in (r"run=C:\runs\a", r"run=my runs\a")]
    assert quoted == [r"run=C:\runs\a", r'"run=my runs\a"']


def test_a_key_of_ones_own_is_refused_unless_something_refers_to_it(fit):
    write("conf/experiment/typo.yaml", GLOBAL + "sede: 1\n")
    write("conf/experiment/shared.yaml", GLOBAL + "base: 7\nseed: ${base}\n")
    with pytest.raises(wgan.WganError, match=r"sede in the config .* Did you mean seed"):
        fit(None, "experiment=typo", config_dir="conf")
    assert config(fit(None, "experiment=shared", config_dir="conf").path)["seed"] == 7


def test_a_launcher_that_hides_the_gpus_says_so(monkeypatch, capsys, call):
    plugin("submitit_launcher")
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("wgan._config.application.Sweep.run", lambda *arguments: None)
    call("train", "-m", "hydra/launcher=submitit_local", "seed=0,1", "run=s")
    assert "gpus_per_node=1" in capsys.readouterr().err
