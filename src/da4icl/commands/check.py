"""`da4icl check`: reads a study as a run would, loads no weights and writes nothing."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from da4icl.checks.inspection import Inspection
from da4icl.commands.forecast import forecast
from da4icl.config.loading import read_yaml
from da4icl.config.study import Settings
from da4icl.corpus.measurements import with_further_columns
from da4icl.corpus.problems import Findings
from da4icl.corpus.speech import fillers_per_100_words
from da4icl.errors import StudyError
from da4icl.pipeline.preview import Preview
from da4icl.report.render.formats import as_text
from da4icl.report.sections.people import SYNTHETIC, people_table

SAMPLE_LETTERS, MOST_PAIRS = 200, 10


def overrides(files: Sequence[Path], entries: Sequence[str]) -> dict[str, Any]:
    """--configfile and --config, read by Snakemake's own code so that they mean what they do for a run."""
    from snakemake.cli import parse_config
    from snakemake.exceptions import WorkflowError
    from snakemake.settings.types import ConfigSettings

    for file in files:
        read_yaml(file)  # for its limits and messages
    try:
        return dict(ConfigSettings(config=parse_config(entries), configfiles=files).overwrite_config)
    except (ValueError, RecursionError, WorkflowError) as error:
        raise StudyError(f"Bad --config or --configfile: {error}") from None


def overrides_among(arguments: Sequence[str]) -> dict[str, Any]:
    """Of arguments that a run would take."""
    from snakemake.cli import get_argument_parser

    given = get_argument_parser().parse_args(list(arguments))
    return overrides(given.configfile or [], given.config or [])


def _lines(
    settings: Settings, rows: Sequence[dict[str, Any]], inspection: Inspection, findings: Findings
) -> Iterator[str]:
    if rows:
        yield from [SYNTHETIC, ""] * any(row["synthetic"] for row in rows)
        people = with_further_columns(pd.DataFrame(rows))
        yield as_text(people_table(people.assign(text=people["text"].mask(people["waits"])), settings))
    for corpus in settings.corpora:
        if texts := {row["id"]: row["text"] for row in rows if row["corpus"] == corpus.name and not row["waits"]}:
            id_, text = next(iter(texts.items()))
            yield f"{corpus.name} has {fillers_per_100_words(list(texts.values())):.1f} fillers in 100 words. {id_}:"
            yield f"  {text[:SAMPLE_LETTERS]}{'...' * (len(text) > SAMPLE_LETTERS)}"
    pairs = inspection.overlap
    if settings.folds:
        yield f"\n{settings.support} is cross-validated in {settings.folds} folds."
    if len(settings.corpora) > 1:
        overlapping = len({pair[:2] for pair in pairs})
        yield f"\nOverlap: {overlapping} queries share a text or a participant with the support set."
    yield from (f"  {p.corpus}/{p.id} and {settings.support}/{p.support_id}: {p.reason}" for p in pairs[:MOST_PAIRS])
    yield from [f"  ... a run lists all {len(pairs)} pairs in results/overlap.csv"] * (len(pairs) > MOST_PAIRS)
    kinds = {"Notes": findings.notes, "Left out": findings.left_out, "Warnings": findings.warnings}
    for heading, messages in (kinds | {"Problems that stop a run": findings.errors}).items():
        yield from [f"\n{heading}:", *(f"  {message}" for message in messages)] if messages else ()


def check(settings: Settings) -> tuple[str, bool]:
    """The report, and whether a run can go ahead."""
    preview = Preview(settings)
    lines, can_run = (
        list(_lines(settings, preview.rows, preview.inspection, preview.findings)),
        not preview.findings.errors,
    )
    if preview.plan and can_run:
        lines += ["", *forecast(preview.plan, preview.inspection.sizes), "", "No problem stops a run."]
    return "\n".join(lines), can_run
