import warnings

import pytest
import torch

from wgan import WganError
from wgan._runtime.device import choose_device, unrounded_convolutions


def test_processes_never_share_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("LOCAL_RANK", "1")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    assert choose_device("auto", shared=True) == torch.device("cuda:1")
    with pytest.raises(WganError, match="device=cuda:0 cannot serve several"):
        choose_device("cuda:0", shared=True)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "1")
    assert choose_device("cuda:0", shared=True) == torch.device("cuda:0")


def test_a_mac_takes_the_cpu_unless_one_process_asks_for_mps(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert choose_device("auto") == torch.device("cpu")
    assert choose_device("mps") == torch.device("mps")
    with pytest.raises(WganError, match="device=mps cannot serve several"):
        choose_device("mps", shared=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("has_warned", [False, True])
@pytest.mark.parametrize(
    ("version", "remedy"),
    [
        (12040, r"CUDA 12\.4, .* -m pip install torch==2\.10\.0$"),
        (11080, r"CUDA 11\.8, .*no torch"),
    ],
)
def test_an_old_driver_is_named_with_what_mends_it(
    monkeypatch, capsys, has_warned, version, remedy
):
    text = f"The NVIDIA driver on your system is too old (found version {version}). Please update"

    def is_available():
        if not has_warned:
            warnings.warn(f"CUDA initialization: {text}", stacklevel=1)
        return False

    def init():
        raise RuntimeError(text)

    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr(torch.cuda, "is_available", is_available)
    monkeypatch.setattr(torch.cuda, "init", init)
    with pytest.raises(WganError, match=remedy) as refusal:
        choose_device("cuda")
    assert choose_device("auto") == choose_device("cpu") == torch.device("cpu")
    (note,) = capsys.readouterr().err.splitlines()
    assert note.endswith(str(refusal.value).partition(". ")[2])


@pytest.mark.parametrize("has_a_driver", [False, True])
def test_a_build_without_cuda_is_pointed_out_only_beside_a_gpu(monkeypatch, capsys, has_a_driver):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr("shutil.which", lambda name: name if has_a_driver else None)
    assert choose_device("auto") == torch.device("cpu")
    assert ("built without CUDA" in capsys.readouterr().err) == has_a_driver


def test_torchs_own_tools_work_while_convolutions_keep_their_digits():
    cudnn = torch.backends.cudnn
    with unrounded_convolutions(torch.device("cuda")):
        assert cudnn.conv.fp32_precision == "ieee"
        with cudnn.flags(enabled=True):
            torch.export.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),))
        assert not cudnn.allow_tf32
    assert cudnn.allow_tf32 and cudnn.conv.fp32_precision == "tf32"
