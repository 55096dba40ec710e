"""The settings that decide a study's statistics."""

from typing import Self

from da4icl.config.study import Settings
from da4icl.measures.vocabulary import Vocabulary
from da4icl.settings.types import Strict


class Analysis(Strict):
    """The names of a study's methods and covariates, and which methods are compared with which."""

    methods: tuple[str, ...]
    baselines: tuple[str, ...] = ()  # those of the methods that do not read the words
    reference: str
    comparisons: tuple[tuple[str, str], ...] = ()
    covariates: tuple[str, ...] = ()
    vocabulary: Vocabulary = Vocabulary()

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """The analysis that a study's settings ask for. What is predicted is no covariate."""
        return cls(
            methods=tuple(method.name for method in settings.methods),
            baselines=tuple(method.name for method in settings.methods if not method.needs.words),
            reference=settings.reference_method,
            comparisons=settings.comparisons,
            covariates=tuple(name for name in settings.covariate_names if name != settings.prediction_target.column),
            vocabulary=settings.vocabulary,
        )

    @property
    def contenders(self) -> list[str]:
        """The names of the methods that read the words."""
        return [name for name in self.methods if name not in self.baselines]

    @property
    def against_reference(self) -> list[tuple[str, str]]:
        """Each other contender, paired with the reference method."""
        return [(name, self.reference) for name in self.contenders if name != self.reference]

    @property
    def primary(self) -> list[tuple[str, str]]:
        """The pairs that the user named, or else each contender with the reference method."""
        return list(self.comparisons) or self.against_reference
