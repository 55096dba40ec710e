"""`summary.txt`, which a run prints at its end."""

import textwrap

from da4icl.report.render.formats import TEXT_WIDTH, as_text
from da4icl.report.render.page import Page
from da4icl.report.results import Results
from da4icl.report.sections import answer, comparisons


def summary(results: Results, page: Page) -> str:
    """The page's doubts and answers, the main comparisons, and the tables of results."""
    remarks = [
        *page.confounded,
        "The report is results/report.html.",
        *page.cautions,
        *page.answers,
        *comparisons.remarks(results.target, results, with_verdicts=False),
    ]
    paragraphs = [textwrap.fill(remark, TEXT_WIDTH, break_on_hyphens=False) for remark in remarks]
    tables = [as_text(table) for exhibit in answer.full_results(results) for table in exhibit.tables]
    text = "\n".join(["", *paragraphs, "", *tables])
    return f"{text}{results.note}\n" if results.note else text
