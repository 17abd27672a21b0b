"""Train a Wasserstein GAN.

usage: python -m wgan.train [-m] [--config-dir FOLDER] [--cfg] [key=value ...]

  data=NAME            ring (default), gaussians8, gaussians25, moons, swiss_roll,
                       array, table, images, signals, fields, fashion_mnist, mnist
  data.path=PATH       the input of array, table, images, signals and fields
  data.window=N        signals: cut a recording into windows of N rows
  data.label=X         condition on a named column, or on the labels (true)
  data.condition=X     condition on numbers: named columns [a,b], or the conditions (true)
  objective=NAME       critic_drift (default), drift, emd, sinkhorn, critic_emd,
                       critic_sinkhorn, ot_gan, wgan_qc, wgan_gp, wgan_clip
  generator=NAME       mlp, residual, warp, mixture, table, sketch, conv, resnet, grid
  critic=NAME          mlp, conv, resnet, grid, pretrained
  run=FOLDER           where the run goes (default: a new folder under runs/)
  resume=true          continue that run; add trust=true if it uses your own classes
  train.steps=N        the budget in generator updates, or
  train.minutes=X      in time
  train.batch_size=N   samples on each side of a transport problem
  train.chunk_size=N   samples in a network at once; saves memory, keeps the result
  checkpoint.every=N   steps between checkpoints
  seed=N  device=auto|cpu|cuda|cuda:N|mps

  -m, --multirun       one job for each combination of comma-separated values
  --config-dir FOLDER  also look there for YAML files
  --cfg                print every option with its value, and stop

examples:
  python -m wgan.train data=table data.path=people.csv
  python -m wgan.train -m objective=emd,sinkhorn seed=0,1,2 run=runs/sweep
"""

import argparse
import shlex
from typing import NoReturn

from wgan._app import cli
from wgan._runtime.errors import WganError, say

__all__: list[str] = []


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise WganError(f"{message}. See --help.")


def _train(arguments: list[str]) -> None:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-cd", "--config-dir")
    parser.add_argument("-c", "--cfg", action="store_true")
    flags = parser.parse_intermixed_args(arguments)
    from wgan._config import compose, overrides

    # Hydra's habit is `--cfg job`.
    words = [word for word in flags.overrides if not (flags.cfg and word == "job")]
    jobs = overrides.parse_jobs(words, flags.multirun)
    first_job, _ = jobs[0]
    if flags.cfg:
        import yaml

        print(yaml.safe_dump(compose.compose(first_job, flags.config_dir), sort_keys=False), end="")
        return
    from wgan._app import launch, sweep
    from wgan._runtime.team import Team

    if flags.multirun:
        path, command = sweep.sweep(jobs, flags.config_dir).path, "gallery"
    else:
        path, command = launch.launch(first_job, flags.config_dir).folder.path, "sample"
    if Team.join().leads:
        say(f"Saved in {path}")
        say(f"  watch:   tensorboard --logdir {shlex.quote(str(path))}")
        say(f"  {command + ':':8} python -m wgan.{command} {shlex.quote(f'run={path}')}")


if __name__ == "__main__":
    cli.main(__doc__, _train)
