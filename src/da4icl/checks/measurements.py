"""Whether the corpora have the number that is predicted, and the covariates."""

from collections.abc import Mapping, Sequence

from da4icl.config.study import Settings
from da4icl.corpus.measurements import Measurements
from da4icl.corpus.problems import Findings
from da4icl.errors import some
from da4icl.settings.defaults import COVARIATES

Corpora = Mapping[str, Sequence[Measurements]]


def check_target(settings: Settings, corpora: Corpora, findings: Findings) -> None:
    if not (name := settings.quantity) or settings.support not in corpora:
        return
    for corpus, rows in corpora.items():
        values = {row[name] for row in rows if name in row}
        if any(isinstance(value, str) for value in values):
            findings.errors.append(
                f"{corpus}: target is {name}, and most of its values are not numbers. Choose a numeric column; for "
                "classes, name the column in `columns: {label: ...}` and list them in `labels`."
            )
        elif corpus == settings.support and len(values) < 2:
            findings.errors.append(
                f"{corpus}: target is {name}, which "
                + ("is the same for everyone." if values else "no transcript has.")
                + f" If your column has another name, give it as in `columns: {{{name}: ...}}`."
            )


def check_covariates(settings: Settings, corpora: Corpora, findings: Findings) -> None:
    """What is lacking is a warning where the user named it, and otherwise a note."""
    names = [name for name in settings.covariate_names if name != settings.quantity]
    if len(names) < len(settings.covariate_names):
        findings.notes.append(f"{settings.quantity} is the target, and so is left out of the covariates.")
    kinds: dict[str, set[type]] = {name: set() for name in names}
    for corpus, rows in corpora.items():
        counts = {name: sum(name not in row for row in rows) for name in names}
        for name in (name for name in names if counts[name] == len(rows)):
            messages = findings.notes if name in Settings().covariates else findings.warnings
            messages.append(f"{corpus}: no transcript has the covariate {name}, so it is left out there.")
        if gaps := [f"{name} for {count}" for name, count in counts.items() if 0 < count < len(rows)]:
            findings.notes.append(
                f"{corpus}: of {len(rows)} transcripts, covariates are missing: {some(gaps, 20)}. They take the "
                "support set's median or commonest value."
            )
        for name in names:
            kinds[name] |= {type(row[name]) for row in rows if name in row}
    for name in (name for name in names if len(kinds[name]) > 1):
        findings.errors.append(
            f"The covariate {name} holds numbers in one corpus and words in another. Code it alike, or remove it."
        )
    support = corpora.get(settings.support, ())
    for name in (name for name in names if kinds[name] == {str}):
        known = {row[name] for row in support if name in row}
        for corpus, rows in corpora.items():
            if known and (own := {row[name] for row in rows if name in row}) and not own & known:
                findings.warnings.append(
                    f"{corpus}: {name} is coded otherwise than in {settings.support}, so the covariates' row cannot "
                    "use it there. Code it alike."
                )
    is_compared = any(COVARIATES in pair for pair in settings.comparisons)
    is_own = COVARIATES in (method.name for method in settings.methods)
    if support and is_compared and not is_own and not any(name in row for row in support for name in names):
        findings.errors.append(
            f"comparisons: {settings.support} has none of the covariates, so there is no such row. Name its columns "
            "in `covariates` and `columns`, or remove that pair."
        )
