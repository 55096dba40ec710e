"""A methods section for a paper, filled in from the run. It gives what TRIPOD+AI and TRIPOD-LLM ask of a program."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from da4icl import __version__
from da4icl.corpus.record import CORRECTION, TEXT
from da4icl.errors import some
from da4icl.evaluation.bounds import SHARED_TRAINING
from da4icl.evaluation.metrics import metrics_of
from da4icl.measures.single_words import FEWEST_SPEAKERS
from da4icl.methods.abilities import AsksModel, Combines
from da4icl.methods.base import Method
from da4icl.methods.baselines import unasked
from da4icl.methods.prompting.questions import TOP_K
from da4icl.prompt import placeholders
from da4icl.report.design import fitted_here, imported_scores, knows_participant, means_over
from da4icl.report.results import Results
from da4icl.report.wording import column_title, counted, in_sentence, listed, uncapitalised
from da4icl.settings import INNER_FOLDS, fill
from da4icl.settings.audio import AudioSettings
from da4icl.settings.defaults import Prompting

_BY_STATES = (
    "took the mean log-odds of a logistic regression for each block, on the standardised state at the query's arrow"
)


def paragraph(results: Results) -> str:
    """The whole section, as one paragraph."""
    sentences = [
        *_corpora(results),
        *_design(results),
        *_methods(results),
        *_models(results),
        *_prompt(results),
        *_random_examples(results),
        *_answers(results),
        *_statistics(results),
        *_measures(results),
        *_effort(results),
    ]
    return results.titled(" ".join(sentences))


def _transcription_prompt(prompt: str | dict[str, str] | None) -> str:
    if isinstance(prompt, str):
        return f"the prompt “{prompt}”" if prompt else "no prompt"
    by_language = [f" (for {language}: “{text}”)" for language, text in (prompt or {}).items()]
    return "a prompt with fillers" + "".join(by_language)


def _speakers(audio: AudioSettings, one_speaker: bool) -> str:
    """How the participant was told from others. Labels beside a recording can do that too, with nothing set."""
    ways = []
    if audio.channel is not None:
        ways.append(f"channel {audio.channel}")
    if audio.segments:
        ways.append("given speaker segments")
    clauses = [f"keeping the participant by {listed(ways)}"] if ways else []
    if one_speaker:
        clauses.append("assuming that every word transcribed was the participant's (one_speaker: true)")
    return listed(clauses) if clauses else "with no channel or speaker segments set"


def _transcription(results: Results, name: str, rows: pd.DataFrame) -> Iterator[str]:
    """How a corpus's recordings became text, if it has any."""
    corpus = results.settings.corpus_named(name)
    audio = corpus.audio
    transcribed = int((rows["read_from"] != TEXT).sum())
    if not audio or not transcribed:
        return
    model = results.run["recognisers"][name]
    sentence = (
        f"Of those, {transcribed} were transcribed locally from recordings by {results.paths.of_model(model['name'])} "
        f"(revision {model['revision']}, language {audio.language}), with Silero voice activity detection, greedy "
        f"decoding and {_transcription_prompt(audio.prompt)}, {_speakers(audio, corpus.one_speaker)}"
    )
    corrected = int((rows["read_from"] == CORRECTION).sum())
    yield f"{sentence}; we then corrected {corrected}." if corrected else f"{sentence}."


def _assumed_people(rows: pd.DataFrame) -> Iterator[str]:
    """What was assumed of the transcripts whose participant is not known."""
    unknown = ~knows_participant(rows)
    if unknown.any():
        which = "No participant was named" if unknown.all() else f"For {unknown.sum()}, no participant was named"
        each = "each transcript" if unknown.all() else "each of those"
        yield f"{which}, so {each} was taken to be from a different person, apart from near-copies."


def _corpora(results: Results) -> Iterator[str]:
    yield f"We used da4icl {__version__} to {results.words.aim} from transcripts."
    for corpus in results.transcripts["corpus"].unique():
        rows = results.with_truth(corpus)
        size = counted(len(rows), "transcript")
        if knows_participant(rows).any():
            size += f" of {counted(rows['participant'].nunique(), 'participant')}"
        class_sizes = ", ".join(f"{(rows['label'] == label).sum()} {label}" for label in results.target.labels)
        if class_sizes:
            size += f" ({class_sizes})"
        yield f"The corpus {corpus} gave {size}." if results.names_corpora else f"There were {size}."
        yield from _transcription(results, corpus, rows)
        yield from _assumed_people(rows)
    reasons = [
        f"{count} of {corpus}, {reason}" if results.names_corpora else f"{count} {reason}"
        for corpus, reason, count in results.left_out
    ]
    yield f"Left out were: {'; '.join(reasons)}." if reasons else "No transcript was excluded."


