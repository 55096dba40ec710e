"""Scores new, unlabelled transcripts with the artifacts of the run that `results/` shows."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pandas as pd

from da4icl.corpus.overlap import Entry
from da4icl.corpus.reader import read_new
from da4icl.corpus.speech import filler_warnings
from da4icl.errors import StudyError
from da4icl.method_settings import Imported
from da4icl.methods.preparing import module_of, prepare, with_embeddings
from da4icl.methods.task import ANY_SEED, NEGATIVE, NO_ANSWER, POSITIVE, Score, Scored
from da4icl.report.people import SYNTHETIC
from da4icl.retrieval import Transcript
from da4icl.settings import UNREADABLE, ModelSettings, Reading, parse_settings
from da4icl.study import novelty, store
from da4icl.study.finished import finished
from da4icl.study.inspection import transcript_rows
from da4icl.study.job import Job
from da4icl.study.node import Node
from da4icl.study.stages.combine import combined

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
PREFERRED = ("recipe", "da4icl")
RUN_FIRST = "predict uses the settings of the last run: if you change one, `da4icl run` first."
RATE_WORDS = 200  # fewer say nothing about how often fillers are transcribed


def _checked(node: Node, on: ModelSettings | None = None) -> Job:
    """Artifacts from other code, joined with today's, could give margins that neither would."""
    try:
        node.check_code()
    except StudyError:
        raise StudyError("This study last ran with another version of da4icl. Run it again: `da4icl run`.") from None
    # The artifact may be older than the run, and made on another device.
    return Job(replace(node, hints={"device": on.device, "threads": on.threads}) if on else node)


def _scores(job: Job, queries: Sequence[Transcript], doubts: dict[str, list[str]]) -> list[Score]:
    """For the first seed."""
    method = job.method().model_copy(update={"seeds": 1})
    job.check_sources()
    task = replace(job.task(), queries=queries)
    if task.frozen:
        prompter = task.frozen.prompter
        if problem := next(filter(None, (prompter.misfit([], query) for query in queries)), None):
            raise StudyError(f"{problem}\n{RUN_FIRST}")
        for query in queries:
            if prompter.cut(query.text) != query.text:
                doubts[query.id].append(f"It was cut to {prompter.limit} tokens.")
    task = with_embeddings(task, method)
    return list(module_of(method).score(task, method, prepare(task, method, job.prepared())).scores)


def predict(
    paths: PathLike | Iterable[PathLike] = (),
    *,
    texts: Mapping[str, str] | None = None,
    study: PathLike = ".",
    method: str | None = None,
) -> pd.DataFrame:
    """A row for each new transcript: `id, predicted, margin, probability, threshold, label_mass, method, warning`.

    `paths` are files, folders or tables, and `texts` gives further transcripts by id. All are cleaned as the support
    corpus was. `method` is by default the one named recipe, else da4icl, else the study's first. Bad input raises
    `StudyError`; doubts about a transcript are in `warning`, and are logged.
    """
    if not isinstance(texts, Mapping | None):
        raise StudyError('texts should give each text by its id, as in {"p1": "the boy takes a cookie"}')
    if not Path(study).is_dir():
        raise StudyError(f"{study}: no such folder. Give the folder that holds the study's config.yaml.")
    with chdir(study):
        run, name, nodes = finished(method, PREFERRED)
    settings = parse_settings(run["config"])
    parts = next(each.parts for each in settings.methods if each.name == name)
    if any(isinstance(part, Imported) for part in parts):
        raise StudyError(f"{name} rests on imported predictions, so it cannot score new text. Choose another method.")
    corpus = next(corpus for corpus in settings.corpora if corpus.name == settings.support)
    reading = Reading(**{key: getattr(corpus, key) for key in Reading.model_fields})
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    records, findings = read_new([Path(path).expanduser() for path in given], texts or {}, reading)
    try:
        findings.stop_on_errors()
    except StudyError as error:
        raise StudyError(f"{error}\n{RUN_FIRST}") from None
    new = "new" if corpus.name != "new" else "further"
    entries = list(map(Entry.of, transcript_rows(new, records, grouped=False)))
    queries = [Transcript(new, entry.id, entry.text) for entry in entries]

    with chdir(study):
        job = _checked(nodes[0])
        _checked(Node.of(job.parent("support")))  # the code that cleans
        support = [Entry.of(row) for row in store.read_rows(job.parent("support")) if row["label"] is not None]
        doubts = novelty.doubts(support, entries)
        is_combined = job.node.stage == "combine"
        scoring = [Node.of(shards[0]) for shards in job.node.blended] if is_combined else [job.node]
        jobs = [_checked(node, settings.model_of(part)) for node, part in zip(scoring, parts, strict=True)]
        raw = []
        while jobs:  # one model in memory at a time
            raw.append(_scores(jobs.pop(0), queries, doubts))
        scores, facts = combined(job, raw) if is_combined else Scored(raw[0])
    if facts and any(fit["slope"] == 0 for fit in facts.get("calibration", [])[:1]):
        for sentences in doubts.values():
            sentences.append(f"{name} did no better than chance on held-out support transcripts, so this means little.")

    rates = filler_warnings({corpus.name: [e.text for e in support], "the new transcripts": [e.text for e in entries]})
    rates *= sum(len(entry.text.split()) for entry in entries) >= RATE_WORDS
    warnings = {id_: " ".join(dict.fromkeys(sentences)) for id_, sentences in doubts.items()}
    for message in (*findings.warnings, *findings.left_out, *rates, *(f"{i}: {w}" for i, w in warnings.items() if w)):
        log.warning(message)
    names = {POSITIVE: settings.label_names[0], NEGATIVE: settings.label_names[1], NO_ANSWER: UNREADABLE}
    by_id = {score.id: score for score in scores if score.seed in (0, ANY_SEED)}
    table = pd.DataFrame([by_id[query.id] for query in queries])
    # A run draws each seed's answer from the margin. One person's answer should not be a draw.
    table["predicted"] = table["answer"].fillna((table["margin"] > 0).astype(int)).map(names)
    table = table[["id", "predicted", "margin", "probability", "threshold", "label_mass"]]
    note = {"note": SYNTHETIC} if run["note"] or any(record.synthetic for record in records) else {}
    return table.assign(method=name, warning=table["id"].map(warnings), **note)
