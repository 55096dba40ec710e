"""Saves figures, in fonts that have the letters of the user's names."""

import io
import logging
import textwrap
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from matplotlib import font_manager, ft2font

from da4icl.report.render.plotting import STYLE, Plot

USUAL_FONT = "DejaVu Sans"


def style_for(texts: Iterable[str]) -> tuple[dict[Any, Any], str]:
    """Matplotlib's settings, with installed fonts for what its own lacks; and the letters that none of them has."""
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)  # it would name each font's nearest weight
    usual = font_manager.get_font(font_manager.findfont(USUAL_FONT)).get_charmap()
    lacking, families = {ord(letter) for text in texts for letter in text if letter.isprintable()} - set(usual), []
    files = (
        sorted(font_manager.findSystemFonts(), key=lambda f: ("Regular" not in f, "Sans" not in f, f))
        if lacking
        else ()
    )
    for file in files:
        with suppress(OSError, RuntimeError, ValueError):  # a damaged font, or one of pictures
            if lacking and (font := ft2font.FT2Font(file)).scalable and (found := lacking & set(font.get_charmap())):
                font_manager.fontManager.addfont(file)
                lacking -= found
                families.append(font.family_name)
    # Most fonts for Chinese have outlines that a PDF cannot embed as TrueType.
    fonts = {"font.family": [USUAL_FONT, *families, "sans-serif"], "pdf.fonttype": 3 if families else 42}
    return STYLE | fonts, "".join(map(chr, sorted(lacking)))


def save(plot: Plot, folder: Path, note: str | None) -> bytes:
    """As PDF and PNG. Gives it as SVG, for the page."""
    figure, svg = plot.figure, io.BytesIO()
    if note:
        figure.set_figheight(figure.get_figheight() + 0.3)
        figure.supxlabel(textwrap.fill(note, round(15 * figure.get_figwidth())), fontsize=7, color="0.35")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the report says which
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)  # so that it is laid out once, and not for each format
        figure.savefig(folder / f"{plot.name}.png", dpi=200)
        figure.savefig(folder / f"{plot.name}.pdf", metadata={"CreationDate": None})
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()
