"""A methods section for a paper, filled in from the run. It gives what TRIPOD+AI and TRIPOD-LLM ask of a program."""

from collections.abc import Iterator

import pandas as pd

from da4icl import __version__
from da4icl.corpus.record import CORRECTION, TEXT
from da4icl.errors import some
from da4icl.evaluation.intervals import RESAMPLES
from da4icl.methods.abilities import AsksModel, Combines
from da4icl.methods.base import Method
from da4icl.methods.baselines import unasked
from da4icl.methods.prompting.questions import TOP_K
from da4icl.prompt import placeholders
from da4icl.report.results import Results
from da4icl.report.sections.cohort import left_out
from da4icl.report.wording import column_title, counted, listed
from da4icl.settings import INNER_FOLDS, fill
from da4icl.settings.defaults import Prompting

YOURS = (
    "Add what only you know: where, when and how people were recruited, diagnosed and transcribed; ethics approval and "
    "consent; funding; and whether these settings were fixed before any result was seen."
)


def _transcription_prompt(given: str | dict[str, str] | None) -> str:
    if isinstance(given, str):
        return f"the prompt “{given}”" if given else "no prompt"
    return "a prompt with fillers" + "".join(f" (for {code}: “{text}”)" for code, text in (given or {}).items())


def _transcription(results: Results, name: str, rows: pd.DataFrame) -> Iterator[str]:
    audio = next(corpus.audio for corpus in results.settings.corpora if corpus.name == name)
    if audio and (heard := int((rows["read_from"] != TEXT).sum())):
        model, corrected = results.run["recognisers"][name], int((rows["read_from"] == CORRECTION).sum())
        prompt = _transcription_prompt(audio.prompt)
        parted = [f"channel {audio.channel}"] * (audio.channel is not None) + ["given speaker segments"] * bool(
            audio.segments
        )
        yield (
            f"Of those, {heard} were transcribed locally from recordings by {model['name']} (revision "
            f"{model['revision']}, language {audio.language}), with Silero voice activity detection, greedy decoding "
            f"and {prompt}"
            + (f", keeping the participant by {listed(parted)}" if parted else ", without parting the speakers")
            + f"; we then corrected {corrected}" * bool(corrected)
            + "."
        )


def _data(results: Results) -> Iterator[str]:
    settings, truth = results.settings, results.settings.quantity or "label"
    aim = f"estimate {column_title(truth)}" if settings.quantity else f"tell {listed(settings.label_names)} apart"
    yield f"We used da4icl {__version__} to {aim} from transcripts."
    for corpus, everyone in results.transcripts.groupby("corpus", sort=False):
        rows = everyone.dropna(subset=truth)
        classes = ", ".join(f"{(rows['label'] == name).sum()} {name}" for name in settings.label_names)
        size = f"{counted(len(rows), 'transcript')} of {counted(rows['participant'].nunique(), 'participant')}"
        yield f"The corpus {corpus} gave {size}" + f" ({classes})" * (not settings.quantity) + "."
        yield from _transcription(results, str(corpus), rows)
    reasons = [f"{count} of {corpus}, {why}" for corpus, why, count in left_out(results)]
    yield f"Left out were: {'; '.join(reasons)}." if reasons else "No transcript was excluded."
    if settings.folds:
        drawn = "given beforehand" if settings.fold_file else f"stratified by {column_title(truth)}"
        yield (
            f"We cross-validated {settings.support} in {settings.folds} folds, {drawn}, keeping each participant's "
            "transcripts and near-copies in one fold; all fitting used the other folds alone (the support set)."
        )
    if others := [corpus.name for corpus in settings.corpora if corpus.name != settings.support]:
        yield f"Methods fitted on all of {settings.support} (the support set) were evaluated on {listed(others)}."
    if overlapping := int(results.transcripts["overlap"].sum()):
        yield f"Of their transcripts, {overlapping} shared a text or a participant with the support set."
        yield "We also report the rest alone."


def _answering(method: Prompting) -> str:
    """How one prompt gives an answer."""
    if method.decode == "generate":
        return f"in generated text (temperature {method.temperature:g}, top-k {TOP_K})"
    if method.temperature:
        return f"by a draw from the labels' logits at temperature {method.temperature:g}"
    return "by the label with the highest logit"


