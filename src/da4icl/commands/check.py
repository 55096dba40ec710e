"""`da4icl check`: reads a study as a run would, and says what that would take. It loads no weights."""

import shutil
from collections.abc import Iterator, Sequence
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from da4icl.checks.inspection import inspect_study
from da4icl.config.loading import read_yaml
from da4icl.config.study import Settings
from da4icl.corpus.audio.corrections import Corrections
from da4icl.corpus.audio.recordings import hours
from da4icl.corpus.overlap import Overlap, Rows
from da4icl.corpus.reader import read_corpus
from da4icl.corpus.rows import transcript_rows, with_further_columns
from da4icl.corpus.words import fillers_per_100_words
from da4icl.engine.loading import ways_to_shrink
from da4icl.engine.lock import CACHE, LockedModel, ModelLock, check_can_be_fetched
from da4icl.errors import StudyError
from da4icl.findings import Findings
from da4icl.fitting.models import Models, Setup
from da4icl.prompt import Prompter
from da4icl.report.cohort import people_table
from da4icl.report.table import as_text
from da4icl.report.wording import SYNTHETIC
from da4icl.settings import CorpusSettings
from da4icl.settings.types import ModelSettings
from da4icl.study.estimates import (
    GPU_SPEED,
    USUAL_LIBRARIES_MB,
    ModelSizes,
    Sizes,
    Speed,
    cpu_speed,
    device_bytes,
    disk_bytes,
    job_seconds,
    job_tokens,
    measure,
    measurement,
    size_in_words,
)
from da4icl.study.keys import Job, jobs_of
from da4icl.study.plan import minutes, speed_on_cluster
from da4icl.study.results_folder import check_inputs
from da4icl.study.study import Study
from da4icl.transcription.records import requests_of, with_transcriptions
from da4icl.transcription.transcribing import TranscriptionCache, check_recogniser

SAMPLE_LETTERS = 200
MOST_PAIRS = 10
SECONDS_IN = {"days": 86400, "hours": 3600, "minutes": 60}
START_SECONDS = 15  # of a model job
TOO_LONG_HERE = 86400  # seconds; a machine with `sbatch` that would take longer is taken for a login node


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


class Preview:
    """A study's transcripts and findings, from reading it without running any job."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.findings = Findings()
        self.rows: list[dict[str, Any]] = []
        self.audio_seconds: dict[str, float] = {}  # by corpus, of what is still to be transcribed
        self.study: Study | None = None  # unless a model cannot be used
        self.prompters: dict[ModelSettings, Prompter] = {}
        planning_errors = []
        try:
            self.study = self._pin_models()
        except StudyError as error:  # the corpora are still worth checking
            planning_errors.append(str(error))
        for corpus in settings.corpora:
            self._read(corpus)
        self.findings.error(*planning_errors)
        if self.study:
            self.findings.warn(*self.study.unused_corrections)
        self.inspection = inspect_study(settings, self.rows, self.prompters, self.findings)

    def _pin_models(self) -> Study:
        """The study, once its models and recognisers have been looked at."""
        settings = self.settings
        check_inputs(settings)
        study = Study.of(settings, ModelLock())
        models = Models()
        self.prompters = {model: models.prompter(setup) for model, setup in study.language_models().items()}
        for corpus in settings.corpora:
            if corpus.audio:
                check_recogniser(study.recognisers[corpus.name], corpus.audio)
        for model in dict.fromkeys([*(part.setup.model for part in study.all_parts), *study.recognisers.values()]):
            if model:
                check_can_be_fetched(model)
        return study

    def sizes(self, study: Study) -> Sizes:
        sizes = measure(study, self.inspection.task, self.prompters)
        return sizes.model_copy(update={"audio_seconds": self.audio_seconds})

    def _read(self, corpus: CorpusSettings) -> None:
        """Adds a corpus's rows and findings. A recording has words if an earlier run transcribed it."""
        records, findings = read_corpus(corpus, self.settings.labels, not self.settings.quantity)
        if corpus.audio and self.study:
            requests = requests_of(records, corpus.audio)
            cache = TranscriptionCache(CACHE, self.study.recognisers[corpus.name])
            transcriptions = cache.find(requests)
            waiting = [request for request in requests if request.name not in transcriptions]
            self.audio_seconds[corpus.name] = sum(request.recording.seconds for request in waiting)
            records = with_transcriptions(corpus.name, records, corpus, transcriptions, findings, Corrections(corpus))
        self.findings.extend(findings)
        self.rows += transcript_rows(corpus.name, records)


# What was read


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
            if corpus.is_speech:
                fillers = fillers_per_100_words(list(texts.values()))
                yield f"{corpus.name} has {fillers:.1f} fillers in 100 words. For example, {id_} begins:"
            else:
                yield f"{corpus.name}/{id_}:"
            yield f"  {text[:SAMPLE_LETTERS]}..." if len(text) > SAMPLE_LETTERS else f"  {text}"


def _overlap(settings: Settings, pairs: Sequence[Overlap]) -> Iterator[str]:
    if settings.folds:
        redrawn = f", with new folds in each of {len(settings.repeats)} repeats" if len(settings.repeats) > 1 else ""
        yield f"\n{settings.support} is cross-validated in {settings.folds} folds{redrawn}."
    if len(settings.corpora) > 1:
        overlapping = len({(pair.corpus, pair.id) for pair in pairs})
        shared = "a text or a participant" if settings.is_speech else "a text"
        yield f"\nOverlap: {overlapping} test cases share {shared} with the training set."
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


# What a run would take


