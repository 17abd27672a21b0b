"""Ensembles of signals as tables, with a row for each step of each member for each input."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from wgan._runs.ensembles import Ensembles
from wgan._runs.sampler import Samples
from wgan.data._base import Array
from wgan.data._grids.recording import Timeline
from wgan.data._grids.samples import channel_names
from wgan.data._grids.times import usual_step
from wgan.data._table.column import DAY, defused

_RECENT = 64  # Rows that show a calendar's rhythm, such as months or working days.


def frames(samples: Samples, for_spreadsheets: bool = False) -> Iterator[Any]:
    import pandas as pd

    assert isinstance(samples, Ensembles)
    spec, stamps, (inputs, length) = samples.sampler.spec, samples.inputs.stamps, samples.grid
    names, start, extras = channel_names(spec), 0, dict[str, Array]()
    if stamps and stamps.series:
        series = [*map(defused, stamps.series)] if for_spreadsheets else stamps.series
        extras["series"] = np.repeat(series, length)
    if stamps and stamps.timelines and (spec.past or spec.factors == (1,)):
        lines = stamps.timelines
        times = [
            _following(line, length) if spec.past else _shown(line, line.values) for line in lines
        ]
        extras[lines[0].name] = np.concatenate(times)
    for piece in samples.pieces():
        rows = piece.reshape(-1, spec.channels)
        member, place = np.divmod(np.arange(start, start + len(rows)), inputs * length)
        keys = {"member": member, "input": place // length, "step": place % length}
        keys |= {name: values[place] for name, values in extras.items()}
        keys = {name if name not in names else f"{name} number": v for name, v in keys.items()}
        yield pd.concat([pd.DataFrame(keys), pd.DataFrame(rows, columns=names)], axis=1)
        start += len(rows)


def _following(line: Timeline, count: int) -> Array:
    """The times that go on from the last."""
    import pandas as pd

    recent = line.values[-_RECENT:]
    step = usual_step(line.values)
    if line.are_seconds and step >= DAY and len(recent) >= 3 and np.isfinite(recent).all():
        dates = pd.to_datetime(recent, unit="s")
        if rhythm := pd.DatetimeIndex(dates, freq="infer").freq:
            return np.asarray(pd.date_range(dates[-1], periods=count + 1, freq=rhythm)[1:])
    return _shown(line, recent[-1] + step * np.arange(1, count + 1))


def _shown(line: Timeline, values: Array) -> Array:
    import pandas as pd

    if not line.are_seconds:
        return values.astype(np.int64) if (values % 1 == 0).all() else values.round(9)
    dates = pd.to_datetime(values, unit="s").round("us")
    is_clock = 0 <= line.values[0] < DAY and usual_step(line.values) < DAY
    return np.asarray(dates.time if is_clock else dates)
