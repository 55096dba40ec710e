"""Reads all corpora but for their recordings' words, so that a problem stops the run before any is transcribed."""

from collections.abc import Mapping, Sequence

from da4icl.corpus.problems import Findings
from da4icl.corpus.reader import read_corpus
from da4icl.engine.lock import LockedModel
from da4icl.pipeline.storage import schemas
from da4icl.pipeline.storage.artifacts import Facts, StrPath
from da4icl.settings import CorpusSettings, Label
from da4icl.transcription.recogniser import check_recogniser
from da4icl.transcription.records import requests_of
from da4icl.transcription.request import Request

Requests = dict[str, list[Request]]  # by corpus


def listen(
    corpora: Sequence[CorpusSettings],
    labels: Sequence[Label],
    needs_labels: bool,
    recognisers: Mapping[str, LockedModel],
    requests: StrPath,
) -> Facts:
    findings, found = Findings(), Requests()
    for corpus in corpora:
        records, own = read_corpus(corpus, labels, needs_labels)
        findings.extend(own)
        found[corpus.name] = requests_of(records, corpus.audio)
    findings.stop_on_errors()
    for corpus in corpora:
        if corpus.audio:
            check_recogniser(recognisers[corpus.name], corpus.audio)
    schemas.write_values(requests, found, Requests)
    seconds = {name: sum(each.recording.seconds for each in own) for name, own in found.items()}
    return {"sizes": {"audio_seconds": seconds}}
