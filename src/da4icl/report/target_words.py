"""The phrases of a report that depend on what is predicted."""

from functools import singledispatch
from typing import NamedTuple

from da4icl.report.wording import column_title, listed
from da4icl.target import Classes, Quantity, Target, TwoClasses

_BALANCED_ACCURACY = "Balanced accuracy is the share of right answers, averaged over the classes."


class TargetWords(NamedTuple):
    """Each field's comment has the sentence that it completes."""

    aim: str  # We used da4icl to …
    does: str  # It … from transcripts.
    glossary: str  # sentences that explain the main metrics
    better_side: str  # A method is the better one where its interval lies wholly …
    intervals: str  # The intervals are …
    measure_test: str  # We tested each measure by …
    differs: str  # No measure … beyond chance.
    imbalance: str  # … age.
    effect_axis: str  # A measure's effect is the …
    among_alike: str  # … of the method goes with a measure.
    following: str  # a sentence on the correlations of a method's score with the measures
    # Of classes alone
    distinction: str = ""  # It tells …
    most_common: str = ""  # Always giving the … answer
    scored_class: str = ""  # Scores did not rise with the … class
    calibration: str = ""  # We calibrated it by …
    score_axis: str = ""  # what the axis of each person's score says
    further_metrics: tuple[str, ...] = ()  # The lead has …, besides the main ones


@singledispatch
def words_for(target: Target) -> TargetWords:
    """The phrases that suit this target."""
    raise NotImplementedError


@words_for.register
def _of_classes(target: Classes) -> TargetWords:
    apart = f"{listed(target.labels)} apart"
    return TargetWords(
        aim=f"tell {apart}",
        does=f"tells {apart}",
        glossary=f"{_BALANCED_ACCURACY} AUROC is how often the scores put one class against the rest in the right "
        "order: 0.5 is chance, and 1 is always.",
        better_side="above 0",
        intervals="Wilson's for shares and Newcombe's for the AUROC",
        measure_test=f"Mann and Whitney's test against {target.labels[-1]}",
        differs="differs between the classes",
        effect_axis=f"AUROC against {target.labels[-1]}; above 0.5 is higher than in {target.labels[-1]}",
        imbalance="the classes differ in",
        among_alike=f"Within a class, the {target.labels[0]} score",
        following="On the right, how the method's score goes with each measure among people of one class.",
        distinction=apart,
        most_common="commonest",
        scored_class="right",
        calibration="one temperature and an offset for each class",
        score_axis="Score: the true class's lead over the best other",
    )


@words_for.register
def _of_two_classes(target: TwoClasses) -> TargetWords:
    positive, negative = target.labels
    return _of_classes(target)._replace(
        glossary=f"{_BALANCED_ACCURACY} AUROC is how often the scores put two people of different classes in the "
        "right order: 0.5 is chance, and 1 is always.",
        effect_axis=f"AUROC of the measure alone; above 0.5 is higher in {positive}",
        distinction=f"{positive} from {negative}",
        most_common="commoner",
        scored_class="positive",
        calibration="Platt's sigmoid",
        score_axis=f"Score, from more like {negative} to more like {positive}",
        further_metrics=("sensitivity", "specificity"),
    )


@words_for.register
def _of_a_number(target: Quantity) -> TargetWords:
    return TargetWords(
        aim=f"estimate {column_title(target.column)}",
        does=f"estimates {column_title(target.column)}",
        glossary="RMSE is the root of the mean squared error and MAE the mean absolute error, so less is better; r is "
        "the correlation of estimate and truth.",
        better_side="below 0 in RMSE and MAE, or above 0 in r",
        intervals="chi-square intervals for RMSE and MAE and Fisher's for r",
        measure_test="Spearman's correlation",
        differs=f"goes with {column_title(target.column)}",
        effect_axis=f"correlation (ρ) with {column_title(target.column)}",
        imbalance=f"{column_title(target.column)} goes with",
        among_alike="The estimate",
        following="On the right, how the method's estimate goes with each measure.",
    )
