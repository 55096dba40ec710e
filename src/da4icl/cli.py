"""The `da4icl` command. Each subcommand imports what it needs, so that the quick ones start at once."""

import json
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from da4icl.errors import StudyError
from da4icl.files import print_any_character
from da4icl.settings import Reading, load_settings

app = typer.Typer(
    help="In-context detection of Alzheimer's disease from picture descriptions. For research, not for diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # those tracebacks can show transcripts
)
ONLY_LOOKING = {"-n", "--dry-run", "--dryrun", "--dag", "--rulegraph", "--summary", "--report", "--unlock", "--lint"}


def _given(arguments: list[str], *flags: str) -> bool:
    """Also as --cores=2 and -c2."""
    return any(a.split("=")[0] == flag or (len(flag) == 2 and a[:2] == flag) for a in arguments for flag in flags)


@app.command()
def init(
    folder: Path,
    example: Annotated[bool, typer.Option("--example", help="The bundled example, with a small model.")] = False,
    paper: Annotated[bool, typer.Option("--paper", help="The paper's whole study.")] = False,
    cohort: Annotated[
        Path | None, typer.Option(help="Cross-validate this table or folder, with a small model.")
    ] = None,
) -> None:
    """Make a study folder."""
    from da4icl.study.starting import init_study

    if example + paper + (cohort is not None) > 1:
        raise StudyError("Choose one of --example, --paper and --cohort.")
    init_study(folder, "example" if example else "paper" if paper else "cohort" if cohort else "study", cohort)
    first = "" if example else "fill in config.yaml, " * (cohort is None) + "`da4icl check`, then "
    print(f"Made {folder}. In that folder: {first}`da4icl run`.")


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(
    context: typer.Context,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit the model jobs to SLURM.")] = False,
) -> None:
    """Run the study in this folder. Other arguments go to Snakemake, as in --config gamma=0.5."""
    from da4icl.study.publish import SUMMARY
    from da4icl.study.running import ensure_idle, record_run
    from da4icl.study.starting import BUNDLED
    from da4icl.study.workflow import CALLER_PRINTS

    arguments, defaults = list(context.args), ["--snakefile", str(BUNDLED / "Snakefile")]
    if _given(arguments, "--directory", "-d"):
        raise StudyError("`da4icl run` runs the study in the current folder. Change to that folder instead.")
    if not _given(arguments, "--configfile", "--configfiles", "--config", "-C"):
        load_settings()
    if slurm:
        defaults = ["--profile", str(BUNDLED / "profiles" / "slurm"), *defaults]
    elif not _given(arguments, "--profile", "--executor", "-e"):
        defaults = ["--cores", "1"] * (not _given(arguments, "--cores", "-c", "--jobs", "-j")) + defaults
        if "--resources" not in arguments:
            defaults = ["--resources", "gpu=1", *defaults]
        elif not any(argument.startswith("gpu=") for argument in arguments):
            arguments.insert(arguments.index("--resources") + 1, "gpu=1")
    runs = not _given(arguments, *ONLY_LOOKING) and not any(re.fullmatch("-[pkFf]+n.*", a) for a in arguments)
    if runs:
        ensure_idle()
        record_run(slurm)
        # The jobs say what they do, in words.
        defaults = ["--quiet", "rules", "host"] * (not _given(arguments, "--quiet", "-q")) + defaults
    command = [sys.executable, "-m", "snakemake", *defaults, *arguments]
    with subprocess.Popen(command, env=os.environ | {CALLER_PRINTS: "1"}) as snakemake:
        # Ctrl-C reaches Snakemake from the terminal, and it needs time to stop its jobs.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: snakemake.terminate())
    if snakemake.returncode:
        raise typer.Exit(1)
    if runs and SUMMARY.exists() and not _given(arguments, "--until", "-U", "--omit-from", "-O"):
        print(SUMMARY.read_text(encoding="utf-8"), end="")


@app.command()
def check() -> None:
    """Read the study without loading weights: counts, problems, overlap, and what a run would take."""
    from da4icl.study.check import check as check_study

    report, can_run = check_study(load_settings())
    print(report)
    raise typer.Exit(0 if can_run else 1)


@app.command()
def fetch(
    update: Annotated[bool, typer.Option("--update", help="Move each model to its newest commit.")] = False,
) -> None:
    """Download every model that the study needs, for machines without internet."""
    from da4icl.study.workflow import fetch as fetch_models

    fetch_models(load_settings(), update)


