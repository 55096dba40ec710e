"""Which jobs each rule has, and the settings and input that each one's key is a hash of.

A key has what its job uses and no more, so of the model jobs a new γ changes only those that read γ. `validate`,
`infer` and `report` use every setting. What feeds what is not written here: the rules in workflow/rules/ say that.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from da4icl.fitting.models import Setup
from da4icl.hashing import digest
from da4icl.methods.anchored import Anchored
from da4icl.methods.base import Method
from da4icl.methods.demos import Index
from da4icl.methods.ensemble import margin_is_logit
from da4icl.methods.in_context import InContext, fits_readout
from da4icl.study.artifacts import ARTIFACTS, Artifact
from da4icl.study.study import Part, Study
from da4icl.user_code import file_of, is_reference


@dataclass(eq=False)
class Job:
    """One run of a rule."""

    study: Study
    rule: str
    words: dict[str, str]  # the wildcards that a person reads, in the order of its rule's paths
    settings: dict[str, Any]  # all that decides its result, besides the package's code
    parts: Sequence[Part] = ()  # those that it works for

    @cached_property
    def key(self) -> str:
        return digest([self.rule, to_jsonable_python(self.settings), self.study.code])

    @cached_property
    def wildcards(self) -> dict[str, str]:
        """The values in its rule's paths. They are safe in any path and shell, and lack the _ that parts them."""
        words = {name: re.sub(r"[^A-Za-z0-9.+]+", "-", word)[:70].strip("-.") for name, word in self.words.items()}
        return {name: word or "x" for name, word in words.items()} | {"key": self.key}

    @cached_property
    def artifact(self) -> Artifact:
        *words, key = self.wildcards.values()
        name = f"{'_'.join(words)}-{key}" if words else key
        stage = "vectors" if self.rule == "extract_vectors" else self.rule
        return Artifact(ARTIFACTS / stage / name)

    @property
    def title(self) -> str:
        """The job as logs and progress bars name it."""
        *words, _ = self.wildcards.values()
        return " ".join([self.rule, *words])

    @property
    def loads_model(self) -> bool:
        if self.rule in ("train", "tune", "score"):
            return any(part.method.needs.gpu for part in self.parts)
        return self.rule in ("transcribe", "embed", "extract_vectors", "noise")


# What several keys have


def _corpus(study: Study, name: str) -> dict[str, Any]:
    """All that decides a corpus's transcripts."""
    return {
        "corpus": study.settings.corpus_named(name),
        "labels": study.settings.labels,
        "needs_labels": not study.settings.quantity,
        "contents": study.corpora[name],
        "recogniser": study.recognisers.get(name),
        "corrections": study.corrections[name],
    }


def _support(study: Study) -> dict[str, Any]:
    return {"support": _corpus(study, study.settings.support)}


def _queries(study: Study) -> dict[str, Any]:
    return {"queries": [_corpus(study, name) for name in study.corpora if name != study.settings.support]}


def _folds(study: Study) -> dict[str, Any]:
    """All that decides the outer folds, given the support corpus. Each job draws them for itself."""
    settings = study.settings
    if not settings.folds:
        return {}
    file = settings.fold_file
    source = {"fold_file": {file: study.files[file]}} if file else {"scikit_learn": study.scikit_learn}
    return {"folds": settings.folds, "redraw_folds": settings.redraw_folds} | source


def _files(study: Study, names: Iterable[str]) -> dict[str, Any]:
    return {"files": {name: study.files[name] for name in names}}


def _whole_study(study: Study) -> dict[str, Any]:
    setups = [part.setup for part in study.all_parts]
    settings = {"settings": study.settings, "setups": setups, "unused_corrections": study.unused_corrections}
    return settings | _support(study) | _queries(study) | _folds(study) | _files(study, study.files)


def _model_name(setup: Setup) -> str:
    return setup.model.name.rstrip("/").rpartition("/")[2] if setup.model else "no-model"


def _model_job(study: Study, rule: str, parts: Sequence[Part], settings: dict[str, Any], **words: str) -> Job:
    """A job on the support set, for parts that share a model."""
    setup = parts[0].setup
    return Job(study, rule, {"model": _model_name(setup)} | words, {"setup": setup} | _support(study) | settings, parts)


