"""Progress on the terminal: a bar, or plain lines when the output goes elsewhere."""

import contextlib
import sys
import time

from tqdm import tqdm

from wgan._runtime.errors import say


class Display:
    def __init__(self, progress: float) -> None:
        self.started, self.first, self.shown = time.monotonic(), progress, progress
        self.last_line = self.started
        layout = "{percentage:3.0f}%|{bar}| {desc}"
        self.bar = None
        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            self.bar = tqdm(total=1.0, initial=progress, bar_format=layout, dynamic_ncols=True)

    def show(self, rows: list[dict[str, float]], progress: float) -> None:
        now, row = time.monotonic(), rows[-1]
        left = (now - self.started) * (1 - progress) / max(progress - self.first, 1e-9)
        speed = len(rows) / sum(row["time/step_seconds"] for row in rows)
        parts = [f"step {row['step']:,}", f"G {row['loss/generator']:.3g}"]
        if "loss/critic" in row:
            parts.append(f"C {row['loss/critic']:.3g}")
        parts += [f"{speed:.3g}/s", f"RAM {row['memory/rss_bytes'] / 1e6:,.0f} MB"]
        if "memory/gpu_allocated_bytes" in row:
            parts.append(f"GPU {row['memory/gpu_allocated_bytes'] / 1e6:,.0f} MB")
        text = "  ".join([*parts, f"{tqdm.format_interval(left)} left"])
        if self.bar is not None:
            self.bar.n = progress
            with contextlib.suppress(OSError):  # The terminal may be gone.
                self.bar.set_description_str(text)
        elif int(10 * progress) > int(10 * self.shown) or now - self.last_line > 60:
            say(f"{progress:4.0%}  {text}")
            self.shown, self.last_line = progress, now

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
