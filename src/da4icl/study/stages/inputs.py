"""From the user's files to checked tables of transcripts."""

import logging
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from da4icl.checks.inspection import inspect_study
from da4icl.corpus.audio.corrections import Corrections
from da4icl.corpus.files import file_checksum
from da4icl.corpus.folders import input_checksums
from da4icl.corpus.reader import read_corpus
from da4icl.corpus.rows import transcript_rows
from da4icl.engine.lock import CACHE
from da4icl.errors import StudyError
from da4icl.findings import Findings
from da4icl.hashing import digest
from da4icl.study import earlier_formats
from da4icl.study.artifacts import FOLDS, OVERLAP, TRANSCRIPTS, write_rows
from da4icl.study.estimates import measure
from da4icl.study.inputs import Inputs
from da4icl.study.job import Facts
from da4icl.study.keys import Job
from da4icl.transcription import transcribing
from da4icl.transcription.records import Request, Transcription, requests_of, with_transcriptions
from da4icl.transcription.transcribing import Recogniser, TranscriptionCache, check_recogniser

log = logging.getLogger(__name__)

REQUESTS = TypeAdapter(dict[str, list[Request]])  # by corpus
TRANSCRIPTIONS = TypeAdapter(dict[str, Transcription])  # by a request's name


def listen(job: Job, inputs: Inputs, output: Any) -> Facts:
    """Reads all corpora but for their recordings' words, so that a problem stops the run before any is transcribed."""
    settings = job.study.settings
    findings = Findings()
    requests = {}
    for corpus in settings.corpora:
        records, of_corpus = read_corpus(corpus, settings.labels, not settings.quantity)
        findings.extend(of_corpus)
        requests[corpus.name] = requests_of(records, corpus.audio)
    findings.stop_on_errors()
    for corpus in settings.corpora:
        if corpus.audio:
            check_recogniser(job.study.recognisers[corpus.name], corpus.audio)
    Path(output.requests).write_bytes(REQUESTS.dump_json(requests))
    seconds = {name: sum(request.recording.seconds for request in of_corpus) for name, of_corpus in requests.items()}
    return {"sizes": {"audio_seconds": seconds}}


def transcribe(job: Job, inputs: Inputs, output: Any) -> Facts:
    """One recogniser's words for a shard of the recordings, in all the corpora that use it."""
    shard, shards = job.settings["shard"]
    by_corpus = REQUESTS.validate_json(inputs.files("requests.json")[0].read_bytes())
    requests = [request for name in job.settings["corpora"] for request in by_corpus[name]]
    requests = [request for request in requests if int(request.name, 16) % shards == shard]
    setup = job.settings["setup"]
    cached = TranscriptionCache(CACHE, setup.model)
    current = cached.current(requests)
    for request in requests:
        recording = request.recording
        if request.name not in current and file_checksum(recording.path) != recording.checksum:
            raise StudyError(f"{recording.path} changed after this run was planned. Run the study again.")
    cached.review(requests)
    known = cached.current(requests)
    transcriptions = transcribing.transcribe(Recogniser(setup.model, setup.device, setup.threads), requests, cached)
    Path(output.words).write_bytes(TRANSCRIPTIONS.dump_json(transcriptions))
    for transcription in transcriptions.values():
        inputs.models.cache.devices.add(transcription.device)
        inputs.models.cache.versions.update(transcription.versions)
    return {"transcribed": len(transcriptions) - len(known)}


def preprocess(job: Job, inputs: Inputs, output: Any) -> Facts:
    """One corpus as clean text. Its problems are recorded, so that `validate` can report those of all together."""
    corpus = job.settings["corpus"]
    records, findings = read_corpus(corpus, job.settings["labels"], job.settings["needs_labels"])
    if corpus.audio:
        transcriptions: dict[str, Transcription] = {}
        for file in inputs.files("heard.json"):
            transcriptions |= TRANSCRIPTIONS.validate_json(file.read_bytes())
        records = with_transcriptions(corpus.name, records, corpus, transcriptions, findings, Corrections(corpus))
    checksums = input_checksums(corpus)
    if digest(checksums) != job.settings["contents"] or any(record.waits for record in records):
        raise StudyError(f"{corpus.path} changed after this run was planned. Run the study again.")
    write_rows(output.transcripts, transcript_rows(corpus.name, records), TRANSCRIPTS)
    return {
        "corpus": corpus.name,
        "checksums": checksums | job.settings["corrections"],
        "recordings": {record.id: record.recording.checksum for record in records if record.recording},
        "findings": findings.to_json(with_quotes=True),
        "excluded": findings.excluded(),
    }


def validate(job: Job, inputs: Inputs, output: Any) -> Facts:
    """Raises with every problem of the input, or else writes the overlap and the folds."""
    study = job.study
    findings = Findings()
    findings.warn(*study.unused_corrections)
    for corpus in inputs.having("transcripts.parquet"):
        findings.extend(Findings.from_json(corpus.facts["findings"]))
    prompters = {model: inputs.models.prompter(setup) for model, setup in study.language_models().items()}
    inspection = inspect_study(study.settings, inputs.rows, prompters, findings)
    for message in findings.left_out:
        log.warning(message, extra={"heading": "Left out"})
    for warning in findings.ranked_warnings():
        log.warning(warning.text)
    findings.stop_on_errors()

    write_rows(output.overlap, (pair._asdict() for pair in inspection.overlap), OVERLAP)
    folds = (
        {"corpus": study.settings.support, "id": id_, "fold": number, "draw": repeat}
        for repeat, numbers in inspection.folds.items()
        for id_, number in numbers.items()
    )
    write_rows(output.folds, folds, FOLDS)
    earlier_formats.adopt_trained_weights(study.settings)
    sizes = measure(study, inspection.task, prompters)
    return {"findings": findings.to_json(with_quotes=False), "sizes": sizes.model_dump(exclude={"audio_seconds"})}
