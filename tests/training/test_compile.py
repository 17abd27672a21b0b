import shutil

import pytest
import torch._functorch.config
from support import require, rows


def test_compiled_networks_give_the_same_losses(fit):
    require(shutil.which("g++"), "a C++ compiler")
    before = torch._functorch.config.donated_buffer
    small = "generator=mlp", "generator.widths=[8]", "critic.widths=[8]"
    plain, compiled = (
        rows(fit(None, *small, f"train.compile={flag}").path) for flag in (False, True)
    )
    assert torch._functorch.config.donated_buffer == before
    for key in ("loss/generator", "loss/critic"):
        assert [row[key] for row in compiled] == pytest.approx(
            [row[key] for row in plain], abs=1e-3
        )
