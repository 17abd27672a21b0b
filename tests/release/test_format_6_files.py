"""Files that format 6 read in another way. Its runs still find their own data in them."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import wavfile
from support import write_ome_slices

import wgan

VALUES = (np.arange(24 * 48 * 48).reshape(24, 48, 48) ** 2 % 251).astype(np.uint8)


def write_files():
    for folder in ("HR", "LR", "mixed", "sounds/train", "sounds/test"):
        Path(folder).mkdir(parents=True)
    for number, field in enumerate(VALUES):
        Image.fromarray(field[:8, :8]).save(f"HR/{number}.png")
        Image.fromarray(field[:2, :2]).save(f"LR/{number}_x4.png")
        Image.fromarray(field[:8, :8]).save(f"mixed/{number}.{'png' if number % 3 else 'tga'}")
    write_ome_slices(VALUES[:10, :24, :24])
    tifffile.imwrite("six.tif", VALUES[:6], imagej=True)
    for part, values in zip(("train", "test"), VALUES, strict=False):
        wavfile.write(f"sounds/{part}/a.wav", 8000, values.ravel())
    np.save("log.npy", np.where(VALUES[0] > 245, -99, VALUES[0] // 4 - 20.0).ravel())


# With the start of the fingerprint that commit 3acfb54 stored.
CASES = {
    "pairs": ("HR data=fields data.given=LR", "FieldSource", "c92e6329a7fc"),
    "paired images": ("HR data=images data.given=LR", "ImageSource", "c92e6329a7fc"),
    "formats": ("mixed data=fields", "FieldSource", "47840b589295"),
    "slices": ("scan data=fields", "FieldSource", "8f58e6a4df8a"),
    "bands": ("six.tif data=fields data.window=8", "FieldSource", "71793bfc227b"),
    "sounds": ("sounds data=signals data.window=32", "SignalSource", "1b28db9d88c4"),
    "fills": ("log.npy data=signals data.window=8 data.gaps=true", "SignalSource", "1e97ee7e9dd7"),
}


@pytest.mark.parametrize(("arguments", "source", "fingerprint"), CASES.values(), ids=CASES)
def test_it_finds_its_data_and_resumes(fit, arguments, source, fingerprint):
    write_files()
    earlier = "wgan._runs.legacy.format_6"
    run = fit(*arguments.split(), f"data._target_={earlier}.{source}").path
    config, meta = run / "config.yaml", json.loads((run / "meta.json").read_text())
    assert meta["data_fingerprint"].startswith(fingerprint)
    config.write_text(config.read_text().replace(earlier, "wgan.data"))
    with pytest.raises(wgan.WganError, match="The data has changed"):
        wgan.load(run).evaluate(network=None)
    (run / "meta.json").write_text(json.dumps(meta | {"format_version": 6}))
    for steps in (4, 5):
        assert wgan.fit(None, [f"run={run}", "resume=true", f"train.steps={steps}"]).step == steps
