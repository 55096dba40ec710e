"""How many prompts of how many demos a node runs, for estimates of its cost."""

from typing import NamedTuple

from da4icl.method_settings import INNER_FOLDS, Anchored, DeltaKnn, InContext, Method, Probe


class Work(NamedTuple):
    demos: int = 0
    per_query: float = 0
    per_support: float = 0
    corpus: str = ""  # one for each transcript of this corpus
    per_pair: float = 0  # of support transcripts; the demo's tokens are shared

    def times(self, factor: float) -> "Work":
        return self._replace(per_query=factor * self.per_query, per_support=factor * self.per_support)

    def in_one_of(self, folds: int) -> "Work":
        """With one fold of the support set as the queries, and the rest as the support set."""
        per_support = (self.per_query + (folds - 1) * self.per_support) / folds
        return self._replace(per_query=0, per_support=per_support)


def vector_work(method: Method) -> Work | None:
    if not isinstance(method, Anchored) or not (index := method.sub_index):
        return None
    draws = index.seeds or 1
    return Work(2 * index.pairs, *((2 * method.n_pairs * draws, 0) if index.exclude_main else (0, draws)))


def training_work(method: Method) -> Work | None:
    if isinstance(method, DeltaKnn | Probe):
        return Work(per_support=1, per_pair=isinstance(method, DeltaKnn))
    # A backward pass costs about two forward ones.
    return Work(per_support=3 * method.seeds * getattr(method, "epochs", 1)) if method.is_trained else None


def scoring_work(method: Method) -> Work | None:
    if not isinstance(method, InContext):
        return Work(per_query=method.seeds) if method.is_fitted else None
    index = method.main_index
    drawn = (index and index.seeds) or (method.seeds if method.decode == "margin" and method.n_pairs else 1)
    return Work(2 * method.n_pairs, drawn * (index.members if index else 1))


def inner_work(method: Method) -> Work | None:
    if isinstance(method, Probe) or not (scoring := scoring_work(method)):
        return None
    works = [scoring.times(len(method.candidates) if isinstance(method, Anchored) else 1), vector_work(method)]
    # A probe's states and Δ's passes are the same in every fold, and the memo has them from `train`.
    works += [training_work(method)] * method.is_trained
    each = sum(work.in_one_of(INNER_FOLDS).per_support for work in works if work)
    return Work(scoring.demos, per_support=INNER_FOLDS * each)
