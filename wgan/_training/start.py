"""Where a new run's weights come from: the data, or another run."""

from wgan._kinds import Kind
from wgan._training.inheritance import EarlierRun, inherit
from wgan.data import Data
from wgan.models import Critic, Generator


def start(
    generator: Generator, critic: Critic | None, data: Data, kind: Kind, earlier: EarlierRun | None
) -> None:
    rows = kind.initial_rows(data.train)
    samples, labels = data.codec.encode(data.train.values(rows)), data.train.condition(rows).labels
    same_data = earlier is not None and earlier.same_data
    refits = generator._is_fitted_to_data and not same_data
    if earlier is not None:
        inherit("generator", generator, earlier.saved.average, earlier, data, refits)
    if earlier is None or refits:
        generator.initialise(samples, labels)
    if critic is None:
        return
    weights = earlier and earlier.saved.networks.get("critic")
    if earlier is not None and weights:
        inherit("critic", critic, weights, earlier, data, refits=False)
    if not (weights and same_data):
        critic._calibrate(samples)
