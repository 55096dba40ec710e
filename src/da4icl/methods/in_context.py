"""Plain in-context learning, and the base of every method that asks the frozen model for a label."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self, cast

from numpy.typing import NDArray

from da4icl.engine.passes import Change, Edit, Pass
from da4icl.engine.progress import between, shares
from da4icl.errors import StudyError
from da4icl.findings import Findings
from da4icl.methods.abilities import Omissions, candidates_of
from da4icl.methods.base import OnModel
from da4icl.methods.fitting.readout import Readout, fit_readouts
from da4icl.methods.needs import Needs, Work
from da4icl.methods.prompting.index import Index, Retrieval, retriever
from da4icl.methods.prompting.questions import Question, arrow_states, ask, margin_pass, passes_for, state_pass
from da4icl.methods.prompting.vectors import sub_prompt
from da4icl.methods.task import ANY_SEED, Prepared, Score, Scored, Task, demos_for
from da4icl.prompt import Prompt, Prompter
from da4icl.retrieval import Demo, Transcript
from da4icl.settings.defaults import Anchoring, Order, Prompting
from da4icl.target import Target

ANCHOR_MARK = "⚓"


class VectorSource(NamedTuple):
    """The row of the task vectors that anchors a demo."""

    id: str
    sub_demos: tuple[str, ...]


class Questions:
    """Builds one method's prompts and edits for one task."""

    def __init__(self, task: Task, method: "InContext", prepared: Prepared) -> None:
        self.task = task
        self.method = method
        self.prepared = prepared
        self.changes: dict[VectorSource | None, Change] = {}  # so that each vector is hashed once

    def demos(self, query: Transcript, seed: int, member: int = 0) -> tuple[Demo, ...]:
        return demos_for(self.prepared.main, query, seed, member) if self.method.n_pairs else ()

    def sources(self, query: Transcript, seed: int) -> list[VectorSource | None]:
        """For each of a query's demos, where its vector comes from."""
        return self.method.sources(self, query, seed)

    def question(self, query: Transcript, seed: int, member: int = 0) -> Question:
        demos = self.demos(query, seed, member)
        prompt = self.task.model.prompter.build(self.task.transcripts(demos), query)
        edits = self.method.edits(self, query, seed, prompt)
        return Question(query, seed, prompt.tokens, edits, member, zero_shot=not demos)


def by_length(prompter: Prompter, transcripts: Iterable[Transcript]) -> list[Transcript]:
    """The transcripts in order of their tokens, the shortest first."""
    return sorted(transcripts, key=lambda transcript: prompter.length(transcript.text))


