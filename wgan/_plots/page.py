"""An offline HTML page of figures and tables. All text is escaped here."""

import html
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from matplotlib.figure import Figure

from wgan._plots.style import Exhibit
from wgan._runtime.files import replacing, write_atomically

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
       max-width: 58rem; margin: 0 auto; padding: 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; margin-bottom: 0 } h2 { font-size: 1.15rem; margin: 2.2rem 0 .2rem }
p { color: #444; margin: .2rem 0 .7rem } a { color: #0072B2 } figure { margin: 0 }
img { max-width: 100%; height: auto } .scroll { overflow-x: auto }
table { border-collapse: collapse; font-size: .88rem; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .7rem .25rem 0; text-align: left; white-space: nowrap;
         border-bottom: 1px solid #ddd }
td:last-child { white-space: normal; overflow-wrap: normal }
"""


class Link(str):
    """A cell's text, which leads to the relative `path`."""

    path: str

    def __new__(cls, text: str, path: str) -> "Link":
        link = super().__new__(cls, text)
        link.path = path
        return link


class Listing(NamedTuple):
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


Part = Exhibit | Listing


class Page:
    def __init__(self, folder: Path, summary: str, formats: Sequence[str]) -> None:
        self.folder, self.title = folder, html.escape(folder.parent.resolve().name)
        self.formats = ["png", *sorted({*formats} - {"png"})]
        self.parts = [f"<h1>{self.title}</h1><p>{html.escape(summary)}</p>"]

    def add(self, part: Part) -> None:
        heading = f"<h2>{html.escape(part.title)}</h2><p>{html.escape(part.caption)}</p>"
        if isinstance(part, Exhibit):
            self.parts.append(f"<figure>{heading}{self._picture(part)}</figure>")
        else:
            body = _line(part.header, "th") + "".join(_line(row, "td") for row in part.rows)
            self.parts.append(f'{heading}<div class="scroll"><table>{body}</table></div>')

    def _picture(self, exhibit: Exhibit) -> str:
        content = exhibit.content
        if isinstance(content, Figure):
            files = [f"{exhibit.name}.{suffix}" for suffix in self.formats]
            width = int(content.get_figwidth() * 115)
            for file, suffix in zip(files, self.formats, strict=True):
                with replacing(self.folder / file) as scratch:
                    content.savefig(scratch, format=suffix)
        else:
            (first, *later), files = content, [f"{exhibit.name}.gif"]
            width, pauses = first.width, [200] * len(later) + [2000]
            with replacing(self.folder / files[0]) as scratch:
                first.save(
                    scratch, "GIF", save_all=True, append_images=later, duration=pauses, loop=0
                )
        links = " ".join(f'<a href="{file}">{file}</a>' for file in files[1:])
        image = f'<img src="{files[0]}" width="{width}" alt="{html.escape(exhibit.title)}">'
        return f'<a href="{files[0]}">{image}</a><p>{links}</p>'

    def write(self) -> Path:
        head = (
            '<!doctype html><html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            '<link rel="icon" '
            f'href="data:,"><title>{self.title}</title><style>{_STYLE}</style></head>'
        )
        path = self.folder / "index.html"
        write_atomically(path, "\n".join([head, "<body>", *self.parts, "</body></html>"]))
        return path


def _line(cells: Sequence[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{_cell(cell)}</{tag}>" for cell in cells) + "</tr>"


def _cell(text: str) -> str:
    shown = html.escape(text)
    return f'<a href="{quote(text.path, "/=,")}">{shown}</a>' if isinstance(text, Link) else shown
