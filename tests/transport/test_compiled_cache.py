import subprocess
import sys

from support import ENVIRONMENT

SOLVE = """
import torch
from wgan.transport import sinkhorn
print(sinkhorn(torch.zeros(4, 1), torch.full((4, 1), 3.0), epsilon=1).item())
"""


def test_a_cache_that_two_processes_wrote_between_them_loads(tmp_path):
    def solve():
        environment = ENVIRONMENT | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return float(subprocess.check_output([sys.executable, "-c", SOLVE], env=environment))

    solve()
    # As if the first process had been stopped after it compiled the inner functions.
    (index,) = tmp_path.rglob("*._solve-*.nbi")
    index.unlink()
    assert solve() == solve() == 9
