"""The `da4icl` command. Each subcommand imports what it needs, so that the quick ones start at once."""

import json
import logging
import sys
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from da4icl import __version__
from da4icl.commands.run import run as run_study
from da4icl.errors import StudyError
from da4icl.files import print_any_character
from da4icl.settings import AudioSettings, Reading
from da4icl.settings.types import ANY_LANGUAGE, complaints
from da4icl.study.run_state import message_of

app = typer.Typer(
    help="Detect Alzheimer's disease in picture descriptions with a language model. For research, not for diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # those tracebacks can show transcripts
)

Segments = Annotated[str | None, typer.Option(help="A file or folder that says who speaks when.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"da4icl {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def init(
    folder: Path,
    example: Annotated[bool, typer.Option("--example", help="Set up the bundled example.")] = False,
    paper: Annotated[bool, typer.Option("--paper", help="Set up the paper's whole study.")] = False,
    cohort: Annotated[
        Path | None, typer.Option(help="Cross-validate this table or folder, with a small model.")
    ] = None,
    label_file: Annotated[Path | None, typer.Option(help="With --cohort: a table of labels and covariates.")] = None,
    source: Annotated[Path | None, typer.Option("--from", help="With --cohort: an export to validate.")] = None,
    dataset: Annotated[Path | None, typer.Option(help="Classify the plain texts in this labelled table.")] = None,
    test: Annotated[Path | None, typer.Option(help="With --dataset: a test set, instead of folds.")] = None,
) -> None:
    """Create a study folder with a config.yaml and a Snakefile. Without options, the study uses Llama-3.1-8B."""
    from da4icl.commands.init import Kind, init_study

    asked: dict[Kind, bool] = {"example": example, "paper": paper, "cohort": bool(cohort), "dataset": bool(dataset)}
    kinds = [kind for kind, is_asked in asked.items() if is_asked]
    if len(kinds) > 1:
        raise StudyError("Choose one of --example, --paper, --cohort and --dataset.")
    if label_file and not cohort:
        raise StudyError("--label-file describes a cohort. Give that with --cohort.")
    if source and not cohort:
        raise StudyError("--from validates an export on your labelled people. Give those with --cohort.")
    if test and not dataset:
        raise StudyError("--test needs a table to learn from. Give that with --dataset.")
    for line in init_study(folder, kinds[0] if kinds else "study", cohort or dataset, label_file or test, source):
        print(line)
    if example:
        next_steps = "`da4icl run`"
    elif cohort or dataset:
        next_steps = "`da4icl check`, then `da4icl run`"
    else:
        next_steps = "fill in config.yaml, `da4icl check`, then `da4icl run`"
    print(f"Made {folder}. In that folder: {next_steps}.")


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(
    context: typer.Context,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit the model jobs to SLURM.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show Snakemake's log, and no progress bars.")] = False,
) -> None:
    """Run the study in this folder. Other arguments go to Snakemake, as in --config gamma=0.5."""
    raise typer.Exit(0 if run_study(list(context.args), slurm, verbose) else 1)


@app.command(context_settings={"allow_extra_args": True})
def check(
    context: typer.Context,
    config: Annotated[
        list[str] | None, typer.Option("--config", "-C", metavar="KEY=VALUE...", help="Override settings, as for run.")
    ] = None,
    configfile: Annotated[list[Path] | None, typer.Option(help="Override settings from a file, as for run.")] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Estimate a run on the SLURM cluster.")] = False,
) -> None:
    """Check the input, and estimate a run's time and memory. This does not load the model's weights."""
    from da4icl.commands.check import check as check_study
    from da4icl.commands.check import overrides
    from da4icl.config.loading import load_settings

    if context.args and not config:
        raise StudyError(f"`da4icl check` does not take '{context.args[0]}'. Give settings after --config.")
    entries = [*(config or []), *context.args]
    report, can_run = check_study(load_settings(overrides(configfile or [], entries)), slurm)
    print(report)
    raise typer.Exit(0 if can_run else 1)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def doctor(
    context: typer.Context,
    slurm: Annotated[bool, typer.Option("--slurm", help="Run the checks in a SLURM job.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Load the model, check its margins against a plain forward pass, and measure its speed and memory."""
    from da4icl.commands.check import overrides_among
    from da4icl.commands.doctor import as_text, examine, examine_in_slurm
    from da4icl.config.loading import load_settings

    settings = load_settings(overrides_among(context.args) if context.args else None)
    logging.getLogger("da4icl").setLevel(logging.ERROR)  # the report has the warnings
    report = examine_in_slurm(context.args) if slurm else examine(settings)
    print(json.dumps(report) if as_json else as_text(report))
    raise typer.Exit(0 if report["ok"] else 1)


@app.command()
def fetch(
    update: Annotated[bool, typer.Option("--update", help="Move each model to its newest commit.")] = False,
) -> None:
    """Download every model that the study needs, for machines without internet."""
    from da4icl.config.loading import load_settings
    from da4icl.study.study import fetch as fetch_models

    fetch_models(load_settings(), update)


@app.command()
def clean(
    yes: Annotated[bool, typer.Option("--yes", help="Delete the files, instead of only listing them.")] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="Include the cache of model passes, and unused trained weights.")
    ] = False,
    history: Annotated[bool, typer.Option("--history", help="Include the earlier runs that `runs` lists.")] = False,
    participant: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Remove this person, once they are gone from your data."),
    ] = None,
    corpus: Annotated[str | None, typer.Option(help="With --participant: the corpus, if two have this id.")] = None,
) -> None:
    """List or delete the artifacts that are no longer used, or everything that was made from one participant."""
    from da4icl.commands.clean import clean as clean_study
    from da4icl.commands.removal import remove_participant
    from da4icl.config.loading import load_settings

    if participant is not None:
        remove_participant(load_settings(), participant, corpus, yes)
    elif corpus:
        raise StudyError("--corpus says where a participant is. Name the participant with --participant.")
    else:
        clean_study(load_settings(), everything, yes, history)


@app.command()
def text(
    files: list[Path],
    speaker: Annotated[str | None, typer.Option(help="The participant's code (default: PAR).")] = None,
    gem: Annotated[str, typer.Option(help="The task to keep if a file has several; '' keeps all.")] = Reading().gem,
    pauses: Annotated[bool, typer.Option("--pauses", help="Keep pauses as '...'.")] = False,
    encoding: Annotated[str, typer.Option(help="The files' encoding, such as cp1250.")] = "auto",
    speaker_file: Annotated[str | None, typer.Option(help="A table of id and speaker.")] = None,
    asr: Annotated[str, typer.Option(help="The Whisper model for recordings.")] = AudioSettings().model,
    language: Annotated[str, typer.Option(help="The recordings' language, such as en or pt.")] = ANY_LANGUAGE,
    channel: Annotated[str | None, typer.Option(help="The participant's channel: left or right.")] = None,
    segments: Segments = None,
) -> None:
    """Print the cleaned text of files, recordings, folders or tables, with one line for each transcript."""
    from da4icl.commands.text import print_texts

    options = {"speaker": speaker, "speaker_file": speaker_file, "gem": gem, "pauses": pauses, "encoding": encoding}
    audio = {"model": asr, "language": language, "channel": channel, "segments": segments}
    try:
        reading = Reading.model_validate(options | {"audio": audio})
    except ValidationError as error:
        raise StudyError("\n".join(complaints(error))) from None
    print_texts(files, reading)


@app.command()
def explain(
    id_: Annotated[str, typer.Argument(metavar="ID", help="A transcript, or a participant (last visit).")],
    corpus: Annotated[str | None, typer.Option(help="The corpus, if two have this id.")] = None,
    method: Annotated[str | None, typer.Option(help="Default: da4icl, or else the first.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="The repeat to show, counted from 0.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print all that is needed to recompute it.")] = False,
    influence: Annotated[bool, typer.Option("--influence", help="Leave out each demo and sentence in turn.")] = False,
) -> None:
    """Show how a transcript was scored, and compare its speech measures with those of each class."""
    from da4icl.commands.explain import explain as explain_query
    from da4icl.commands.explain_output import explanation_lines

    explained = explain_query(id_, corpus, method, seed, influence)
    print(json.dumps(explained) if as_json else "\n".join(explanation_lines(explained)))


@app.command()
def predict(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, recordings, folders or tables.")],
    method: Annotated[str | None, typer.Option(help="Default: recipe, else da4icl, else the first.")] = None,
    segments: Segments = None,
    source: Annotated[Path | None, typer.Option("--from", help="Use an export instead of a study.")] = None,
    model: Annotated[Path | None, typer.Option(help="With --from: the folder of its language model.")] = None,
    one_speaker: Annotated[bool, typer.Option("--one-speaker", help="State that only the participant speaks.")] = False,
) -> None:
    """Score new transcripts with the settings of the last run, and print CSV.

    If a file cannot be scored, the others still are, and the exit status is 1. A blank answer is not an error.
    """
    from da4icl.commands.predict import predict as predict_new
    from da4icl.report.table import frame_as_csv

    logging.basicConfig(format="%(message)s")
    logging.getLogger("da4icl").setLevel(logging.INFO)
    problems: list[str] = []
    table = predict_new(
        paths, method=method, problems=problems, segments=segments, export=source, model=model, one_speaker=one_speaker
    )
    print(frame_as_csv(table), end="")
    if problems:
        print("Not scored:", *dict.fromkeys(problems), sep="\n  ", file=sys.stderr)
        raise typer.Exit(1)


@app.command()
def runs() -> None:
    """List this study's runs, with the settings that changed and the main results."""
    from da4icl.commands.runs import listing

    print(listing())


@app.command()
def compare(
    a: Annotated[str | None, typer.Argument(help="A run's number, or a folder of results.")] = None,
    b: Annotated[str | None, typer.Argument(help="The other run. Default: the last one.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole comparison as JSON.")] = False,
) -> None:
    """Compare two runs, by default the last two: their settings, their results and the answers that changed."""
    from da4icl.commands.runs import compare as compare_runs
    from da4icl.commands.runs import comparison_json, comparison_lines

    comparison = compare_runs(a, b)
    print(comparison_json(comparison) if as_json else "\n".join(comparison_lines(comparison)))


@app.command()
def export(
    folder: Path,
    method: Annotated[str | None, typer.Option(help="Default: recipe, else da4icl, else the first.")] = None,
) -> None:
    """Write a fitted method and its model card to a folder, for use at another site. It holds no transcript."""
    from da4icl.commands.export import export as export_method

    print(*export_method(folder, method), sep="\n")


def main() -> None:
    """The entry point. A user's mistake ends it with a message, and no traceback."""
    print_any_character()
    try:
        app()
    except (StudyError, OSError) as error:
        sys.exit(f"Error: {message_of(error)}")
