"""`da4icl check`: reads a study as a run would, loads no weights and writes nothing."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from da4icl.commands.forecast import forecast
from da4icl.config.study import Settings
from da4icl.config.yaml_file import read_yaml
from da4icl.corpus.overlap import Overlap
from da4icl.corpus.rows import with_further_columns
from da4icl.corpus.words import fillers_per_100_words
from da4icl.errors import StudyError
from da4icl.findings import Findings
from da4icl.report.cohort import people_table
from da4icl.report.table import as_text
from da4icl.report.wording import SYNTHETIC
from da4icl.study.preview import Preview

SAMPLE_LETTERS = 200
MOST_PAIRS = 10

Rows = Sequence[dict[str, Any]]


def overrides(files: Sequence[Path], entries: Sequence[str]) -> dict[str, Any]:
    """The settings of --configfile and --config. Snakemake reads them, so that they mean what they do in a run."""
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
    """The settings among arguments that a run would take."""
    from snakemake.cli import get_argument_parser

    parsed = get_argument_parser().parse_args(list(arguments))
    return overrides(parsed.configfile or [], parsed.config or [])


def _people(settings: Settings, rows: Rows) -> Iterator[str]:
    if not rows:
        return
    if any(row["synthetic"] for row in rows):
        yield f"{SYNTHETIC}\n"
    people = with_further_columns(pd.DataFrame(rows))
    yield as_text(people_table(people.assign(text=people["text"].mask(people["waits"])), settings, fewest=1))


def _samples(settings: Settings, rows: Rows) -> Iterator[str]:
    """Each corpus's rate of fillers, and the start of its first text."""
    for corpus in settings.corpora:
        texts = {row["id"]: row["text"] for row in rows if row["corpus"] == corpus.name and not row["waits"]}
        if texts:
            id_, text = next(iter(texts.items()))
            yield f"{corpus.name} has {fillers_per_100_words(list(texts.values())):.1f} fillers in 100 words. {id_}:"
            yield f"  {text[:SAMPLE_LETTERS]}..." if len(text) > SAMPLE_LETTERS else f"  {text}"


def _overlap(settings: Settings, pairs: Sequence[Overlap]) -> Iterator[str]:
    if settings.folds:
        redrawn = f", drawn anew for each of {len(settings.draws)} seeds" if len(settings.draws) > 1 else ""
        yield f"\n{settings.support} is cross-validated in {settings.folds} folds{redrawn}."
    if len(settings.corpora) > 1:
        overlapping = len({(pair.corpus, pair.id) for pair in pairs})
        yield f"\nOverlap: {overlapping} queries share a text or a participant with the support set."
    for pair in pairs[:MOST_PAIRS]:
        yield f"  {pair.corpus}/{pair.id} and {settings.support}/{pair.support_id}: {pair.reason}"
    if len(pairs) > MOST_PAIRS:
        yield f"  ... a run lists all {len(pairs)} pairs in results/overlap.csv"


def _messages(findings: Findings) -> Iterator[str]:
    by_heading = {
        "Notes": findings.notes,
        "Left out": findings.left_out,
        "Warnings": [warning.text for warning in findings.ranked_warnings()],
        "Problems that stop a run": findings.errors,
    }
    for heading, messages in by_heading.items():
        if messages:
            yield f"\n{heading}:"
            yield from (f"  {message}" for message in messages)


def check(settings: Settings, slurm: bool = False) -> tuple[str, bool]:
    """What `da4icl check` prints, and whether a run can go ahead."""
    preview = Preview(settings)
    can_run = not preview.findings.errors
    lines = [
        *_people(settings, preview.rows),
        *_samples(settings, preview.rows),
        *_overlap(settings, preview.inspection.overlap),
        *_messages(preview.findings),
    ]
    if preview.study and can_run:
        lines += ["", *forecast(preview.study, preview.sizes(preview.study), slurm), "", "No problem stops a run."]
    return "\n".join(lines), can_run
