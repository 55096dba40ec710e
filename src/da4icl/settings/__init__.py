"""The validated types that a study's settings are made of. `da4icl.config` puts them together."""

from da4icl.settings.defaults import INNER_FOLDS, Anchoring
from da4icl.settings.study import (
    ANY_TASK,
    PLACEHOLDER,
    Columns,
    CorpusSettings,
    Label,
    PromptSettings,
    Reading,
    ReportSettings,
    fill,
    label_key,
)
from da4icl.settings.types import MAJORITY, UNREADABLE, AudioSettings, ModelSettings
