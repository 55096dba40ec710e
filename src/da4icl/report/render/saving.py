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

from da4icl.report.render.exhibit import Plot
from da4icl.report.render.plotting import STYLE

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


def save(plot: Plot, folder: Path, note: str | None) -> bytes:
    """Saves the figure as PDF and PNG, with the note under it. Returns it as SVG, for the page."""
    figure = plot.figure
    if note:
        figure.set_figheight(figure.get_figheight() + 0.3)
        figure.supxlabel(textwrap.fill(note, round(15 * figure.get_figwidth())), fontsize=7, color="0.35")
    svg = io.BytesIO()
    with warnings.catch_warnings(), _embedding_glyphs_alone():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the report says which
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)  # so that it is laid out once, and not for each format
        figure.savefig(folder / f"{plot.name}.png", dpi=200)
        figure.savefig(folder / f"{plot.name}.pdf", metadata={"CreationDate": None})
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()
