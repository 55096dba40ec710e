"""A study read in one process as a run would read it, with no weights loaded and nothing written."""

from typing import Any

from da4icl.checks.inspection import Model, inspect_study
from da4icl.config.study import Settings
from da4icl.corpus.audio.corrections import Corrections
from da4icl.corpus.reader import read_corpus
from da4icl.corpus.rows import transcript_rows
from da4icl.engine.loading import check_can_be_fetched
from da4icl.engine.lock import ModelLock
from da4icl.errors import StudyError
from da4icl.findings import Findings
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
    """A study's rows, findings and plan."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.findings = Findings()
        self.rows: list[dict[str, Any]] = []
        self.audio_seconds: dict[str, float] = {}  # by corpus, of what is still to be transcribed
        self.plan: Plan | None = None  # unless a model cannot be used
        self.models: dict[str, Model] = {}
        planning_errors = []
        try:
            self.plan = self._plan()
        except StudyError as error:  # the corpora are still worth checking
            planning_errors.append(str(error))
        for corpus in settings.corpora:
            self._read(corpus)
        self.findings.error(*planning_errors)
        if self.plan:
            self.findings.warn(*self.plan.fingerprints.unused_corrections)
        self.inspection = inspect_study(settings, self.rows, self.models, self.findings)
        self.inspection.sizes["audio_seconds"] = self.audio_seconds

    def _plan(self) -> Plan:
        """Plans the study, and looks at its models and recognisers."""
        settings = self.settings
        check_inputs(settings)
        fingerprints = take_fingerprints(settings, ModelLock())
        plan = Plan(settings, fingerprints)
        self.models = {
            key: Model(model.name, prompter_of(JobSettings.on(settings, model, settings.model)))
            for key, model in fingerprints.models.items()
        }
        for corpus in settings.corpora:
            if corpus.audio:
                check_recogniser(fingerprints.recognisers[corpus.name], corpus.audio)
        for model in (
            *fingerprints.models.values(),
            *fingerprints.encoders.values(),
            *fingerprints.recognisers.values(),
        ):
            check_can_be_fetched(model)
        return plan

    def _read(self, corpus: CorpusSettings) -> None:
        """Adds a corpus's rows and findings. A recording has words if an earlier run transcribed it."""
        records, findings = read_corpus(corpus, self.settings.labels, not self.settings.quantity)
        if corpus.audio and self.plan:
            requests = requests_of(records, corpus.audio)
            memo = TranscriptionMemo(MEMO, self.plan.fingerprints.recognisers[corpus.name])
            transcriptions = memo.find(requests)
            waiting = [request for request in requests if request.name not in transcriptions]
            self.audio_seconds[corpus.name] = sum(request.recording.seconds for request in waiting)
            records = with_transcriptions(corpus.name, records, corpus, transcriptions, findings, Corrections(corpus))
        self.findings.extend(findings)
        self.rows += transcript_rows(corpus.name, records)
