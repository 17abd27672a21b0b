"""An offline HTML page of figures and tables. All text is escaped here."""

import html
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from wgan._plots.style import Exhibit
from wgan._run import replacing, write_atomically

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
       max-width: 58rem; margin: 0 auto; padding: 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem; margin-bottom: 0 } h2 { font-size: 1.15rem; margin: 2.2rem 0 .2rem }
p { color: #444; margin: .2rem 0 .7rem } a { color: #0072B2 } figure { margin: 0 }
img { max-width: 100%; height: auto } .scroll { overflow-x: auto }
table { border-collapse: collapse; font-size: .88rem; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .7rem .25rem 0; text-align: left; white-space: nowrap;
         border-bottom: 1px solid #ddd }
"""


class Page:
    def __init__(self, folder: Path, title: str, summary: str, formats: Sequence[str]) -> None:
        self.folder, self.title, self.formats = (
            folder,
            html.escape(title),
            ["png", *sorted({*formats} - {"png"})],
        )
        self.parts = [f"<h1>{self.title}</h1><p>{html.escape(summary)}</p>"]

    def _heading(self, title: str, caption: str) -> str:
        return f"<h2>{html.escape(title)}</h2><p>{html.escape(caption)}</p>"

    def add(self, exhibit: Exhibit) -> None:
        name, title, caption, content = exhibit
        files = [
            f"{name}.{suffix}"
            for suffix in (self.formats if isinstance(content, Figure) else ["gif"])
        ]
        for file in files:
            with replacing(self.folder / file) as scratch:
                if isinstance(content, Figure):
                    content.savefig(scratch, format=file.rpartition(".")[2])
                else:
                    pauses = [200] * (len(content) - 1) + [2000]
                    content[0].save(
                        scratch,
                        "GIF",
                        save_all=True,
                        append_images=content[1:],
                        duration=pauses,
                        loop=0,
                    )
        width = (
            int(content.get_figwidth() * 115) if isinstance(content, Figure) else content[0].width
        )
        links = " ".join(f'<a href="{file}">{file}</a>' for file in files[1:])
        picture = (
            f'<a href="{files[0]}"><img src="{files[0]}" width="{width}" '
            f'alt="{html.escape(title)}"></a>'
        )
        self.parts.append(
            f"<figure>{self._heading(title, caption)}{picture}<p>{links}</p></figure>"
        )

    def add_table(
        self, title: str, caption: str, header: Sequence[str], rows: Iterable[Sequence[str]]
    ) -> None:
        def line(cells: Sequence[str], tag: str) -> str:
            return (
                "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"
            )

        body = line(header, "th") + "".join(line(row, "td") for row in rows)
        self.parts.append(
            f'{self._heading(title, caption)}<div class="scroll"><table>{body}</table></div>'
        )

    def write(self) -> Path:
        head = (
            '<!doctype html><html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            '<link rel="icon" '
            f'href="data:,"><title>{self.title}</title><style>{_STYLE}</style></head>'
        )
        write_atomically(
            self.folder / "index.html", "\n".join([head, "<body>", *self.parts, "</body></html>"])
        )
        return self.folder / "index.html"
