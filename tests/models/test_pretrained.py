"""A network's features are those that `transformers` itself gives for the prepared image."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from wgan import WganError
from wgan.models._images.pretrained import FrozenFeatures

transformers = pytest.importorskip("transformers", reason="needs the pretrained extra")
SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = {**SMALL, "intermediate_size": 16, "image_size": 224, "patch_size": 32}
TWO_TOWERS = {"vision_config": VIT, "text_config": {**SMALL, "intermediate_size": 16}}
SWIN = {"embed_dim": 8, "depths": [1, 1, 1], "num_heads": [1, 1, 1]}
CONV = {"hidden_sizes": [8] * 4, "depths": [1] * 4}


def class_token(output):
    return output.last_hidden_state[:, 0]


def pooled(output):
    return output.pooler_output.flatten(1)


@pytest.mark.parametrize(
    ("family", "settings", "pooling"),
    [
        ("vit", VIT, class_token),
        ("deit", VIT, class_token),
        ("vit_mae", VIT, class_token),
        ("dinov2", SMALL, class_token),
        ("clip", TWO_TOWERS, pooled),
        ("siglip", TWO_TOWERS, pooled),
        ("swin", SWIN, pooled),
        ("convnext", CONV, pooled),
        ("resnet", CONV, pooled),
    ],
)
def test_a_model_gets_its_own_preprocessing_and_pooling(family, settings, pooling):
    model = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(family, **settings)
    )
    model.eval().save_pretrained("net")
    preparation = {"image_mean": [0.1, 0.5, 0.9], "image_std": [0.25] * 3}
    Path("net/preprocessor_config.json").write_text(json.dumps(preparation))
    images = torch.rand(2, 3, 224, 224)
    pixels = (images - torch.tensor([0.1, 0.5, 0.9])[:, None, None]) * 4
    model.config.mask_ratio = 0.0
    expected = pooling(getattr(model, "vision_model", model)(pixels))
    found = FrozenFeatures("net", 224)(2 * images - 1)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)
    assert FrozenFeatures("net", 28)(torch.zeros(2, 1, 28, 28)).shape == expected.shape


def test_missing_weights_are_refused(tiny_network):
    file = tiny_network / "model.safetensors"
    weights = load_file(file)
    del weights["layernorm.weight"]
    save_file(weights, file)
    with pytest.raises(WganError, match=r"no weights for layernorm\.weight"):
        FrozenFeatures(str(tiny_network), 28)