@app.command()
def clean(
    yes: Annotated[bool, typer.Option("--yes", help="Delete them.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Also the memo, and unused trained weights.")] = False,
) -> None:
    """List the artifacts that neither the config nor results/ uses."""
    from da4icl.engine.lock import ModelLock
    from da4icl.study.costs import size_of
    from da4icl.study.plan import Plan, survey
    from da4icl.study.running import ensure_idle
    from da4icl.study.unused import unused

    settings = load_settings()
    found = unused(Plan(settings, survey(settings, ModelLock())), everything)
    if yes:
        ensure_idle()
    for folder, size in found:
        print(f"{size_of(size):>12}  {folder}")
        if yes:
            shutil.rmtree(folder)
    total = f"{size_of(sum(size for _, size in found))} in {len(found)} folders"
    print(f"Deleted {total}." if yes else f"{total}. Nothing was deleted; --yes deletes them.")


@app.command()
def text(
    files: list[Path],
    speaker: Annotated[str | None, typer.Option(help="The participant's code (default: PAR).")] = None,
    gem: Annotated[str, typer.Option(help="The task to keep, in files with gems.")] = Reading().gem,
    pauses: Annotated[bool, typer.Option("--pauses", help="Keep pauses as '...'.")] = False,
) -> None:
    """Print the cleaned text of files, folders or tables, a line a transcript."""
    from da4icl.corpus.reader import read_texts
    from da4icl.corpus.record import MODEL_WRITTEN

    records, findings = read_texts(files, Reading(speaker=speaker, gem=gem, pauses=pauses))
    for record in records:
        print(record.text)
    if any(record.synthetic for record in records):
        findings.notes.append(f"Text that comes from the bundled example is {MODEL_WRITTEN}.")
    for message in (*dict.fromkeys(findings.notes), *findings.warnings, *findings.left_out):
        print(message, file=sys.stderr)
    findings.stop_on_errors()


def _show_explanation(explained: dict[str, Any]) -> None:
    from da4icl.study.explain import ANCHOR_MARK

    positive, negative = explained["labels"]
    fold = f", held out in fold {explained['fold']}" * (explained["fold"] is not None)
    print("{corpus}/{id}, by {method}, seed {seed}".format(**explained) + fold, explained["note"] or "", sep="\n")
    if "demos" in explained:
        for demo in explained["demos"]:
            subs = f"  sub-demos: {', '.join(demo['sub_demos'])}" if demo["sub_demos"] else ""
            print(f"  {demo['id']}  {demo['label']}  {demo['criterion']:<17}{subs}".rstrip())
        print(f"\nThe prompt, with {ANCHOR_MARK} after each anchor:\n\n{explained['prompt']}\n")
    elif "parts" in explained:
        print(
            "\n".join(
                "  {method}: margin {margin:+.4f}, before it is standardised".format(**part)
                for part in explained["parts"]
            )
        )
    else:
        print("This method's score does not come from a single prompt, so none is shown.")
    if explained["margin"] is not None:
        threshold = f"{explained['threshold']:+.4f}" if explained["threshold"] is not None else "0"
        print(f"Margin {explained['margin']:+.4f} (above {threshold} favours {positive}, below {threshold} {negative})")
    if explained["probability"] is not None:
        print(f"Probability of {positive} {explained['probability']:.3f}")
    if explained["label_mass"] is not None:
        print(f"Label mass {explained['label_mass']:.3f}")


@app.command()
def explain(
    id_: Annotated[str, typer.Argument(metavar="ID")],
    corpus: Annotated[str | None, typer.Option(help="Needed where two corpora have this id.")] = None,
    method: Annotated[str | None, typer.Option(help="Default: da4icl, or else the first.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="For methods that draw their demos.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="All that it takes to recompute the margin.")] = False,
) -> None:
    """Show one query's demos, prompt and score, as in the run that results/ shows."""
    from da4icl.study.explain import explain as explain_query

    explained = explain_query(id_, corpus, method, seed)
    if as_json:
        print(json.dumps(explained))
    else:
        _show_explanation(explained)


@app.command()
def predict(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, folders or tables.")],
    method: Annotated[str | None, typer.Option(help="Default: recipe, else da4icl, else the first.")] = None,
) -> None:
    """Score new transcripts as the run that results/ shows would, and print CSV. Warnings go to standard error."""
    from da4icl.report.formats import frame_as_csv
    from da4icl.study.predict import predict as predict_new

    logging.basicConfig(format="%(message)s")
    logging.getLogger("da4icl").setLevel(logging.INFO)
    print(frame_as_csv(predict_new(paths, method=method)), end="")


def main() -> None:
    print_any_character()
    try:
        app()
    except (StudyError, OSError) as error:
        sys.exit(f"Error: {error}")
