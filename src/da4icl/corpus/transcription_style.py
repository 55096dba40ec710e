"""Signs that corpora differ in how they were transcribed, which a model could take for a difference in people."""

import re
from collections.abc import Mapping, Sequence

from da4icl.corpus.words import count_words, spaced

FILLER = re.compile(r"\b(?:u+h+|u+m+|er|erm|eh|hm+|mm+)\b")


def fillers_per_100_words(texts: Sequence[str]) -> float:
    """How often these texts have a filler such as “uh”, which some transcribers write and others drop."""
    fillers = sum(len(FILLER.findall(spaced(text))) for text in texts)
    return 100 * fillers / max(sum(map(count_words, texts)), 1)


def filler_warnings(corpora: Mapping[str, Sequence[str]]) -> list[str]:
    """A warning if one corpus has far more fillers than another."""
    rates = {name: fillers_per_100_words(texts) for name, texts in corpora.items() if texts}
    if not rates:
        return []
    low = min(rates, key=lambda name: rates[name])
    high = max(rates, key=lambda name: rates[name])
    if rates[high] < 1 or rates[high] <= 3 * rates[low]:
        return []
    warning = (
        f"Filler rates differ widely: {rates[high]:.1f} per 100 words in {high}, {rates[low]:.1f} in {low}. "
        "Speech recognisers tend to lose fillers; transcribe all corpora in one way if you can."
    )
    return [warning]
