"""Ensembles of signals as tables, with a row for each step of each member for each input."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from wgan._runs.ensembles import Ensembles
from wgan._runs.sampler import Samples
from wgan.data._files.recordings import calendars
from wgan.data._files.tables.column import defused
from wgan.data._files.tables.spellings import in_day_layout
from wgan.data._grids.samples import channel_names


def frames(samples: Samples, for_spreadsheets: bool = False) -> Iterator[Any]:
    assert isinstance(samples, Ensembles)
    spec, stamps, (inputs, length) = samples.sampler.spec, samples.inputs.stamps, samples.grid
    names, start, extras = channel_names(spec), 0, dict[str, Any]()
    if stamps and stamps.series:
        series = [*map(defused, stamps.series)] if for_spreadsheets else stamps.series
        extras["series"] = np.repeat(series, length)
    if stamps and stamps.timelines and (spec.past or spec.factors == (1,)):
        lines = stamps.timelines
        first, *others = (
            calendars.following(line, length, spec.reading)
            if spec.past
            else calendars.shown(line, line.values)
            for line in lines
        )
        times = first.append(others)
        if for_spreadsheets and lines[0].are_seconds and (layout := spec.reading.get("day_layout")):
            times = in_day_layout(times.astype("string"), layout)
        extras[lines[0].name] = times
    for piece in samples.pieces():
        rows = piece.reshape(-1, spec.channels)
        member, place = np.divmod(np.arange(start, start + len(rows)), inputs * length)
        keys = {"member": member, "input": place // length, "step": place % length}
        keys |= {name: values[place] for name, values in extras.items()}
        keys = {name if name not in names else f"{name} number": v for name, v in keys.items()}
        yield pd.concat([pd.DataFrame(keys), pd.DataFrame(rows, columns=names)], axis=1)
        start += len(rows)
