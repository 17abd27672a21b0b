import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs two cores on Linux"
)
# In a process of its own, where no other thread comes or goes.
PROGRAM = """
import os, time, psutil, torch
from wgan._runtime.crowding import yielding_to_neighbours

def gradient():
    torch.manual_seed(0)
    layer = torch.nn.Conv2d(16, 32, 3)
    return torch.autograd.grad(layer(torch.randn(64, 16, 16, 16)).square().sum(), layer.weight)[0]

def wait_for(wanted):
    while not wanted(psutil.Process().num_threads() - own):
        time.sleep(0.05)

torch.set_num_threads(2)
load, cores, alone = 0, len(os.sched_getaffinity(0)), gradient()
own = psutil.Process().num_threads()
psutil.cpu_percent = lambda percpu: [load] * os.cpu_count()
with yielding_to_neighbours():
    load = 100
    wait_for(lambda more: more > cores + 1)
    assert torch.equal(gradient(), alone)
    load = 0
    wait_for(lambda more: more == 1)
    load = 100
    wait_for(lambda more: more > cores + 1)
wait_for(lambda more: more == 0)
"""


def test_idle_threads_outnumber_the_cores_only_while_those_are_crowded_and_change_no_result():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True, timeout=120)
