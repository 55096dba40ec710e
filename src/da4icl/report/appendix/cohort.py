"""The input: how many transcripts were left out, and the cohort by transcript."""

from da4icl.report.render.exhibit import Exhibit, Section
from da4icl.report.render.table import Table
from da4icl.report.results import Results
from da4icl.report.sections.people import people_table


def section(results: Results) -> Section:
    people = [Exhibit([people_table(results.transcripts, results.settings)])]
    left_out = [Exhibit([_left_out_table(results)])] if results.left_out else []
    # The section on who took part says all that this table does, but for the paper's figures.
    if results.settings.report.published:
        return Section("input", "The input", [*left_out, *people])
    return Section("input", "The input", left_out, filed=people)


def _left_out_table(results: Results) -> Table:
    table = Table("left_out", "Left out of the metrics", ["Corpus", "Why", "Transcripts"], left=2)
    for corpus, reason, count in results.left_out:
        table.add(corpus, reason, str(count))
    return table
