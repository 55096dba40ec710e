"""Reads all corpora but for their recordings' words, so that a problem stops the run before any is transcribed."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from da4icl.corpus.reader import read_corpus
from da4icl.findings import Findings
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import StrPath
from da4icl.pipeline.storage.facts import Facts
from da4icl.settings import CorpusSettings, Label
from da4icl.transcription.recogniser import check_recogniser
from da4icl.transcription.records import requests_of
from da4icl.transcription.request import Request

if TYPE_CHECKING:
    from da4icl.engine.lock import LockedModel

Requests = dict[str, list[Request]]  # by corpus


def listen(
    corpora: Sequence[CorpusSettings],
    labels: Sequence[Label],
    needs_labels: bool,
    recognisers: Mapping[str, "LockedModel"],
    requests_file: StrPath,
) -> Facts:
    """Writes what is to be transcribed. `recognisers` goes by corpus."""
    findings = Findings()
    requests = Requests()
    seconds = {}
    for corpus in corpora:
        records, of_corpus = read_corpus(corpus, labels, needs_labels)
        findings.extend(of_corpus)
        requests[corpus.name] = requests_of(records, corpus.audio)
        seconds[corpus.name] = sum(request.recording.seconds for request in requests[corpus.name])
    findings.stop_on_errors()
    for corpus in corpora:
        if corpus.audio:
            check_recogniser(recognisers[corpus.name], corpus.audio)
    schemas.write_values(requests_file, requests, Requests)
    return {"sizes": {"audio_seconds": seconds}}
