"""The style and the layouts that all figures share, and how they are saved."""

import io
import logging
import math
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager, ft2font
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from da4icl.evaluation.metrics import metric_named
from da4icl.report.wording import Row

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,  # else each drawing measures the ticks, to see whether the title must make way
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # many journals refuse Type 3
    "svg.fonttype": "none",  # so that the browser finds a font for any script
    "svg.hashsalt": "da4icl",
}
# Okabe and Ito's, which people with colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#999999")
DASHED: dict[str, Any] = {"color": "0.3", "linestyle": "--", "linewidth": 0.8}  # a line to judge the others by
DOTTED: dict[str, Any] = DASHED | {"linestyle": ":"}
LETTER_INCHES = 0.07
NOTE_LINE_INCHES = 0.12
DPI = 300  # what journals ask for
USUAL_FONT = "DejaVu Sans"


def legend_label(name: str) -> str:
    """A name as a label for `legend`. Matplotlib would drop one that begins with an underscore."""
    return f" {name}"


def short(name: str, width: int = 28) -> str:
    """A name on at most three lines of this many letters."""
    return textwrap.fill(name, width, max_lines=3, placeholder="…")


def panels(titles: Sequence[object], y_label: str, share: bool = True, columns: int = 0) -> tuple[Figure, list[Axes]]:
    """A figure with axes for each title: up to three in a row, unless `columns` says. `share` is of the y axis."""
    if not columns:
        columns = 2 if len(titles) == 4 else min(len(titles), 3)
    rows = math.ceil(len(titles) / columns)
    figure = Figure(figsize=(1.5 + 2.7 * columns, 2.7 * rows + 0.7), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=share, squeeze=False)
    for axes, title in zip(grid.flat, titles, strict=False):
        axes.set_title(short(str(title), 36))
    for axes in grid.flat[len(titles) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel(y_label)
    return figure, list(grid.flat[: len(titles)])


def legend(figure: Figure, all_axes: Sequence[Axes], title: str | None = None) -> None:
    """Puts one legend above the figure, with each label of any of the axes once."""
    handles = {}
    for axes in all_axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            handles[short(label.removeprefix(" "), 50)] = handle
    entry_inches = 0.7 + LETTER_INCHES * max(map(len, handles))
    columns = min(len(handles), max(1, int(figure.get_figwidth() // entry_inches)))
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=columns, title=title)


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Gives the axes a row for each name, the first at the top."""
    axes.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
    axes.tick_params("y", length=0)


def scaled(metric: str, rows: Sequence[Row | None]) -> np.ndarray:
    """The means, the lower bounds and the upper bounds of rows of `metrics`, on the metric's scale."""
    values = [(row.mean, row.ci_low, row.ci_high) if row else [math.nan] * 3 for row in rows]
    return metric_named(metric).scale * np.transpose(values)


def draw_intervals(axes: Axes, metric: str, rows: Sequence[Row | None], colours: str | Sequence[str]) -> None:
    """Draws a forest plot: each mean with its interval, on a row of its own."""
    means, lows, highs = scaled(metric, rows)
    axes.hlines(range(len(rows)), lows, highs, colours, linewidth=1.4)
    axes.scatter(means, range(len(rows)), 24, colours, zorder=3)
    axes.tick_params("y", length=0)
    axes.locator_params("x", nbins=4)
    axes.grid(axis="y", color="0.93")
    axes.set_axisbelow(True)
    axes.set_xlabel(metric_named(metric).heading)


def _add_fonts_for(letters: set[int]) -> tuple[list[str], set[int]]:
    """Gives matplotlib installed fonts that have these letters. Returns their families, and the letters left."""
    families: list[str] = []
    if not letters:
        return families, letters
    plainest_first = sorted(
        font_manager.findSystemFonts(), key=lambda file: ("Regular" not in file, "Sans" not in file, file)
    )
    for file in plainest_first:
        with suppress(OSError, RuntimeError, ValueError):  # a damaged font, or one of pictures
            font = ft2font.FT2Font(file)
            if font.scalable and not letters.isdisjoint(font.get_charmap()):
                font_manager.fontManager.addfont(file)
                letters = letters.difference(font.get_charmap())
                families.append(font.family_name)
        if not letters:
            break
    return families, letters


def style_for(texts: Iterable[str]) -> tuple[dict[Any, Any], str]:
    """Matplotlib's settings, with installed fonts for what its own lacks; and the letters that none of them has."""
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)  # it would name each font's nearest weight
    letters = {ord(letter) for text in texts for letter in text if letter.isprintable()}
    usual_letters = font_manager.get_font(font_manager.findfont(USUAL_FONT)).get_charmap()
    families, lacking = _add_fonts_for(letters.difference(usual_letters))
    fonts: dict[str, Any] = {"font.family": [USUAL_FONT, *families, "sans-serif"]}
    if families:  # most fonts for Chinese have outlines that a PDF cannot embed as TrueType
        fonts["pdf.fonttype"] = 3
    return STYLE | fonts, "".join(map(chr, sorted(lacking)))


def _add_note(figure: Figure, note: str) -> Bbox:
    """Writes the note under a figure that is laid out. Returns the area of both, in inches."""
    width, height = figure.get_size_inches()
    lines = textwrap.wrap(note, round(15 * width))
    figure.text(0.5, 0, "\n".join(lines), ha="center", va="top", fontsize=7, color="0.35")
    return Bbox.from_extents(0, -NOTE_LINE_INCHES * (len(lines) + 0.5), width, height)


def save(figure: Figure, path: Path | None = None, note: str | None = None) -> bytes:
    """Returns the figure as SVG, for a page. With a path it also saves it as PDF and PNG, with the note under it."""
    svg = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the report says which
        # One layout serves all three formats.
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)
        figure.savefig(svg, format="svg", metadata={"Date": None})
        if path:
            area = _add_note(figure, note) if note else None
            figure.savefig(path.with_suffix(".png"), dpi=DPI, bbox_inches=area, pil_kwargs={"compress_level": 1})
            figure.savefig(path.with_suffix(".pdf"), bbox_inches=area, metadata={"CreationDate": None})
    return svg.getvalue()
