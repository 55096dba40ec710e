"""`summary.txt`, which a run prints at its end: about fifteen lines."""

import textwrap
from collections.abc import Iterator

from da4icl.findings import Severity
from da4icl.report.glossary import gloss
from da4icl.report.render.formats import TEXT_WIDTH, as_text
from da4icl.report.render.table import Table
from da4icl.report.results import Results
from da4icl.report.sections import anchoring_effect, answer, heard
from da4icl.report.sections.doubts import doubts
from da4icl.report.sections.thresholds import has_misplaced_threshold
from da4icl.report.wording import counted, heading

MOST_DOUBTS = 3
MOST_METHODS = 3
MOST_VIEWS = 4
MOST_TOLD = 2
GLOSS_LETTERS = 50


def summary(results: Results) -> str:
    """The answer, the first methods beside the baselines, the gravest doubts, and where to read on."""
    views = results.headline_views
    # The table has the other views' figures, but cannot show a misplaced threshold.
    told = [view for view in views if view in views[:MOST_TOLD] or has_misplaced_threshold(results, view, results.lead)]
    answers = [*(answer.sentence(results, view) for view in told), *answer.not_counted(results)]
    remarks = [*filter(None, [anchoring_effect.sentence(results)]), *_remarks(results)]
    lines = [
        "",
        *(_filled(results.paths(text)) for text in answers),
        *([as_text(_table(results).reworded(results.paths).trimmed()).rstrip()] if views else []),
        *(_filled(results.paths(text)) for text in remarks),
    ]
    return "\n".join(lines) + "\n"


def _filled(text: str) -> str:
    return textwrap.fill(text, TEXT_WIDTH, break_on_hyphens=False)


def _remarks(results: Results) -> Iterator[str]:
    every = doubts(results)
    gravest = [doubt for doubt in every if doubt.brief and not doubt.is_always_told][:MOST_DOUBTS]
    briefs = [doubt.brief for doubt in every if doubt.is_always_told or doubt in gravest]
    yield from briefs
    yield from heard.telling_words(results)
    ending = ""
    if further := len(every) - len(briefs):
        ending = f", with {counted(further, 'further doubt' if briefs else 'doubt')}"
    if any(finding.severity == Severity.INVALID for finding in results.findings.items):
        ending += ". A warning about the input may void a figure above"
    yield f"The report is results/report.html{ending}."
    if results.note:
        yield results.note


def _table(results: Results) -> Table:
    """With one view, its main metrics and what each row is. With several, the first main metric of each."""
    views = results.headline_views[:MOST_VIEWS]
    metrics = results.target.main_metrics
    names = [name for name in answer.rows_shown(results, MOST_METHODS) if name != results.target.baseline]
    which = f" ({MOST_METHODS} of {len(results.methods)} methods)" if len(results.methods) > MOST_METHODS else ""
    if len(views) > 1:
        table = Table("", f"{heading(metrics[0])}, with 95% intervals{which}", ["Method", *map(str, views)])
        for name in names:
            table.add(name, *answer.cells(results, name, [(view, metrics[0]) for view in views]))
        return table
    (view,) = views
    title = f"Results{results.on(view)} for {answer.size_of(results, view)}"
    if (folds := results.folds_of(view)) and results.imported != results.methods:
        title += f", in {folds}-fold cross-validation" + (" unless imported" if results.imported else "")
    table = Table("", title + which, ["Method", "What it is", *map(heading, metrics[:2])], left=2)
    for name in names:
        explanation = textwrap.shorten(gloss(results, name), GLOSS_LETTERS, placeholder="…")
        table.add(name, explanation, *answer.cells(results, name, [(view, metric) for metric in metrics[:2]]))
    return table
