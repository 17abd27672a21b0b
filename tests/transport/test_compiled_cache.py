import shutil
import subprocess
import sys

from support import ENVIRONMENT, ROOT

SOLVE = """
import torch
from wgan.transport import sinkhorn
print(sinkhorn(torch.zeros(4, 1), torch.full((4, 1), 3.0), epsilon=1).item())
torch.manual_seed(0)
x, y = torch.randn(101, 2, requires_grad=True), torch.randn(93, 2)
sinkhorn(x, y, epsilon=0.5).backward()
print(*x.grad.flatten().tolist())
"""


def test_results_are_the_same_bit_for_bit_whatever_the_cache_holds(tmp_path):
    def solve():
        environment = ENVIRONMENT | {"NUMBA_CACHE_DIR": str(tmp_path)}
        printed = subprocess.check_output([sys.executable, "-c", SOLVE], env=environment)
        return [float(number) for number in printed.split()]

    without_cache = solve()
    # As if the first process had been stopped after it compiled the inner functions.
    (index,) = tmp_path.rglob("*._solve-*.nbi")
    index.unlink()
    assert without_cache[0] == 9
    assert solve() == solve() == without_cache


FILL = """
import numpy as np
from wgan.transport._solvers.dense_cpu import fill_kernel
kernel, zeros = np.zeros((1, 1)), np.zeros(1)
fill_kernel(kernel, kernel, zeros, zeros, 1.0)
print(kernel.item())
"""


def test_a_change_to_a_callee_in_another_file_is_compiled(tmp_path):
    def filled():
        return float(subprocess.check_output([sys.executable, "-c", FILL], env=ENVIRONMENT))

    shutil.copytree(ROOT / "wgan", "wgan", ignore=shutil.ignore_patterns("__pycache__"))
    assert filled() == 1
    callee = tmp_path / "wgan/transport/_solvers/compiled.py"
    callee.write_text(callee.read_text("utf-8").replace("np.exp(x)", "2 * np.exp(x)"), "utf-8")
    assert filled() == 2
