"""Saves figures, in fonts that have the letters of the user's names."""

import io
import logging
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fontTools import subset
from matplotlib import font_manager, ft2font
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from da4icl.report.render.exhibit import Plot
from da4icl.report.render.plotting import STYLE

DPI = 300  # what journals ask for
QUICK_PNG = {"compress_level": 1}
NOTE_LINE_INCHES = 0.12
USUAL_FONT = "DejaVu Sans"
# The tables of a font that say how to choose and place glyphs.
LAYOUT_TABLES = ["GSUB", "GPOS", "GDEF", "MATH", "kern"]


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
    # Most fonts for Chinese have outlines that a PDF cannot embed as TrueType.
    fonts = {"font.family": [USUAL_FONT, *families, "sans-serif"], "pdf.fonttype": 3 if families else 42}
    return STYLE | fonts, "".join(map(chr, sorted(lacking)))


@contextmanager
def _embedding_glyphs_alone() -> Iterator[None]:
    """Keeps a font's layout tables out of a PDF, in which every glyph is already chosen and placed.

    Cutting them down to a figure's letters takes longer than drawing it. Matplotlib has no setting for this, so it is
    done through the defaults of fontTools. Should those move, figures are only slower to save.
    """
    dropped = getattr(subset.Options, "_drop_tables_default", [])
    before = list(dropped)
    dropped += LAYOUT_TABLES
    try:
        yield
    finally:
        dropped[:] = before


def _add_note(figure: Figure, note: str) -> Bbox:
    """Writes the note under a figure that is laid out. Returns the area of both, in inches."""
    width, height = figure.get_size_inches()
    lines = textwrap.wrap(note, round(15 * width))
    figure.text(0.5, 0, "\n".join(lines), ha="center", va="top", fontsize=7, color="0.35")
    return Bbox.from_extents(0, -NOTE_LINE_INCHES * (len(lines) + 0.5), width, height)


@contextmanager
def _laid_out(figure: Figure) -> Iterator[None]:
    """Lays the figure out once, for all the formats in which it is saved meanwhile."""
    with warnings.catch_warnings(), _embedding_glyphs_alone():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the report says which
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)
        yield


def _svg(figure: Figure) -> bytes:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def as_svg(plot: Plot) -> bytes:
    """A figure that stands on a page, and has no files."""
    with _laid_out(plot.figure):
        return _svg(plot.figure)


def save(plot: Plot, folder: Path, note: str | None, for_page: bool = True) -> bytes:
    """Saves the figure as PDF and PNG, with the note under it.

    With `for_page` it also returns the figure as SVG, without the note, which the page has once.
    """
    figure = plot.figure
    with _laid_out(figure):
        svg = _svg(figure) if for_page else b""
        area = _add_note(figure, note) if note else None
        figure.savefig(folder / f"{plot.name}.png", dpi=DPI, bbox_inches=area, pil_kwargs=QUICK_PNG)
        figure.savefig(folder / f"{plot.name}.pdf", bbox_inches=area, metadata={"CreationDate": None})
    return svg
