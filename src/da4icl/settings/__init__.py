"""The validated types that a study's settings are made of. `da4icl.config` puts them together."""

from da4icl.settings.audio import AudioSettings
from da4icl.settings.columns import Columns
from da4icl.settings.defaults import INNER_FOLDS, MAJORITY, Anchoring
from da4icl.settings.model import ModelSettings
from da4icl.settings.study import (
    ANY_TASK,
    PLACEHOLDER,
    UNREADABLE,
    CorpusSettings,
    Label,
    PromptSettings,
    Reading,
    ReportSettings,
    fill,
    label_key,
)
