"""The contents of `report.html`, in the order in which a reader needs them."""

from da4icl.report.appendix import (
    all_results,
    by_block,
    by_subgroup,
    choices,
    cohort,
    comparisons,
    curves,
    further_tables,
    measure_tables,
    provenance,
    without_words,
    wrong_answers,
)
from da4icl.report.render.page import Page
from da4icl.report.results import Results
from da4icl.report.sections import answer, doubts, heard, methods, missed, participants

SECTIONS = (
    answer.section,
    doubts.section,
    heard.section,
    missed.section,
    participants.section,
    methods.section,
)
APPENDIX = (
    all_results.section,
    comparisons.section,
    without_words.section,
    measure_tables.section,
    curves.section,
    wrong_answers.section,
    by_subgroup.section,
    choices.section,
    by_block.section,
    further_tables.section,
    cohort.section,
    provenance.section,
)


def _contents(results: Results) -> str:
    """What someone who passes the page on must know."""
    rest = (
        " What is shown person by person is in people.html, which is confidential."
        if results.settings.report.details
        else ""
    )
    return f"This file holds no id, file name or transcript, and no single person's age, education or MMSE.{rest}"


def page_of(results: Results, unprintable: str) -> Page:
    """All that the page says. Call it, and save its figures, under `saving.style_for`, which gives `unprintable`."""
    return Page(
        title="da4icl report",
        note=results.note,
        contents=_contents(results),
        questions=[section(results) for section in SECTIONS],
        appendix=[section(results) for section in APPENDIX],
        footnote=_missing_letters(unprintable),
    )


def _missing_letters(unprintable: str) -> str:
    if not unprintable:
        return ""
    return (
        f"No installed font has {unprintable[:10]}, so the files in figures/ show boxes there; the report uses the "
        "browser's fonts. Install one, such as Noto Sans CJK, delete artifacts/report, and run again."
    )