def _methods_job(study: Study, rule: str, parts: Sequence[Part], settings: dict[str, Any], **words: str) -> Job:
    """A job that runs the methods' own code in each fold."""
    methods = [part.method for part in parts]
    files = _files(study, (name for method in methods for name in method.files))
    settings = {"methods": [method.model_dump(mode="json") for method in methods]} | files | _folds(study) | settings
    kinds = "+".join(sorted({method.use for method in methods}))
    return _model_job(study, rule, parts, settings, methods=kinds, **words)


# The jobs of workflow/rules/inputs.smk


def _recording_jobs(study: Study) -> Iterator[Job]:
    if not study.recognisers:
        return
    settings = study.settings
    recordings = [_corpus(study, name) | {"corrections": None} for name in study.corpora]
    yield Job(study, "listen", {}, {"corpora": recordings})
    for model in dict.fromkeys(study.recognisers.values()):
        setup = Setup(labels=(), model=model, device=settings.model.device, threads=settings.model.threads)
        corpora = [name for name, recogniser in study.recognisers.items() if recogniser == model]
        for shard in range(settings.shards):
            words = {"model": _model_name(setup), "shard": f"{shard + 1}of{settings.shards}"}
            of_job = {"setup": setup, "corpora": corpora, "shard": (shard, settings.shards), "recordings": recordings}
            yield Job(study, "transcribe", words, of_job)


def _input_jobs(study: Study) -> Iterator[Job]:
    yield from _recording_jobs(study)
    for name in study.corpora:
        yield Job(study, "preprocess", {"corpus": name}, _corpus(study, name))
    yield Job(study, "validate", {}, _whole_study(study))


# The jobs of workflow/rules/retrieval.smk, for the parts on one model


def _embed(study: Study, parts: Sequence[Part]) -> Iterator[Job]:
    needs = [part.method.needs for part in parts]
    users = [part for part, of in zip(parts, needs, strict=True) if of.support_embeddings or of.states]
    if not users:
        return
    # The prompts of methods without demos are this job's, so it reads for them what they will ask.
    zero_shot = [part.method for part in parts if isinstance(part.method, InContext) and not part.method.needs.demos]
    settings = {
        "support_embeddings": any(of.support_embeddings for of in needs),
        "query_embeddings": any(of.query_embeddings for of in needs),
        "states": any(of.states for of in needs),
        "is_cross_validated": bool(study.settings.folds),
        "layers": study.settings.report.layers and bool(zero_shot),
        "arrow_states": any(method.readout == "states" for method in zero_shot),
    }
    if settings["query_embeddings"] or settings["states"]:
        settings |= _queries(study)
    yield _model_job(study, "embed", users, settings)


class DemoChoice(NamedTuple):
    """One choice of demos or sub-demos."""

    wanted: Index
    avoided: Index | None  # that of the main demos, for sub-demos that must not be among those
    repeats: int


def _choices(parts: Iterable[Part]) -> list[DemoChoice]:
    """The choices of demos and then of sub-demos that these parts need, each once and in a fixed order."""
    repeats: dict[tuple[Index, Index | None], int] = defaultdict(int)
    for part in parts:
        needs = part.method.needs
        for index in needs.indexes:
            choice = index, needs.demos if index.exclude_main else None
            repeats[choice] = max(repeats[choice], part.repeats)
    return sorted((DemoChoice(*choice, count) for choice, count in repeats.items()), key=repr)


def _choice_settings(study: Study, choices: Sequence[DemoChoice]) -> dict[str, Any]:
    references = [index.retrieval for choice in choices for index in (choice.wanted, choice.avoided) if index]
    files = _files(study, (file_of(reference) for reference in references if is_reference(reference)))
    return {"choices": choices} | files | _folds(study)


def _index(study: Study, parts: Sequence[Part]) -> Iterator[Job]:
    if users := [part for part in parts if part.method.needs.demos]:
        yield _model_job(study, "index", users, _choice_settings(study, _choices(users)) | _queries(study))


def _extract_vectors(study: Study, parts: Sequence[Part]) -> Iterator[Job]:
    if users := [part for part in parts if part.method.needs.vectors]:
        # It extracts a vector for every choice of these sub-demos, also where another method avoids other main demos.
        wanted = {part.method.needs.sub_demos for part in users}
        choices = [choice for choice in _choices(parts) if choice.wanted in wanted]
        settings = _choice_settings(study, choices) | {"has_queries": len(study.corpora) > 1}
        if any(choice.avoided for choice in choices):
            settings |= _queries(study)
        yield _model_job(study, "extract_vectors", users, settings)


