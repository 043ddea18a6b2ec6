"""What a review page holds, whatever the job, and its HTML.

The script builds each card from JSON with text nodes, and the page may load nothing, so no label
or file name can become markup.
"""

import base64
import hashlib
import html
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from importlib.resources import files
from string import Template
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from PIL import Image

from kagkeras.errors import MediaError
from kagkeras.paths import absolute
from kagkeras.plots.drawing import Figure
from kagkeras.tables import formulas
from kagkeras.tables.cells import column_name
from kagkeras.tables.writing import plain_rows

_FAILURES_SHOWN = 200


@dataclass
class Picture:
    """A click on it chooses the label ``choice``, or ``sets`` other cells of the card's row."""

    source: str
    caption: str = ""
    choice: str | None = None
    sets: dict[str, Any] | None = None


@dataclass(kw_only=True)
class Card:
    """One result. Once reviewed, it gives a row of ``values`` for each label that is ``chosen``.

    They take the place of the page's ``rows``, by number, or else are added, as are the ``extra``
    rows. A photo whose ``size`` is given has a box that can be drawn anew.
    """

    title: str
    note: str
    values: dict[str, Any]
    pictures: list[Picture]
    choices: list[str] = field(default_factory=list)
    chosen: list[str] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)
    extra: list[dict[str, Any]] = field(default_factory=list)
    sound: str | None = None
    size: tuple[int, int] | None = None


@dataclass(kw_only=True)
class Page:
    """``table`` is what the download begins with, and gives its columns.

    Cards choose the column ``label`` from ``names``. If a card may have ``several``, one that has
    none gives a row with the label ``nothing``. ``reject`` is the text of the button for that.
    A file that loses its last row gets one with the label ``emptied``, if that is given.
    """

    title: str
    facts: list[str]
    figures: list[tuple[str, Figure]]
    guide: str
    cards: list[Card]
    table: pd.DataFrame
    label: str | None
    names: Sequence[Any] = ()
    several: bool = False
    nothing: str | None = None
    emptied: str | None = None
    reject: str = "Leave out"
    box: Sequence[str] = ()


def render(page: Page, failures: pd.DataFrame) -> str:
    columns, *rows = _as_text(page.table)
    data = {
        **{
            name: getattr(page, name)
            for name in ("label", "several", "nothing", "emptied", "reject", "box")
        },
        "names": list(map(str, page.names)),
        "cards": list(map(asdict, page.cards)),
        "columns": columns,
        "rows": rows,
        "risky": formulas.RISKY,
        "number": formulas.NUMBER,
    }
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    template, style, script = (
        files(__package__).joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    figures = [
        f'<figure><img alt="{html.escape(caption)}" src="{_drawn(figure)}">'
        f"<figcaption>{html.escape(caption)}</figcaption></figure>"
        for caption, figure in page.figures
    ]
    return Template(template).substitute(
        title=html.escape(page.title),
        facts="".join(f"<li>{html.escape(fact)}</li>" for fact in page.facts),
        failures=_failures(failures),
        figures="".join(figures),
        guide=html.escape(page.guide),
        style=style,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=text,
        data_digest=hashlib.sha256(text.encode()).hexdigest()[:16],
    )


def values_of(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows as a card holds them."""
    columns, *cells = _as_text(rows)
    return [dict(zip(columns, row, strict=True)) for row in cells]


def _as_text(table: pd.DataFrame) -> list[list[Any]]:
    """The header and rows. The download may land in any folder, so paths are absolute."""
    last = ~table.columns.map(lambda name: column_name(str(name))).duplicated(keep="last")
    rows = plain_rows(table.loc[:, last].assign(path=list(map(absolute, table["path"]))))
    return [[None if cell is None else str(cell) for cell in row] for row in rows]


def picture(pixels: Callable[[], np.ndarray], caption: str = "", **click: Any) -> Picture:
    """A file that has gone leaves its reason."""
    try:
        Image.fromarray(pixels()).save(stream := io.BytesIO(), "JPEG", quality=82)
    except MediaError as error:
        return Picture("", f"{caption} ({error.reason})", **click)
    return Picture(data_address("image/jpeg", stream.getvalue()), caption, **click)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (int(number) != 1)}"


def data_address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _drawn(figure: Figure) -> str:
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(stream := io.BytesIO(), format="svg", metadata={"Date": None})
    return data_address("image/svg+xml", stream.getvalue())


def _failures(failures: pd.DataFrame) -> str:
    if failures.empty:
        return ""
    shown = failures.to_numpy()[:_FAILURES_SHOWN]
    items = "".join(f"<li>{html.escape(f'{path} ({reason})')}</li>" for path, reason in shown)
    summary = f"{len(failures):,} could not be read, and are in no result here"
    return f'<details class="failures"><summary>{summary}</summary><ul>{items}</ul></details>'