def _sampling(method: Method) -> Iterator[tuple[str, str]]:
    """The name of each part that prompts the model, with how its answers come about."""
    for part in method.parts:
        if not (isinstance(part, Prompting) and isinstance(part, AsksModel)):
            continue
        if not part.margin_is_logit:  # its margin is a share of votes, so a calibration or a blend rests on those
            name = f"{part.name} in {method.name}" if isinstance(method, Combines) else method.name
            deciding = (
                "its calibrated share of the votes"
                if method.calibrate and not isinstance(method, Combines)
                else "their votes"
            )
            yield name, f"had each prompt answer {_answering(part)}, and decided by {deciding}"
        elif isinstance(method, Combines):
            continue
        elif method.calibrate:
            yield method.name, "decided by the labels' calibrated logits, with no sampling"
        elif part.decode == "generate":
            yield method.name, f"answered {_answering(part)}, an unreadable answer counting as wrong"
        else:
            yield method.name, f"answered {_answering(part)}"


def _methods(results: Results) -> Iterator[str]:
    settings, target = results.settings, results.target
    named = {method.name: method for method in settings.methods}
    shown = [f"{name}, {named[name].description(target)}" for name in results.featured]
    more = len(named) - len(shown)
    yield f"The methods were: {'; '.join(shown)}" + f"; and {more} more, as in the config" * bool(more) + "."
    if any(method.holds_out or part.needs.splits_support for method in settings.methods for part in method.parts):
        yield f"Whatever was chosen or calibrated used {INNER_FOLDS} inner folds of the support set."
    if results.calibrated:
        how = "Platt's sigmoid" if results.target.is_binary else "one temperature and an offset for each class"
        yield f"We calibrated {some(results.calibrated, 8)} by {how}, deciding as if the classes were equally common."
    covariates = list(results.confounds["covariate"].dropna().unique())
    present = set(results.baselines["method"])
    if baselines := [m for m in unasked(covariates, target, results.methods) if m.name in present]:
        yield f"Baselines were: {'; '.join(method.description(target) for method in baselines)}."
        yield from ["A missing covariate took the support set's median or commonest value."] * bool(covariates)


def _models(results: Results) -> Iterator[str]:
    settings, run = results.settings, results.run
    for model in run["models"]:
        yield "The model {name} (revision {revision}, {parameters:,} parameters) ran locally in {precision}.".format(
            **model
        )
    yield from ("The encoder {name} was at revision {revision}.".format(**each) for each in run["encoders"].values())
    if run["models"]:
        prompt, texts = settings.prompt.for_classes(len(settings.labels)), [label.text for label in settings.labels]
        system, demo, query = (fill(each, **placeholders(texts)) for each in (prompt.system, prompt.demo, prompt.query))
        yield f"The system text was “{system}”"
        if any(part.needs.main_index for part in settings.parts):
            yield f"An example was shown as “{demo}”, with the labels {listed(f'“{text}”' for text in texts)}."
        turn = f", in the {prompt.answer_turn}'s turn of any chat template" * (prompt.chat_template == "auto")
        yield f"The transcript to be scored was shown as “{query}”{turn}."
        if settings.max_transcript_tokens:
            yield f"The model saw the first {settings.max_transcript_tokens} tokens of each transcript."
    ways: dict[str, list[str]] = {}
    for method in settings.methods:
        for name, way in _sampling(method):
            ways.setdefault(way, []).append(name)
    yield from (f"The method{'s' * (len(names) > 1)} {some(names, 8)} {way}." for way, names in ways.items())
    if (seeds := max(method.seeds for method in settings.methods)) > 1:
        yield f"Figures are means over up to {seeds} seeds."


def _statistics(results: Results) -> Iterator[str]:
    yield f"The 95% intervals are bootstrap percentiles over participants ({RESAMPLES:,} resamples)" + (
        "." if results.settings.quantity else ", or Wilson's for plain shares where each has one transcript."
    )
    if len(results.differences):
        pairs = [f"{ours} with {theirs}" for ours, theirs in results.settings.comparisons]
        summed, other = (
            ("RMSE and MAE", "r") if results.settings.quantity else ("accuracy and balanced accuracy", "AUROC")
        )
        yield (
            f"We compared {listed(pairs) if pairs else f'each method with {results.settings.reference_method}'}, by a "
            f"sign-flip test over participants for {summed} and a t test on the bootstrap's standard error for "
            f"{other}, with Holm's correction for each metric."
        )
    device = f", with the model on {results.run['device']}" * bool(results.run["device"])
    yield f"The jobs took {results.seconds / 60:,.1f} minutes in all{device}, besides model work of earlier runs."


def paragraph(results: Results) -> str:
    parts = (_data, _methods, _models, *[_statistics] * bool(results.views))
    return results.titled(
        " ".join([*(text for part in parts for text in part(results)), *filter(None, [results.note])])
    )
