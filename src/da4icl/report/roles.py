"""Which of a study's methods stand for which rows of the paper."""

from da4icl.config.study import Settings
from da4icl.methods.abilities import paper_role

OURS = "da4icl/dcr/dcr"
RETRIEVALS = ("random", "semantic", "dcr")
# The roles that a figure shows first, where it cannot show every method.
LEADING_ROLES = (OURS, "icl/dcr/4", "icl/semantic/4", "icl/random/4", "icl/random/0", "bert-cls", "lora-cls", "tfidf")


def methods_by_role(settings: Settings) -> dict[str, str]:
    """For each role, such as icl/semantic/2, the name of the first method that plays it with the study's defaults."""
    names: dict[str, str] = {}
    for method in settings.methods:
        is_usual = method.calibrate == settings.calibrate and settings.model_of(method) == settings.model
        if is_usual and (role := paper_role(method, settings)):
            names.setdefault(role, method.name)
    return names