def _kept_together(results: Results) -> str:
    """What the folds did not part."""
    is_known = knows_participant(results.with_truth(results.settings.support))
    if is_known.all():
        return "each participant's transcripts and near-copies"
    return "near-copies, and the transcripts of any one named participant," if is_known.any() else "near-copies"


def _design(results: Results) -> Iterator[str]:
    """What was fitted on which transcripts, and evaluated on which."""
    settings = results.settings
    fitted = fitted_here(results)
    if settings.folds:
        origin = "given beforehand" if settings.fold_file else f"stratified by {column_title(results.target.column)}"
        yield (
            f"We cross-validated {fitted}{results.on(settings.support)} in {settings.folds} folds, {origin}, keeping "
            f"{_kept_together(results)} in one fold; their fitting used the other folds alone (the support set)."
        )
        if len(settings.draws) > 1:
            yield f"The folds were drawn anew for each of {len(settings.draws)} seeds."
    others = [corpus.name for corpus in settings.corpora if corpus.name != settings.support]
    if others:
        support = f"all of {settings.support} (the support set)"
        yield f"We fitted {fitted} on {support}, and applied them to {listed(others)}."
    yield from imported_scores(results)
    for corpus in others:
        overlaps = results.with_truth(corpus)["overlap"]
        if overlaps.any():
            outcome = "which leaves no valid result" if overlaps.all() else "and the main results leave those out"
            yield (
                f"Of the transcripts of {corpus}, {overlaps.sum()} shared a text or a participant with the support "
                f"set, {outcome}."
            )


def _methods(results: Results) -> Iterator[str]:
    methods = {method.name: method for method in results.settings.methods}
    descriptions = [f"{name}, {results.description(methods[name])}" for name in results.featured]
    if more := len(methods) - len(descriptions):
        descriptions.append(f"and {more} more, as in the config")
    yield f"The methods were: {'; '.join(descriptions)}."
    if any(method.has_inner_folds for method in methods.values()):
        yield f"Whatever was chosen or calibrated used {INNER_FOLDS} inner folds of the support set."
    if results.calibrated:
        yield (
            f"We calibrated {some(results.calibrated, 8)} by {results.words.calibration}, "
            "deciding as if the classes were equally common."
        )
    covariates = list(results.confounds["covariate"].dropna().unique())
    scored = set(results.baselines["method"])
    baselines = [method for method in unasked(covariates, results.target, results.methods) if method.name in scored]
    if baselines:
        descriptions = [f"{method.name}, {method.description(results.target)}" for method in baselines]
        yield f"Baselines were: {'; '.join(descriptions)}."
        if covariates:
            yield "A missing covariate took the support set's median or commonest value."


def _models(results: Results) -> Iterator[str]:
    for model in results.run["models"]:
        yield (
            f"We ran {results.paths.of_model(model['name'])} (revision {model['revision']}, "
            f"{model['parameters']:,} parameters) locally in {model['precision']}."
        )
    for encoder in results.run["encoders"].values():
        yield f"The encoder {results.paths.of_model(encoder['name'])} was at revision {encoder['revision']}."


def _prompt(results: Results) -> Iterator[str]:
    """What the language model read, if there was one."""
    if not results.run["models"]:
        return
    settings = results.settings
    prompt = settings.prompt.for_classes(len(settings.labels))
    texts = [label.text for label in settings.labels]
    labels = placeholders(texts)
    yield f"The system text was “{fill(prompt.system, **labels)}”"
    if any(part.needs.main_index for part in settings.parts):
        quoted = listed(f"“{text}”" for text in texts)
        yield f"An example was shown as “{fill(prompt.demo, **labels)}”, with the labels {quoted}."
    turn = f", in the {prompt.answer_turn}'s turn of any chat template" if prompt.chat_template == "auto" else ""
    yield f"The transcript to be scored was shown as “{fill(prompt.query, **labels)}”{turn}."
    if settings.max_transcript_tokens:
        yield f"The model saw the first {settings.max_transcript_tokens} tokens of each transcript."