class _Device(NamedTuple):
    """Where a job would run."""

    name: str
    memory: int  # 0 where that is not known
    speed: Speed


def _duration(seconds: float) -> str:
    """A time in words, in the largest unit of which it has two."""
    for unit, size in SECONDS_IN.items():
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return "under 2 minutes"


def _device(setup: Setup, cluster: bool) -> _Device:
    """The device that `da4icl doctor` measured the model on, or else a guess at the cluster's or this machine's."""
    from da4icl.engine import devices

    if measured := measurement(setup.model, cluster):
        speed = GPU_SPEED._replace(tokens_per_second=measured.tokens_per_second)
        return _Device(measured.device, measured.device_memory, speed)
    if cluster:
        return _Device("a node's CPUs" if setup.device == "cpu" else "a GPU", 0, speed_on_cluster(setup))
    try:
        device = devices.pick_device(setup.device)
    except StudyError:
        return _Device(setup.device, 0, GPU_SPEED)
    speed = cpu_speed(devices.allowed_cpus(setup.threads)) if device.type == "cpu" else GPU_SPEED
    return _Device(devices.device_name(device), devices.total_memory(device), speed)


def _grounds(job: Job, device: _Device) -> str:
    """What the speed of a model job rests on."""
    if job.rule == "transcribe":
        return f"a cautious guess of the recogniser's speed on {device.name}"
    if rate := device.speed.tokens_per_second:
        return f"the {rate:,.0f} tokens a second that `da4icl doctor` measured on {device.name}"
    return f"an estimated {device.speed.flops / 1e12:.2g} TFLOP/s on {device.name}, which `da4icl doctor` would measure"


def _memory_lines(setup: Setup, model: LockedModel, sizes: ModelSizes, device: _Device) -> Iterator[str]:
    on_cpu = "cpu" in (device.name, setup.device)
    needed = device_bytes(sizes, model, on_cpu) + (USUAL_LIBRARIES_MB * 10**6 if on_cpu else 0)
    yield f"  memory  {size_in_words(needed)} for {model.name} in {model.precision}"
    if not device.memory:
        yield "          `da4icl doctor` says whether that fits where it will run"
    elif needed <= device.memory:
        yield f"          This fits, since {device.name} has {size_in_words(device.memory)}."
    else:
        ways = ways_to_shrink(model.dtype, model.quantize != "none" or bool(sizes.info.stored_bits))
        remedy = f"try {ways}, or max_transcript_tokens"
        yield f"          This does NOT fit, since {device.name} has {size_in_words(device.memory)}; {remedy}."


def _prompt_line(sizes: ModelSizes) -> str:
    context = sizes.info.context
    verdict = "may NOT fit" if context and sizes.longest > context else "fits"
    room = f"{context:,}" if context else "any length"
    return f"  prompt  {sizes.longest:,} tokens at most, which {verdict} its context of {room}"


def _forecast_lines(study: Study, sizes: Sizes, cluster: bool) -> tuple[list[str], bool]:
    """The lines for the study's unfinished jobs, and whether those are within the machine's reach."""
    jobs = [job for job in jobs_of(study) if "setup" in job.settings]
    unfinished = [job for job in jobs if not job.artifact.is_done]
    waiting = [job for job in unfinished if job.loads_model]
    total = sum(job_tokens(job, sizes) for job in waiting)
    model_jobs = sum(job.loads_model for job in jobs)
    lines = [f"  tokens  {total:,} in {len(waiting)} of {model_jobs} model jobs (fewer if some are cached)"]
    if audio := sum(sizes.audio_seconds.values()):
        lines.append(
            f"  audio   {hours(audio)} to transcribe; the other figures leave out the words of those recordings"
        )

    devices = {job: _device(job.settings["setup"], cluster) for job in waiting}
    time = sum(START_SECONDS + job_seconds(job, sizes, device.speed) for job, device in devices.items())
    time += sum(job_seconds(job, sizes, GPU_SPEED) for job in unfinished if job.rule == "linear")
    if waiting:
        grounds = dict.fromkeys(starmap(_grounds, devices.items()))
        lines.append(f"  time    {_duration(time)}, at {', and '.join(grounds)}")
    if waiting and cluster:
        longest = max(minutes(job, sizes) for job in waiting)
        lines.append(f"  limit   {longest} minutes for the longest job; one that runs out goes on from the cache")

    for setup in dict.fromkeys(study.language_models().values()):
        if setup.model and (of_model := sizes.of_model(setup)):
            lines += [*_memory_lines(setup, setup.model, of_model, _device(setup, cluster)), _prompt_line(of_model)]
    lines.append(f"  disk    {size_in_words(disk_bytes(waiting, sizes))}, besides the model's download")
    return lines, time < TOO_LONG_HERE and not any("does NOT fit" in line for line in lines)


def _forecast(study: Study, sizes: Sizes, slurm: bool) -> list[str]:
    """What a run would take here. With `slurm`, or on what seems to be a login node, what it would on the cluster."""
    heading = ["On the cluster, `da4icl run --slurm` would take, roughly:"]
    if not slurm:
        lines, is_within_reach = _forecast_lines(study, sizes, cluster=False)
        if is_within_reach or not shutil.which("sbatch"):
            return ["A run would take, roughly:", *lines]
        heading.insert(0, "This machine is too small or too slow for the study, and it can submit SLURM jobs.")
    lines, _ = _forecast_lines(Study.of(study.settings, ModelLock(), cluster=True), sizes, cluster=True)
    return [*heading, *lines]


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
        lines += ["", *_forecast(preview.study, preview.sizes(preview.study), slurm), "", "The study is ready to run."]
    return "\n".join(lines), can_run
