"""Components that misbehave on purpose."""

import os
import signal
from pathlib import Path

import torch
from torch import nn

from wgan import WganError
from wgan.models import MlpCritic, MlpGenerator
from wgan.objectives import Emd, Loss, Objective


class Leaking(Emd):
    def __init__(self, cost):
        self.kept = []

    def generator_loss(self, real, fake):
        self.kept.append(torch.ones(100_000))
        return Loss(fake.samples.square().mean())


class FailingAtStep8(Emd):
    def phases(self, step):
        self.failing = step >= 7
        return super().phases(step)

    def generator_loss(self, real, fake):
        return Loss(fake.samples.mean() * (torch.nan if self.failing else 1))


class Greedy(Emd):
    def generator_loss(self, real, fake):
        return Loss(torch.empty(2**58).sum())


class Idle(Objective):
    """A term that changes nothing."""

    def generator_loss(self, real, fake):
        return Loss([])


class Signalled(Idle):
    """The last process sends itself the signal in the file `signal`, once, in step 8."""

    def phases(self, step):
        last = int(os.environ.get("RANK", 0)) == int(os.environ.get("WORLD_SIZE", 1)) - 1
        if step == 7 and last and Path("signal").exists():
            name = Path("signal").read_text()
            Path("signal").unlink()
            os.kill(os.getpid(), signal.Signals[name])
        return super().phases(step)


class CoupledCritic(MlpCritic):
    def __init__(self, spec, widths, features):
        super().__init__(spec, widths, features)
        self.layers[0] = nn.Sequential(self.layers[0], nn.BatchNorm1d(widths[0]))


class DropoutGenerator(MlpGenerator):
    def forward(self, noise, labels):
        return super().forward(nn.functional.dropout(noise, 0.5, self.training), labels)


class FailingOnTheLeader(Idle):
    def phases(self, step):
        if step == 2 and os.environ["RANK"] == "0":
            raise WganError("only the leader has this")
        return super().phases(step)
