"""A study read in one process as a run would read it, with no weights loaded and nothing written."""

from typing import Any

from da4icl.checks.inspection import Model, inspect_study
from da4icl.config.study import Settings
from da4icl.corpus.audio.corrections import Corrections
from da4icl.corpus.problems import Findings
from da4icl.corpus.reader import read_corpus
from da4icl.corpus.rows import transcript_rows
from da4icl.engine.lock import ModelLock
from da4icl.errors import StudyError
from da4icl.pipeline.in_process import prompter_of
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.plan.fingerprints import take_fingerprints
from da4icl.pipeline.plan.jobs import Plan
from da4icl.pipeline.storage.artifacts import MEMO
from da4icl.pipeline.storage.results_folder import check_inputs
from da4icl.settings import CorpusSettings
from da4icl.transcription.memo import TranscriptionMemo
from da4icl.transcription.recogniser import check_recogniser
from da4icl.transcription.records import requests_of, with_transcriptions


class Preview:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.findings, self.rows = settings, Findings(), list[dict[str, Any]]()
        self.audio_seconds: dict[str, float] = {}  # by corpus, of what is still to be transcribed
        self.plan: Plan | None = None  # unless a model cannot be used
        self.models: dict[str, Model] = {}
        try:
            check_inputs(settings)
            plan = Plan(settings, take_fingerprints(settings, ModelLock()))
            self.models = {
                key: Model(model.name, prompter_of(JobSettings.on(settings, model, settings.model)))
                for key, model in plan.found.models.items()
            }
            for corpus in settings.corpora:
                if corpus.audio:
                    check_recogniser(plan.found.recognisers[corpus.name], corpus.audio)
            self.plan, problems = plan, []
        except StudyError as error:  # the corpora are still worth checking
            problems = [str(error)]
        for corpus in settings.corpora:
            self._read(corpus)
        self.findings.errors += problems
        self.findings.warnings += self.plan.found.unused_corrections if self.plan else ()
        self.inspection = inspect_study(settings, self.rows, self.models, self.findings)
        self.inspection.sizes["audio_seconds"] = self.audio_seconds

    def _read(self, corpus: CorpusSettings) -> None:
        """A recording has words if an earlier run transcribed it."""
        records, found = read_corpus(corpus, self.settings.labels, not self.settings.quantity)
        if corpus.audio and self.plan:
            requests = requests_of(records, corpus.audio)
            heard = TranscriptionMemo(MEMO, self.plan.found.recognisers[corpus.name]).find(requests)
            self.audio_seconds[corpus.name] = sum(r.recording.seconds for r in requests if r.name not in heard)
            records = with_transcriptions(corpus.name, records, corpus, heard, found, Corrections(corpus))
        self.findings.extend(found)
        self.rows += transcript_rows(corpus.name, records)