# The jobs of workflow/rules/scoring.smk, for the parts on one model


def _is_linear(method: Method) -> bool:
    """Whether a method is one of ours that runs no network, and so takes seconds."""
    return not (method.needs.gpu or method.own_definition)


def _in_groups(parts: Iterable[Part], *shared: type[Method]) -> list[list[Part]]:
    """The parts of each of these classes together, and any other alone. Users' classes stay apart from ours."""
    groups = defaultdict(list)
    for part in parts:
        kind = next((kind for kind in shared if isinstance(part.method, kind)), part)
        groups[kind, bool(part.method.own_definition)].append(part)
    return list(groups.values())


def _train(study: Study, parts: Sequence[Part]) -> Iterator[Job]:
    for part in parts:
        if part.method.is_fitted and not _is_linear(part.method):
            # With no other corpus only `predict` needs the whole support set's readout, which is costly. It fits that.
            whole = len(study.corpora) > 1 or not fits_readout(part.method)
            yield _methods_job(study, "train", [part], {"repeats": part.repeats, "whole_support_set": whole})


def _tune(study: Study, parts: Sequence[Part]) -> Iterator[Job]:
    tuned = [part for part in parts if part.tuned_repeats and not _is_linear(part.method)]
    for group in _in_groups(tuned, InContext):
        yield _methods_job(study, "tune", group, {"tuned_repeats": [part.tuned_repeats for part in group]})


def _score(study: Study, parts: Sequence[Part]) -> Iterator[Job]:
    for group in _in_groups((part for part in parts if not _is_linear(part.method)), Anchored, InContext):
        method = group[0].method
        # A user's class may compare the queries with each other.
        shards = study.settings.shards if method.needs.gpu and not method.own_definition else 1
        layers = study.settings.report.layers and isinstance(method, InContext)
        settings = _queries(study) | {"repeats": [part.repeats for part in group], "layers": layers}
        for shard in range(shards):
            of_shard = settings | {"shard": (shard, shards)}
            yield _methods_job(study, "score", group, of_shard, shard=f"{shard + 1}of{shards}")


def _linear(study: Study, parts: Sequence[Part]) -> Iterator[Job]:
    if group := [part for part in parts if _is_linear(part.method)]:
        repeats = [(part.repeats, part.tuned_repeats) for part in group]
        yield _methods_job(study, "linear", group, _queries(study) | {"repeats": repeats})


def _has_logit_margins(method: Method) -> bool:
    """Whether a method's margins are what `noise` measures: differences of logits, after demos."""
    return isinstance(method, InContext) and margin_is_logit(method) and method.n_pairs > 0


def _noise(study: Study, parts: Sequence[Part]) -> Iterator[Job]:
    setup = parts[0].setup
    users = [part for part in parts if _has_logit_margins(part.method)]
    if users and setup.model and setup.model.rounds_coarsely and not setup.quantity:
        yield _model_job(study, "noise", users, {})


def _infer(study: Study) -> Iterator[Job]:
    # Starting a job takes a second, which is much of a study without prompts. There `report` does this work.
    if not any(isinstance(part, InContext) for part in study.settings.parts):
        return
    all_seeds = list(study.settings.all_seeds)
    for seeds in [all_seeds] if study.settings.redraw_folds else [[seed] for seed in all_seeds]:
        word = f"seed{seeds[0]}" if len(seeds) == 1 else f"seeds{seeds[0]}-{seeds[-1]}"
        yield Job(study, "infer", {"seed": word}, _whole_study(study) | {"seeds": seeds})


def jobs_of(study: Study) -> list[Job]:
    """All the jobs of a study."""
    jobs = list(_input_jobs(study))
    by_model = defaultdict(list)
    for part in study.all_parts:
        by_model[part.setup].append(part)
    for parts in by_model.values():
        for jobs_of_rule in (_embed, _train, _index, _extract_vectors, _tune, _score, _linear, _noise):
            jobs += jobs_of_rule(study, parts)
    return [*jobs, *_infer(study), Job(study, "report", {}, _whole_study(study))]