class InContext(OnModel, Prompting):
    """Shows the model labelled demos and then the query, and reads its margin for the labels."""

    margin_is_logit: ClassVar[bool] = True

    retrieval: Retrieval = "random"
    """How demos are chosen: `dcr`, `semantic`, `random` or `my_file.py:function`."""

    # Scoring

    def questions(self, task: Task, prepared: Prepared) -> list[Question]:
        """A prompt for each query and seed."""
        asker = Questions(task, self, prepared)
        seeds = self.scored_seeds(task)
        return [asker.question(query, seed) for query in task.queries for seed in seeds]

    def passes(self, task: Task, prepared: Prepared) -> Iterable[Pass]:
        questions = self.questions(task, prepared)
        passes = passes_for(task.model, questions, self)
        if self.reads_states:
            passes += [state_pass(task.model, question) for question in questions]
        return passes

    def score(self, task: Task, prepared: Prepared) -> Scored:
        return Scored(self._scores(task, prepared, self.questions(task, prepared)))

    def _scores(self, task: Task, prepared: Prepared, questions: Sequence[Question]) -> list[Score]:
        """A score for each question, by the method's readout."""
        if not self.reads_states:
            return ask(task.model, questions, self)
        values = self._values_by_block(task, prepared, questions)
        scores = []
        for by_labels, by_block in zip(ask(task.model, questions, self), values, strict=True):
            score = task.score_of(by_labels, by_block.mean(0), by_labels.seed)
            layers = by_labels.layers._replace(readout=by_block) if by_labels.layers else None
            scores.append(score._replace(prompt=by_labels.prompt, layers=layers))
        return scores

    def sources(self, asker: Questions, query: Transcript, seed: int) -> list[VectorSource | None]:
        """For each demo, where its vector comes from. Plain demos have none."""
        return [None] * len(asker.demos(query, seed))

    def edits(self, asker: Questions, query: Transcript, seed: int, prompt: Prompt) -> tuple[Edit, ...]:
        """The edits of a prompt's states. A plain prompt has none."""
        return ()

    def with_chosen_layer(self, task: Task) -> Self:
        return self

    # Reading the states

    @property
    def reads_states(self) -> bool:
        return self.readout == "states"

    @property
    def can_read_states(self) -> bool:
        """Whether `readout: states` is open to it: not if it fits or scores in a way of its own."""
        return type(self).fit is InContext.fit and type(self).score is InContext.score

    @property
    def is_fitted(self) -> bool:
        return self.reads_states or type(self).fit is not InContext.fit

    def fit(self, task: Task, folder: Path) -> None:
        if not self.reads_states:
            return
        for candidate, span in shares(cast(Sequence[InContext], candidates_of(self))):
            with between(*span):
                for seed, readout in fit_readouts(task, candidate, candidate.questions).items():
                    readout.save(folder / candidate.readout_file(seed))

    def readout_file(self, seed: int) -> str:
        """The name under which `fit` keeps a seed's readout."""
        return "readout.npz" if seed == ANY_SEED else f"readout-seed{seed}.npz"

    def _values_by_block(self, task: Task, prepared: Prepared, questions: Sequence[Question]) -> list[NDArray[Any]]:
        """For each question, what each block's regression makes of it: (blocks, values)."""
        files = {question.seed: prepared.fitted(self.readout_file(question.seed)) for question in questions}
        if all(file.exists() for file in files.values()):
            readouts = {seed: Readout.load(file) for seed, file in files.items()}
        else:  # a study with no corpus to evaluate fits only its folds, and leaves the whole support set to `predict`
            with between(0, 0):
                readouts = fit_readouts(replace(task, queries=[]), self, self.questions)
        states = arrow_states(task.model, questions)
        return [
            readouts[question.seed].by_block(of_query) for question, of_query in zip(questions, states, strict=True)
        ]

    # Controls

    @property
    def controls(self) -> Mapping[str, Hashable]:
        return {}

    @property
    def _plain_key(self) -> Hashable:
        return self.main_index, self.readout

    @property
    def control_key(self) -> Hashable:
        return self._plain_key if type(self) is InContext else None

    # What it needs

    @property
    def needs(self) -> Needs:
        index = self.main_index
        return replace(
            super().needs,
            runs_network=True,
            group="plain",
            query_phi=index is not None and index.uses_embeddings,
            main_index=index,
            least_per_class=index.pairs + index.pseudo_query if index and not index.own_file else 0,
            seeds=self.depends_on_seed,
            generates=self.decode == "generate",
            fits_readout=self.reads_states,
            scoring_work=Work(
                self.n_pairs, self._prompts_a_query(index), states="all" if self.reads_states else "none"
            ),
        )

    def _prompts_a_query(self, index: Index | None) -> int:
        if index is None:
            return 1
        # A sampled answer costs no further prompt.
        draws = index.seeds or (self.seeds if self.depends_on_seed and self.decode == "margin" else 1)
        return draws * index.members

    def _index(self, role: Literal["main", "sub"], retrieval: str, order: Order, **more: Any) -> Index:
        how = retriever(retrieval)
        is_drawn = how.is_drawn or order == "shuffled" or more.get("pseudo_query")
        index = Index(
            role=role,
            retrieval=retrieval,
            pairs=how.pairs or self.pairs,
            order="listed" if order == "far_first" and retrieval != "dcr" else order,
            seeds=self.seeds if is_drawn else None,
            **more,
        )
        return index.model_copy(update={"draw": self.draw}) if role == "main" and index.is_random else index

    @property
    def retrievals(self) -> set[str]:
        """The retrievals that choose its demos and any sub-demos."""
        return {self.retrieval}

    @property
    def n_pairs(self) -> int:
        """The demos of each class in a prompt."""
        return retriever(self.retrieval).pairs or self.pairs

    @property
    def main_index(self) -> Index | None:
        """How each query's demos are chosen, if it has any."""
        return self._index("main", self.retrieval, self.order) if self.n_pairs else None

    @property
    def heeds_draw(self) -> bool:
        """Whether the setting `draw` has an effect on it."""
        index = self.main_index
        return index is not None and index.is_random

    @property
    def indexes(self) -> list[Index]:
        """How its demos and any sub-demos are chosen."""
        index = self.main_index
        return [index] if index else []

    @property
    def uses_embeddings(self) -> bool:  # type: ignore[override]
        return any(index.uses_embeddings for index in self.indexes)

    @property
    def answers_itself(self) -> bool:
        """Whether sampling happens while scoring, and not afterwards from the margin."""
        return self.decode == "generate"

    @property
    def depends_on_seed(self) -> bool:
        """Whether its prompts or its answers are drawn while it scores."""
        return self.answers_itself or any(index.seeds for index in self.indexes)

    def scored_seeds(self, task: Task) -> Sequence[int]:
        """The seeds for which each of the task's queries is scored."""
        return task.seeds(self.seeds) if self.depends_on_seed else [ANY_SEED]

    def for_scoring(self) -> Self:
        method = super().for_scoring()
        if not self.heeds_draw:
            method = method.model_copy(update={"draw": "query"})
        return method if self.answers_itself else method.model_copy(update={"temperature": 0.0})

    # Checks

    def as_entered(self, keys: Iterable[str], preset: dict[str, Any], is_renamed: bool) -> Self:
        method = self
        if self.retrievals == {"dcr"}:
            if "pairs" in keys and self.pairs != self.n_pairs:
                raise ValueError(".pairs: DCR always gives four pairs. Remove it, or change retrieval.")
            method = self.model_copy(update={"pairs": self.n_pairs})
        # The plain methods differ in nothing but their presets.
        if type(self) is InContext and not is_renamed and any(getattr(method, key) != preset[key] for key in preset):
            raise ValueError(f": with these settings it is no longer {self.use}. Give it a name of its own.")
        return method._with_valid_readout(keys)

    def _with_valid_readout(self, keys: Iterable[str]) -> Self:
        """The method without those of the study's defaults that cannot hold for it. The entry's own are refused."""
        if not self.reads_states:
            return self
        if not self.can_read_states:
            if "readout" in keys:
                raise ValueError(
                    f".readout: {self.use} has no readout of states. Remove it, or use da4icl, icl-zero, icl-dcr, "
                    "icl-semantic or icl-random."
                )
            return self.model_copy(update={"readout": "labels"})
        if self.decode == "generate" and "decode" in keys:
            raise ValueError(".decode: with `readout: states` no text is generated. Remove one of the two.")
        return self.model_copy(update={"decode": "margin", "temperature": 0.0})

    def check_model(self, task: Task, prompter: Prompter, held_out: bool, findings: Findings) -> None:
        if not task.queries or prompter.misfit([], by_length(prompter, task.everyone)[-1]):
            return  # a transcript that is too long by itself is reported once, for all methods
        needs = self.needs
        asks_support = needs.sub_index or needs.fits_readout or held_out
        last = by_length(prompter, task.everyone if asks_support else task.queries)[-1]
        classes = [by_length(prompter, (t for t in task.support if t.label == label)) for label in task.labels]
        shortest = [demo for members in classes for demo in members[: self.n_pairs]]
        longest = [demo for members in classes for demo in members[::-1][: self.n_pairs]]
        if problem := prompter.misfit(shortest, last, generate=needs.generates):
            findings.error(f"Even with the shortest demos: {problem}")
        elif problem := prompter.misfit(longest, last, generate=needs.generates):
            findings.warn(f"If retrieval picks the longest demos, the run will stop after the index. {problem}")

    # Explaining

    def explain(self, task: Task, prepared: Prepared, query: Transcript, score: Score) -> dict[str, Any]:
        asker = Questions(task, self, prepared)
        prompter = task.model.prompter
        run = margin_pass(task.model, asker.question(query, score.seed))
        if run.key.hex() != score.prompt:
            raise StudyError("Today's da4icl builds another prompt than the one that was scored. Run the study again.")
        demos = asker.demos(query, score.seed)
        anchors = prompter.build(task.transcripts(demos), query).anchors
        tokens = run.tokens.tolist()
        cuts = [0, *(anchor + 1 for anchor in anchors), len(tokens)]
        explained: dict[str, Any] = {
            "prompt": ANCHOR_MARK.join(prompter.decode(tokens[start:end]) for start, end in pairwise(cuts)),
            "token_ids": tokens,
            "label_token_ids": list(prompter.deciding),
        }
        if len(prompter.labels) > 2:  # of two, their deciding tokens say all
            explained["partings"] = [parting._asdict() for parting in prompter.partings]
        if self.reads_states:
            (by_block,) = self._values_by_block(task, prepared, [asker.question(query, score.seed)])
            explained |= {"readout": self.readout, "block_scores": by_block.tolist()}
        explained |= {"anchoring": None, "gamma": [0.0] * prompter.card.blocks, "mu": None}
        explained["demos"] = [
            {
                "id": demo.id,
                "label": task.by_id[demo.id].label,
                "criterion": demo.criterion,
                "anchor": anchor,
                "vector_of": source.id if source else None,
                "sub_demos": list(source.sub_demos) if source else [],
                "sub_token_ids": sub_prompt(task, *source).tokens.tolist() if source else [],
            }
            for demo, anchor, source in zip(demos, anchors, asker.sources(query, score.seed), strict=True)
        ]
        return explained

    def leave_one_out(self, task: Task, prepared: Prepared, seed: int, texts: Sequence[str]) -> Omissions:
        """The query's scores with each of these texts, and without each of its demos.

        Each demo that stays keeps its edit. All prompts run as one tree, so each costs only what follows the gap.
        """
        (query,) = task.queries
        asker = Questions(task, self, prepared)
        demos = task.transcripts(asker.demos(query, seed))
        edits = dict(zip(demos, asker.question(query, seed).edits, strict=False))

        def question(kept: Sequence[Transcript], text: str) -> Question:
            prompt = task.model.prompter.build(kept, replace(query, text=text))
            moved = tuple(
                Edit(anchor, edits[demo].change, len(prompt.tokens) if edits[demo].mu_span else 0)
                for demo, anchor in zip(kept, prompt.anchors, strict=True)
                if demo in edits
            )
            return Question(query, seed, prompt.tokens, moved, zero_shot=not demos)

        questions = [question(demos, text) for text in texts]
        questions += [question([demo for demo in demos if demo is not omitted], query.text) for omitted in demos]
        scores = self.model_copy(update={"decode": "margin"})._scores(task, prepared, questions)
        without_demo = {demo.id: score for demo, score in zip(demos, scores[len(texts) :], strict=True)}
        return Omissions(scores[: len(texts)], without_demo)

    # In words

    @property
    def mark(self) -> str:
        return "our readout" if self.reads_states else ""

    @property
    def caveat(self) -> str:
        return "reads the model's states: that readout is ours, not the paper's."

    def description(self, target: Target) -> str:
        if not self.n_pairs:
            return "in-context learning with no examples"
        retrieval = "diverse and contrastive" if self.retrieval == "dcr" else self.retrieval
        examples = f"{self.n_pairs} examples of each class"
        return f"in-context learning with {examples}, by {retrieval} retrieval, in {self.order} order"

    def _role(self, family: str, defaults: Anchoring) -> str | None:
        """Its row in a family of the paper's, unless it departs from the study's defaults."""
        if self.reads_states:
            return None
        if any(getattr(self, key) != getattr(defaults, key) for key in ("order", "temperature", "decode")):
            return None
        if self.heeds_draw and self.draw != defaults.draw:
            return None
        return f"{family}/{self.retrieval if self.n_pairs else 'random'}/{self.n_pairs}"

    def paper_role(self, defaults: Anchoring) -> str | None:
        return self._role("icl", defaults)
