"""The page's contents, in the order in which a reader needs them."""

from da4icl.report import protocol
from da4icl.report.render.exhibit import Section
from da4icl.report.render.page import Page
from da4icl.report.results import Results
from da4icl.report.sections import (
    answer,
    by_subgroup,
    choices,
    cohort,
    comparisons,
    curves,
    doubts,
    further_tables,
    provenance,
    wrong_answers,
)

SECTIONS = (
    cohort.section,
    comparisons.section,
    curves.section,
    wrong_answers.section,
    by_subgroup.section,
    choices.section,
    further_tables.section,
    provenance.section,
)


def _sections(results: Results) -> list[Section]:
    """The answer, and then each section that has something to show."""
    others = [section(results) for section in SECTIONS]
    return [answer.section(results), *(section for section in others if section.exhibits or section.text)]


def page_of(results: Results, unprintable: str) -> Page:
    """All that the page says. Call it, and save its figures, under `saving.style_for`, which gives `unprintable`."""
    return Page(
        note=results.note,
        answers=[answer.sentence(results, view) for view in results.views],
        confounded=doubts.confound_warnings(results),
        cautions=doubts.cautions(results, unprintable),
        sections=_sections(results),
        paragraph=protocol.paragraph(results),
        yours=protocol.YOURS,
        run=provenance.run_table(results),
        notes=results.findings.notes,
        config=results.run["config"],
        transcripts=provenance.transcripts_table(results) if results.settings.report.transcripts else None,
    )
