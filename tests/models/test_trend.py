import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from wgan.models._table import trend


def test_one_factor_gives_each_ridge_regression(monkeypatch):
    monkeypatch.setattr(trend, "_PENALTIES", (3.0,))
    features = torch.randn(40, 5).double() @ torch.randn(5, 5).double() + 2
    weights, offsets, spreads = trend._regress(features, torch.ones(40, 2).double())
    for number, place in enumerate((3, 4)):
        x, y, ridge = features[:, :place].numpy(), features[:, place].numpy(), RidgeCV([3.0])
        left_out, centred = (
            cross_val_predict(ridge, x, y, cv=LeaveOneOut()) - y.mean(),
            y - y.mean(),
        )
        gain = np.clip(centred @ left_out / (left_out @ left_out), 0, 1)
        expected = y.mean() + gain * (ridge.fit(x, y).predict(x) - y.mean())
        np.testing.assert_allclose(features @ weights[:, number] + offsets[number], expected)
        np.testing.assert_allclose(spreads[number] ** 2, np.mean((centred - gain * left_out) ** 2))
