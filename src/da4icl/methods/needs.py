"""What a method needs prepared, and how much work it is. The plan builds its jobs from these alone."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from da4icl.methods.prompting.index import Index
from da4icl.settings import ModelSettings


class Work(NamedTuple):
    """How many prompts of how many demos a job runs, for estimates of its cost."""

    pairs: int = 0  # of demos in each prompt; a pair is one of each class
    per_query: float = 0  # prompts
    per_support: float = 0
    for_each_class: bool = False  # those two counts are for one class
    per_pair: float = 0  # of support transcripts; the demo's tokens are shared
    corpus: str = ""  # one prompt for each transcript of this corpus
    states: Literal["none", "one", "all"] = "none"  # the blocks whose state is kept, for each prompt
    kept_bytes: float = 0  # of weights
    fits: float = 0  # regressions on the support set's states, which run on the CPU
    fits_a_block: float = 0
    recordings_of: str = ""  # it transcribes `share` of this corpus's audio
    share: float = 1

    def times(self, factor: float) -> "Work":
        """The same work, done this many times."""
        return self._replace(
            per_query=factor * self.per_query,
            per_support=factor * self.per_support,
            fits=factor * self.fits,
            fits_a_block=factor * self.fits_a_block,
        )

    def in_one_of(self, folds: int) -> "Work":
        """The work with one fold of the support set as the queries, and the rest as the support set."""
        per_support = (self.per_query + (folds - 1) * self.per_support) / folds
        # The passes for pairs are among those of the whole support set, and are counted there.
        return self._replace(per_query=0, per_support=per_support, per_pair=0)


@dataclass(frozen=True)
class Needs:
    """The defaults are those of a method that reads the texts and nothing else."""

    # Models
    language_model: bool = False  # it needs that, or something read from it
    own_model: ModelSettings | None = None  # in place of the study's language model
    encoder: ModelSettings | None = None  # a network that it starts from, in place of a language model
    runs_network: bool = False  # while it fits or scores, so that those jobs ask for a GPU
    group: str = ""  # methods of one group and model are scored by one job; with none, by a job each

    # What is read from the language model beforehand
    support_phi: bool = False  # each support transcript's `embedding`
    query_phi: bool = False
    states: bool = False  # each transcript's `states`
    main_index: Index | None = None  # how its demos are chosen
    sub_index: Index | None = None  # and their sub-demos
    vectors: bool = False  # μ, and the task vectors of its sub-demo index

    # The user's data
    words: bool = True  # a method that does not read them is a yardstick, and not a contender
    covariates: tuple[str, ...] = ()  # the names of those that it reads
    predictions_file: str | None = None  # its scores were made elsewhere, so it has none for new text
    least_per_class: int = 1  # the fewest support transcripts of each class with which it can run

    # Chance and choices
    seeds: bool = False  # it is scored anew for each seed
    generates: bool = False  # it samples text, for which a prompt must leave room
    chooses_gamma: bool = False  # among its `candidates`, by out-of-fold support scores
    chooses_layer: bool = False  # by holding out part of any support set that it is given
    chooses_epoch: bool = False  # likewise
    fits_readout: bool = False  # to the states of its own prompts in the support set's inner folds

    # What it costs
    fitting_work: Work | None = None
    vector_work: Work | None = None
    scoring_work: Work | None = None

    @property
    def model_key(self) -> str:
        """What tells its language model from the study's others. It is empty for the study's own."""
        return self.own_model.key if self.own_model else ""

    @property
    def indexes(self) -> list[Index]:
        return [index for index in (self.main_index, self.sub_index) if index]

    @property
    def files(self) -> list[str]:
        """The user's files that decide the method's scores."""
        names = [*(index.own_file for index in self.indexes), self.predictions_file]
        return [name for name in names if name]

    @property
    def splits_support(self) -> bool:
        """Whether the method holds out part of any support set that it is given."""
        return self.chooses_layer or self.chooses_epoch or self.fits_readout
