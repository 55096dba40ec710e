"""One corpus as clean text. Its problems are recorded, so that `validate` can report those of all corpora together."""

from dataclasses import asdict

from da4icl.corpus.listing import input_checksums
from da4icl.corpus.reader import read_corpus
from da4icl.errors import StudyError
from da4icl.hashing import digest
from da4icl.settings import CorpusSettings
from da4icl.study import store
from da4icl.study.inspection import transcript_rows
from da4icl.study.job import Job


def preprocess(job: Job) -> None:
    corpus = CorpusSettings(**job.params["corpus"])
    records, findings = read_corpus(corpus, job.labels)
    checksums = input_checksums(corpus)
    if digest(checksums) != job.params["files"]:
        raise StudyError(f"{corpus.path} changed after this run was planned. Run the study again.")
    with job.writing() as path:
        store.write_rows(path, transcript_rows(corpus.name, records, job.params["grouped"]), store.TRANSCRIPTS)
    job.facts |= {"corpus": corpus.name, "findings": asdict(findings), "checksums": checksums}