def _random_examples(results: Results) -> Iterator[str]:
    """For what each method drew its random examples and pseudo-queries."""
    ways = {"query": "anew for each query and seed", "seed": "once for each seed, and served all its queries"}
    names_by_draw: dict[str, list[str]] = defaultdict(list)
    for part in results.settings.parts:
        index = part.needs.main_index
        if index and index.is_random and part.name not in names_by_draw[index.draw]:
            names_by_draw[index.draw].append(part.name)
    for draw, names in names_by_draw.items():
        whose = f" of {some(names, 8)}" if len(names_by_draw) > 1 else ""
        yield f"Random examples{whose}, and any pseudo-query, were drawn {ways[draw]} (draw: {draw})."


def _answering(method: Prompting) -> str:
    """How one prompt gives an answer."""
    if method.decode == "generate":
        return f"in generated text (temperature {method.temperature:g}, top-k {TOP_K})"
    if method.temperature:
        return f"by a draw from the labels' logits at temperature {method.temperature:g}"
    return "by the label with the highest logit"


def _sampling(method: Method) -> Iterator[tuple[str, str]]:
    """The name of each part that prompts the model, with how its answers come about."""
    is_blend = isinstance(method, Combines)
    for part in method.parts:
        if not (isinstance(part, Prompting) and isinstance(part, AsksModel)):
            continue
        if part.needs.fits_readout:
            name = f"{part.name} in {method.name}" if is_blend else method.name
            yield name, _BY_STATES
        elif not part.margin_is_logit:  # its margin is a share of votes, so a calibration or a blend rests on those
            name = f"{part.name} in {method.name}" if is_blend else method.name
            basis = "its calibrated share of the votes" if method.calibrate and not is_blend else "their votes"
            yield name, f"had each prompt answer {_answering(part)}, and decided by {basis}"
        elif is_blend:
            continue
        elif method.calibrate:
            yield method.name, "decided by the labels' calibrated logits, with no sampling"
        elif part.decode == "generate":
            yield method.name, f"answered {_answering(part)}, an unreadable answer counting as wrong"
        else:
            yield method.name, f"answered {_answering(part)}"


def _answers(results: Results) -> Iterator[str]:
    """How the methods came to their answers, and over how many seeds."""
    names_by_way = defaultdict(list)
    for method in results.settings.methods:
        for name, way in _sampling(method):
            names_by_way[way].append(name)
    for way, names in names_by_way.items():
        yield f"The {'methods' if len(names) > 1 else 'method'} {some(names, 8)} {way}."
    if results.views:
        yield from means_over(results, results.views, results.methods, "seeds")


def _statistics(results: Results) -> Iterator[str]:
    if not results.views:
        return
    metrics = metrics_of(type(results.target))
    yield (
        f"The 95% intervals are over participants: {results.words.intervals}, widened to the jackknife's variance "
        "where that was larger."
    )
    if results.settings.folds:
        yield (
            "Because folds share training data, variances under cross-validation were multiplied by up to "
            f"{SHARED_TRAINING:g}."
        )
    if len(results.differences):
        pairs = [f"{ours} with {theirs}" for ours, theirs in results.settings.comparisons]
        compared = listed(pairs) if pairs else f"each method with {results.settings.reference_method}"
        sums = listed(in_sentence(metric.name) for metric in metrics if metric.is_compared and metric.terms)
        others = listed(in_sentence(metric.name) for metric in metrics if metric.is_compared and not metric.terms)
        yield (
            f"We compared {compared}, by paired t intervals on the jackknife's variance, tested by flipping "
            f"participants' signs for {sums} and by that interval for {others}, with Holm's correction for each metric."
        )
    if (results.confounds["n_methods"] > 1).any():
        yield "The best method was compared with the baselines under Bonferroni's correction for having picked it."


def _measures(results: Results) -> Iterator[str]:
    """How the measures and the words were tested."""
    if names := list(results.measure_effects["measure"].unique()):
        titles = listed(uncapitalised(results.measure_table[name].title) for name in names)
        yield f"We measured {titles}, and tested each by {results.words.measure_test}, with Holm's correction."
    if len(results.word_effects):
        yield (
            f"The rate of each word that {FEWEST_SPEAKERS} or more participants said was tested by permuting the "
            "participants, corrected by the largest effect of any word."
        )


def _effort(results: Results) -> Iterator[str]:
    device = f", with the model on {results.run['device']}" if results.run["device"] else ""
    yield f"The jobs took {results.seconds / 60:,.1f} minutes in all{device}, besides model work of earlier runs."
