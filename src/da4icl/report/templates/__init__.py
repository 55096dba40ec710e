"""The report's sentences, as Jinja templates, and how those are filled in.

A template's own text is written as it stands. Each `{{ value }}` goes through the `write` function of the file that is
being made, which hides paths and escapes for its format. That is how one macro serves both the page and the summary.
A macro's result has been through `write` already, so never join it to a plain value with `~`, `+` or `join`.
"""

import re
import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from jinja2.runtime import Context, LoopContext
from markupsafe import Markup, escape

from da4icl.errors import some
from da4icl.report import wording
from da4icl.report.table import TEXT_WIDTH


def in_html(text: str) -> str:
    """The text, escaped. Messages put settings and commands between backticks."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text)))


def _unwrap(text: str) -> Markup:
    """Rendered text on one line, so that a template may break a sentence anywhere."""
    return Markup(re.sub(r"\s*\n\s*", " ", text).strip())


@jinja2.pass_context
def _written(context: Context, value: object) -> Markup:
    if isinstance(value, Markup):
        return Markup(value.strip())
    return Markup(context["write"](str(value)))


def _separator(loop: LoopContext) -> str:
    """What follows an item of a list such as "a, b and c"."""
    return {0: "", 1: " and"}.get(loop.revindex0, ",")


def _small(change: float) -> str:
    """A change to two decimals, or to its first digit where that lies further on."""
    return f"{change:.2f}" if change >= 0.01 else np.format_float_positional(change, 1, fractional=False, trim="-")


TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_written,
    keep_trailing_newline=True,
)
TEMPLATES.globals |= {"number": wording.number, "ranged": wording.ranged, "unit": wording.unit}
TEMPLATES.tests["nan"] = pd.isna
TEMPLATES.filters |= {
    "capitalised": wording.capitalised,
    "column_title": wording.column_title,
    "counted": wording.counted,
    "first_few": wording.first_few,
    "gap_in_words": wording.gap_in_words,
    "in_sentence": wording.in_sentence,
    "in_words": wording.in_words,
    "listed": wording.listed,
    "spelled_out": wording.spelled_out,
    "uncapitalised": wording.uncapitalised,
    "in_html": in_html,
    "some": some,
    "separator": _separator,
    "small": _small,
    "spelled": format,
    "unwrap": _unwrap,
    "fill": lambda text: textwrap.fill(str(_unwrap(text)), TEXT_WIDTH, break_on_hyphens=False),
}


def render(name: str, context: Mapping[str, Any], write: Callable[[str], str]) -> str:
    """The template of this name, filled in. `write` gives a value's text as it is to stand in the file."""
    return TEMPLATES.get_template(name).render(context, write=write)
