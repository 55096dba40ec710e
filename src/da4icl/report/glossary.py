"""What each row of a report is, in words for a reader who knows no machine learning."""

from da4icl.methods.abilities import Combines
from da4icl.methods.base import Method
from da4icl.methods.in_context import InContext
from da4icl.report.results import Results
from da4icl.report.wording import column_title, listed
from da4icl.settings import MAJORITY
from da4icl.settings.defaults import FEW_WORDS, LENGTH, MEAN, TIMING

_WITH_EXAMPLES = "a language model shown {} labelled examples"
# By the name of a built-in method, or of a row that comes unasked. Any other is explained by its own description.
GLOSSES = {
    "tfidf": "word counts, weighted by their rarity (TF-IDF)",
    "probe": "a regression on a language model's inner state",
    "measures": "a regression on named measures of speech",
    "da4icl": "a language model steered by labelled examples",
    "icl-zero": "a language model asked with no examples",
    "icl-random": _WITH_EXAMPLES.format("random"),
    "icl-semantic": _WITH_EXAMPLES.format("the most similar"),
    "icl-dcr": _WITH_EXAMPLES.format("like and unlike"),
    "delta-knn": _WITH_EXAMPLES.format("the most helpful"),
    "icl-ensemble": "a vote of several prompts with examples",
    "tv-add": "a language model with the examples' state added",
    "tv-replace": "a language model with the examples' state put in",
    "bert-cls": "a text encoder trained on labelled transcripts",
    "bert-pool": "a text encoder trained on labelled transcripts",
    "spz": "a text encoder trained with added noise",
    "lora-cls": "a language model trained on labelled transcripts",
    "lora-gen": "a language model trained on labelled transcripts",
    FEW_WORDS: "only the five most telling words",
    TIMING: "only the times of speech and silence",
    LENGTH: "only the number of words",
    MEAN: "always guesses the mean",
    MAJORITY: "always gives the commonest answer",
}


def _of_method(results: Results, method: Method) -> str:
    if isinstance(method, Combines):
        return f"a blend of {listed(results.paths(part.name) for part in method.parts)}"
    if method.needs.covariates and not method.needs.words:
        return f"only {listed(map(column_title, method.needs.covariates))}"
    if method.needs.fits_readout:
        return f"a regression on the states of {results.paths(method.use)}'s prompt"
    if any(index.own_file for index in method.needs.indexes):
        return "a language model shown labelled examples of your own choice"
    if (people := getattr(method, "min_people", 1)) > 1:
        return f"TF-IDF of the words that at least {people} people said"
    kind = method.use
    if type(method) is InContext:  # whichever of these it began as, its settings decide what it is
        kind = f"icl-{method.retrieval}" if method.n_pairs else "icl-zero"
    return GLOSSES.get(kind) or results.description(method)


def gloss(results: Results, name: str) -> str:
    """A few words on what a method or a baseline is."""
    if name in results.methods:
        return _of_method(results, results.method_named(name))
    return GLOSSES.get(name) or f"only {listed(map(column_title, results.covariates))}"


def definition(results: Results, name: str) -> str:
    """A sentence on what one of the study's methods is, with its parts if it is a blend."""
    method = results.method_named(name)
    if not isinstance(method, Combines):
        return f"Here “{name}” means {gloss(results, name)}."
    parts = [f"“{part.name}” means {_of_method(results, part)}" for part in method.parts]
    return f"Here “{name}” is {gloss(results, name)}: {'; '.join(parts)}."
