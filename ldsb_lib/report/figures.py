"""The book's figure style, and the few kinds of plot that draw a table of results."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rcsetup, style
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from ldsb_lib.report.text import named

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
DIVERGING = LinearSegmentedColormap.from_list("classes", [COLOURS[0], "white", COLOURS[1]])

_STYLE: Any = {
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": rcsetup.cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "font.size": 10.5,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "savefig.dpi": 110,
}


@dataclass
class Picture:
    """A drawn figure. Its text form is the alt text, which the book puts on the image."""

    alt: str
    png: bytes = b""

    def __repr__(self) -> str:
        return self.alt

    def _repr_png_(self) -> bytes:
        return self.png


@contextmanager
def canvas(
    picture: Picture, panels: int = 1, *, columns: int = 2, height: float = 3.0, **options: Any
) -> Iterator[list[Axes]]:
    """Give axes to draw on. On leaving, labelled artists get one legend and `picture` is filled."""
    columns = min(columns, panels)
    rows = -(-panels // columns)
    with style.context(["default", _STYLE]):
        figure = Figure((7.4 if columns > 1 else 5.6, height * rows + 0.4), layout="constrained")
        axes = list(figure.subplots(rows, columns, squeeze=False, **options).flat)
        for spare in axes[panels:]:
            spare.remove()
        yield axes[:panels]
        entries = {
            label: handle
            for ax in figure.axes
            for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
        }
        if entries:
            across = max(1, int(figure.get_figwidth() * 11) // (max(map(len, entries)) + 7))
            figure.legend(entries.values(), entries, loc="outside upper center", ncols=across)
        with io.BytesIO() as file:
            figure.savefig(file, format="png", metadata={"Software": None})
            picture.png = file.getvalue()


def plot(
    results: pd.DataFrame,
    x: str,
    y: str,
    *,
    labels: tuple[str, str],
    alt: str,
    kind: str = "lines",
    hue: str | None = None,
    panel: str | None = None,
    log: str = "",
    percent: str = "",
    share_y: bool = True,
    columns: int = 2,
) -> Picture:
    """Draw column `y` against column `x`, in a colour for each `hue` and a panel for each `panel`.

    The `kind` "lines" joins the means and shows each seed faintly behind them; "points" is a
    scatter plot; "dots" lists the categories of `y` down the side, with a dot for each row.
    `log` and `percent` name the axes, as "x", "y" or "xy", that are logarithmic or show fractions.
    """
    draw = {"lines": _lines, "points": _points, "dots": _dots}[kind]
    picture, panels, hues = Picture(alt), _split(results, panel), list(_split(results, hue))
    height = 0.9 + 0.3 * results[y].nunique() if kind == "dots" else 2.7 + 0.5 * (len(panels) < 3)
    with canvas(picture, len(panels), columns=columns, height=height, sharey=share_y) as axes:
        for i, (ax, (title, part)) in enumerate(zip(axes, panels.items(), strict=True)):
            for label, rows in _split(part, hue).items():
                k = hues.index(label)
                look = {"color": COLOURS[k % 7], "marker": MARKERS[k % 7], "label": label or None}
                draw(ax, rows, x, y, look)
            ax.set(title=title, xlabel=labels[0], ylabel=labels[1] if i % columns == 0 else "")
            _scale(ax, log, percent)
        if kind == "dots":
            axes[0].set_ylim(results[y].nunique() - 0.5, -0.5)
    return picture


def regions(maps: pd.DataFrame, panel: str, *, labels: tuple[str, str], alt: str) -> Picture:
    """Two-class decision regions: a panel for each row that `geometry.decision_map` gave."""
    picture = Picture(alt)
    with canvas(picture, len(maps)) as axes:
        for ax, (_, row) in zip(axes, maps.iterrows(), strict=True):
            ticks = np.linspace(row["limits"][0], row["limits"][1], len(row["margins"])).T
            surface = *ticks, np.transpose(row["margins"])
            ax.contourf(*surface, levels=[-np.inf, 0, np.inf], colors=COLOURS[:2], alpha=0.15)
            ax.contour(*surface, levels=[0], colors="black", linewidths=1.2)
            points = np.transpose(row["points"])
            for k in (0, 1):
                mine = points[:, np.equal(row["labels"], k)]
                ax.plot(*mine, MARKERS[k], color=COLOURS[k], ms=3, alpha=0.7, label=f"class {k}")
            ax.set(title=row[panel], xlabel=labels[0], ylabel=labels[1])
            ax.grid(False)
    return picture


def _split(results: pd.DataFrame, column: str | None) -> dict[str, pd.DataFrame]:
    if column is None:
        return {"": results}
    return {named(value): part for value, part in results.groupby(column, sort=False)}


def _lines(ax: Axes, rows: pd.DataFrame, x: str, y: str, look: dict[str, Any]) -> None:
    for _, seed in rows.groupby("seed") if "seed" in rows else []:
        ax.plot(*seed.sort_values(x)[[x, y]].to_numpy().T, color=look["color"], lw=0.8, alpha=0.45)
    means = rows.groupby(x)[y].mean()
    ax.plot(means.index, means, **look, ms=4, lw=1.6, markevery=max(1, len(means) // 10))


def _points(ax: Axes, rows: pd.DataFrame, x: str, y: str, look: dict[str, Any]) -> None:
    ax.plot(rows[x], rows[y], **look, ms=4 if len(rows) > 50 else 6, mew=0, ls="", alpha=0.7)


def _dots(ax: Axes, rows: pd.DataFrame, x: str, y: str, look: dict[str, Any]) -> None:
    categories: Sequence[str] = [named(value) for value in rows[y]]
    ax.yaxis.update_units(categories)
    apart = rows.groupby(y)[x].transform(
        lambda same: 0.1 * (np.arange(len(same)) - (len(same) - 1) / 2)
    )
    ax.plot(rows[x], ax.yaxis.convert_units(categories) + apart, **look, ms=5, ls="", alpha=0.7)


def _scale(ax: Axes, log: str, percent: str) -> None:
    for name, axis in (("x", ax.xaxis), ("y", ax.yaxis)):
        if name in log:
            ax.set(**{f"{name}scale": "log"})
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
            axis.set_minor_formatter(NullFormatter())
        if name in percent:
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:zg}%"))
