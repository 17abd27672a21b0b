"""A bar for a wait of more than a few seconds, which leaves no trace."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_SILENT_SECONDS = 3


def progress_bar(doing: str, items: Iterable[Any] | None = None, total: int | None = None) -> Any:
    return tqdm(items, doing, total, leave=False, delay=_SILENT_SECONDS)
