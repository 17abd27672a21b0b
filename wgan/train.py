"""Train a Wasserstein GAN.

usage: python -m wgan.train [-m] [--config-dir FOLDER] [--config-name NAME] [key=value ...]

  data=NAME            ring (default), gaussians8, gaussians25, moons, swiss_roll,
                       array, table, images, signals, fields, fashion_mnist, mnist
  data.path=PATH       the input of array, table, images, signals and fields
  data.window=N        cut a recording into windows of N rows, or a field into crops
  data.label=X         condition on a named column, or on the labels (true)
  data.condition=X     condition on numbers: named columns [a,b], or the conditions (true)
  data.given=PATH      draw outcomes for inputs, such as coarse fields
  data.past=N          forecast each window from the N rows before it
  data.gaps=true       fill holes in fields or signals
  data.source=PATH     learn a map that moves these rows onto those of data.path
  objective=NAME       critic_drift (default), drift, emd, sinkhorn, critic_emd,
                       critic_sinkhorn, ot_gan, wgan_qc, wgan_gp, wgan_clip
  generator=NAME       mlp, residual, warp, mixture, table, style, sketch, conv, resnet,
                       grid, texture, unet, forecast
  critic=NAME          mlp, conv, resnet, grid, dino, pretrained
  optimizer=NAME       adam, adamw, rmsprop, soap, muon
  init=FOLDER          start from the weights of that run
  run=FOLDER           where the run goes (default: a new folder under runs/)
  resume=true          continue that run; add trust=true if it uses your own classes
  train.steps=N        the budget in generator updates, or
  train.minutes=X      in time
  train.batch_size=N   samples on each side of a transport problem
  train.chunk_size=N   samples in a network at once; saves memory, keeps the result
  checkpoint.every=N   steps between checkpoints
  seed=N  device=auto|cpu|cuda|cuda:N|mps

  -m, --multirun       one job for each combination of comma-separated values
  hydra/launcher=NAME  joblib, submitit_local or submitit_slurm, with the sweeps extra
  hydra/sweeper=optuna search for the best validation score
  --config-dir FOLDER  also look there for YAML files; --config-path FOLDER looks there first
  --config-name NAME   the primary config (default: train)
  --cfg [job|hydra|all]  print every option with its value, and stop
  --info, --resolve, --package, --hydra-help  as in any Hydra application

examples:
  python -m wgan.train data=table data.path=people.csv
  python -m wgan.train -m objective=emd,sinkhorn seed=0,1,2 run=runs/sweep
"""

import argparse
from typing import NoReturn

from wgan._app import cli
from wgan._runtime import WganError, for_shell, say

__all__: list[str] = []


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise WganError(f"{message}. See --help.")


def _flags(arguments: list[str]) -> argparse.Namespace:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-r", "--run", action="store_true")
    parser.add_argument("-cd", "--config-dir")
    parser.add_argument("-cn", "--config-name", default="train")
    parser.add_argument("-cp", "--config-path")
    parser.add_argument("-p", "--package")
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("--hydra-help", action="store_true")
    parser.add_argument("-c", "--cfg", nargs="?", const="job")
    parser.add_argument("-i", "--info", nargs="?", const="all")
    flags = parser.parse_intermixed_args(arguments)
    for name, default in (("cfg", "job"), ("info", "all")):
        if (word := getattr(flags, name)) and ("=" in word or word.startswith("~")):
            flags.overrides.insert(0, word)  # It is the first override, not the flag's value.
            setattr(flags, name, default)
    return flags


def _train(arguments: list[str]) -> None:
    flags = _flags(arguments)
    from wgan._app import inspection
    from wgan._config.application import Sweep
    from wgan._config.overrides import parse
    from wgan._config.sources import Sources

    sources = Sources(flags.config_dir, flags.config_name, flags.config_path)
    if flags.cfg or flags.info or flags.hydra_help or flags.resolve:
        inspection.show(flags, sources)
        return
    sweeps = flags.multirun or inspection.asks_for_a_sweep(flags.overrides, sources)
    plan = Sweep(flags.overrides, sources) if sweeps else parse(flags.overrides)
    from wgan._app import launch, sweep  # They load torch, which takes seconds.
    from wgan._runtime.processes import Processes

    if isinstance(plan, Sweep):
        path, command, more = sweep.sweep(plan).path, "gallery", ""
    else:
        run = launch.launch(plan, sources)
        path, command = run.folder.path, "sample"
        more = " given=FILE" if run.kind.spec._takes_inputs else ""
    if Processes.join().leads:
        say(f"Saved in {path}")
        say(f"  watch:   tensorboard --logdir {for_shell(str(path))}")
        say(f"  {command + ':':8} python -m wgan.{command} {for_shell(f'run={path}')}{more}")


if __name__ == "__main__":
    cli.main(__doc__, _train)
