"""The exact solver for equal uniform batches: an auction, finished by shortest augmenting paths.

The auction (Bertsekas, 1988) brings the column prices close to optimal. The augmenting paths
(Jonker and Volgenant, 1987) are exact from any prices, and short from good ones.
"""

import numpy as np
from numpy.typing import NDArray

from wgan.transport._solvers.compiled import jit

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
_LANES = 64  # A row is scanned in this many interleaved lanes, which the compiler vectorises.
_KEPT = 16  # Best columns remembered for each row.
_FAR = 1e300


def assign(costs: Floats) -> tuple[Indices, Floats, int]:
    """Each row's column in an optimal assignment, the potentials g, and the bids and scans made."""
    n = len(costs)
    prices = -costs.min(0)
    sample = costs[:: max(1, n // 16)] + prices
    spread = float(np.mean(sample.mean(1) - sample.min(1)))
    owner = np.full(n, -1)
    bids = _auction(costs, prices, owner, spread / 8, spread * 1e-3 / n) if spread > 0 else 0
    columns = np.full(n, -1)
    scans = _augment(costs, prices, owner, columns)
    matched = costs[np.arange(n), columns]
    if max(spread, np.ptp(prices)) > 1e4 * np.abs(matched).mean():
        # Huge entries have inflated the prices, and cost them digits. No optimum uses an entry
        # above the total just found, so those can be lowered.
        excess = costs - costs.min(1, keepdims=True)
        ceiling = 2 * excess[np.arange(n), columns].sum()
        if ceiling < excess.max() / 2:
            lowered = assign(np.minimum(excess, ceiling))
            return (lowered[0] if ceiling else columns), lowered[1], bids + scans + lowered[2]
    return columns, -prices, bids + scans


def assign_in_groups(x: Floats, y: Floats, groups: Floats, most: int) -> Indices:
    """Each row of x's partner in y by the squared distance, among at most `most` of its group."""
    order, partners = np.argsort(groups, kind="stable"), np.empty(len(x), np.int64)
    for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        for start in range(0, len(members), most):
            rows = members[start : start + most]
            costs, count = -x[rows] @ y[rows].T, len(rows)  # The norms add a constant.
            columns = np.full(count, -1)
            _augment(costs, -costs.min(0), np.empty(count, np.int64), columns)
            partners[rows] = rows[columns]
    return partners


@jit()
def _scan(row: Floats, prices: Floats, best: Floats, second: Floats, where: Indices) -> None:
    """The two lowest of row + prices in each lane, and where the lowest is."""
    best[:] = _FAR
    second[:] = _FAR
    for start in range(0, len(row), _LANES):
        costs, offsets = row[start : start + _LANES], prices[start : start + _LANES]
        for lane in range(len(costs)):
            value, lowest = costs[lane] + offsets[lane], best[lane]
            higher = value if value > lowest else lowest
            second[lane] = higher if higher < second[lane] else second[lane]
            where[lane] = start + lane if value < lowest else where[lane]
            best[lane] = value if value < lowest else lowest


@jit()
def _auction(costs: Floats, prices: Floats, owner: Indices, first: float, last: float) -> int:
    """Bid with a shrinking increment. Prices only rise, so a row's bound stays valid."""
    n = len(costs)
    kept, kept_costs = np.empty((n, _KEPT), np.int32), np.empty((n, _KEPT))
    counts, bounds = np.zeros(n, np.int64), np.empty(n)  # No column outside is below the bound.
    best, second, where = np.empty(_LANES), np.empty(_LANES), np.zeros(_LANES, np.int64)
    queue = np.empty(n, np.int64)
    increment, bids = first, 0
    while increment > last:
        for i in range(n):
            owner[i], queue[i] = -1, i
        head, waiting, limit = 0, n, bids + 200 * n
        # The last few bidders take the longest, and the next round discards their result.
        while waiting > n // 256 and bids < limit:
            i = queue[head]
            lowest, runner_up, chosen = _FAR, _FAR, -1
            for attempt in range(2):
                lowest, runner_up = _FAR, _FAR
                for k in range(counts[i]):
                    value = kept_costs[i, k] + prices[kept[i, k]]
                    runner_up = min(runner_up, max(value, lowest))
                    chosen = kept[i, k] if value < lowest else chosen
                    lowest = min(lowest, value)
                if attempt == 1 or (counts[i] > 0 and lowest < bounds[i]):
                    break
                _scan(costs[i], prices, best, second, where)
                bound = _FAR
                for lane in range(_LANES):
                    bound = min(bound, second[lane])
                count = 0
                for lane in range(min(n, _LANES)):
                    if best[lane] > bound:
                        continue
                    slot = count
                    if count == _KEPT:  # Full: the worst one leaves, and lowers the bound.
                        worst = best[lane]
                        for k in range(_KEPT):
                            value = kept_costs[i, k] + prices[kept[i, k]]
                            if value > worst:
                                slot, worst = k, value
                        bound = min(bound, worst)
                    if slot < _KEPT:
                        kept[i, slot], kept_costs[i, slot] = where[lane], costs[i, where[lane]]
                        count = max(count, slot + 1)
                counts[i], bounds[i] = count, bound
            prices[chosen] += min(runner_up, bounds[i]) - lowest + increment
            bids += 1
            loser, owner[chosen] = owner[chosen], i
            if loser >= 0:
                tail = head + waiting
                queue[tail - n if tail >= n else tail] = loser
            else:
                waiting -= 1
            head = head + 1 if head + 1 < n else 0
        increment /= 5
    return bids


@jit()
def _relax(
    row: Floats, prices: Floats, base: float, i: int, distance: Floats, via: Indices
) -> None:
    for j in range(len(row)):
        value = row[j] + prices[j] + base
        closer = value < distance[j]
        via[j] = i if closer else via[j]
        distance[j] = value if closer else distance[j]


@jit()
def _augment(costs: Floats, prices: Floats, owner: Indices, columns: Indices) -> int:
    """Keep the pairs that are exactly tight, and place every other row along a shortest path."""
    n = len(costs)
    best, second, where = np.empty(_LANES), np.empty(_LANES), np.zeros(_LANES, np.int64)
    owner[:] = -1
    for i in range(n):
        _scan(costs[i], prices, best, second, where)
        j = where[np.argmin(best)]
        if owner[j] < 0:
            owner[j], columns[i] = i, j
    distance, via, visited = np.empty(n), np.empty(n, np.int64), np.empty(n, np.int64)
    open_prices, closed = np.empty(n), np.zeros(n)  # A visited column is infinitely far in both.
    scans = n
    for start in range(n):
        if columns[start] >= 0:
            continue
        for j in range(n):
            distance[j], open_prices[j], closed[j] = _FAR, prices[j], 0.0
        i, base, count = start, 0.0, 0
        while True:
            _relax(costs[i], open_prices, base, i, distance, via)
            _scan(distance, closed, best, second, where)
            lane = 0
            for other in range(1, min(n, _LANES)):  # Among ties, a free column ends the search.
                if best[other] < best[lane] or (
                    best[other] == best[lane] and owner[where[other]] < 0
                ):
                    lane = other
            j = where[lane]
            scans += 1
            if owner[j] < 0:
                break
            visited[count], open_prices[j], closed[j] = j, _FAR, _FAR
            count += 1
            i = owner[j]
            base = distance[j] - costs[i, j] - prices[j]
        for k in range(count):
            prices[visited[k]] += distance[j] - distance[visited[k]]
        while j >= 0:
            i = via[j]
            owner[j] = i
            j, columns[i] = columns[i], j
    return scans
