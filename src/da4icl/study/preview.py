"""A study read in one process as a run would read it, with no weights loaded and nothing written."""

from typing import Any

from da4icl.checks.inspection import inspect_study
from da4icl.config.study import Settings
from da4icl.corpus.audio.corrections import Corrections
from da4icl.corpus.reader import read_corpus
from da4icl.corpus.rows import transcript_rows
from da4icl.engine.lock import CACHE, ModelLock, check_can_be_fetched
from da4icl.errors import StudyError
from da4icl.findings import Findings
from da4icl.fitting.models import Models
from da4icl.prompt import Prompter
from da4icl.settings import CorpusSettings
from da4icl.settings.model import ModelSettings
from da4icl.study.estimates import Sizes, measure
from da4icl.study.results_folder import check_inputs
from da4icl.study.study import Study
from da4icl.transcription.records import requests_of, with_transcriptions
from da4icl.transcription.transcribing import TranscriptionCache, check_recogniser


class Preview:
    """A study's rows and findings."""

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
            memo = TranscriptionCache(CACHE, self.study.recognisers[corpus.name])
            transcriptions = memo.find(requests)
            waiting = [request for request in requests if request.name not in transcriptions]
            self.audio_seconds[corpus.name] = sum(request.recording.seconds for request in waiting)
            records = with_transcriptions(corpus.name, records, corpus, transcriptions, findings, Corrections(corpus))
        self.findings.extend(findings)
        self.rows += transcript_rows(corpus.name, records)
