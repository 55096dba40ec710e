"""The files that a run writes at the top of `results/`. The manual's reference is generated from this table."""

from typing import NamedTuple


class ResultFile(NamedTuple):
    about: str
    columns: str = ""  # those that every study of two classes has


PAGES = {
    "report.html": ResultFile("The report, in one file that needs no network and names no one."),
    "people.html": ResultFile("Everything that is shown person by person, and the warnings about input files."),
    "summary.txt": ResultFile("The summary that the run printed at its end."),
    "methods.txt": ResultFile("The report's methods section."),
    "run.json": ResultFile(
        "The full config, each model's revision and precision, the devices and library versions that made the numbers, "
        "the input's checksums, and the report's limitations."
    ),
}
DATA = {
    "predictions.csv": ResultFile(
        "Each method's answer for each transcript in each repeat, also as Parquet. It adds `probability` and "
        "`threshold` for calibrated methods, `fold` under cross-validation, `generated` under `decode: generate`, and "
        "`score_<label>` with three or more classes, where `probability` is that of the predicted class. For a "
        "number, `label` is the truth and `predicted` the estimate.",
        "corpus id method seed label predicted margin label_mass participant visit",
    ),
    "scores.csv": ResultFile(
        "One score for each transcript: the margin minus any threshold, averaged over the repeats. With three or more "
        "classes, it is the best other class's value minus the last class's.",
        "corpus id method participant visit label score",
    ),
    "baselines.csv": ResultFile("The predictions of the baselines and comparators, laid out as in predictions.csv."),
    "metrics.csv": ResultFile(
        "Every metric, also as Parquet. `sd` is over the repeats. `majority-class` always gives the most common label.",
        "corpus subset method metric mean sd ci_low ci_high n n_participants n_seeds",
    ),
    "accuracy.csv": ResultFile(
        "Diagnostic accuracy, for two classes. Each figure also has `_low` and `_high`. The counts are those of the "
        "typical repeat.",
        "corpus method prevalence sensitivity specificity ppv npv lr_positive lr_negative calibration_slope "
        "calibration_intercept tp fp fn tn",
    ),
    "visits.csv": ResultFile(
        "Each visit's score and its change from the first, if participants have several visits.",
        "corpus method participant visit id label score change",
    ),
    "subgroups.csv": ResultFile("The rows of metrics.csv for each `covariate` and `group`."),
    "runs.csv": ResultFile(
        "Each repeat's metrics and, with two classes, its counts. `is_median` marks the typical repeat.",
        "corpus subset method seed is_median",
    ),
    "differences.csv": ResultFile(
        "The primary comparisons, and those with the comparators.",
        "corpus subset method reference metric difference ci_low ci_high p p_holm",
    ),
    "comparisons.csv": ResultFile(
        "Each method's accuracy against the reference's, tested over participants and, as in the paper, over seeds.",
        "corpus subset method reference difference p p_holm p_t p_wilcoxon",
    ),
    "confounds.csv": ResultFile(
        "Each baseline, and each covariate alone, against the best method.",
        "corpus subset baseline covariate metric mean best difference ci_low ci_high p confound",
    ),
    "added.csv": ResultFile(
        "What each method's score adds to a regression on the covariates, or on a `comparator`.",
        "corpus subset method metric covariates together difference ci_low ci_high p p_holm adds",
    ),
    "errors.csv": ResultFile(
        "The transcripts that got a wrong answer in any repeat. For a number, it has everyone's `error`.",
        "corpus id method label predicted wrong_share n_seeds",
    ),
    "measures.csv": ResultFile("A column for each speech measure.", "corpus id label participant visit"),
    "measure_effects.csv": ResultFile(
        "How well each measure alone separates `class` from `against`, as an AUROC, with each class's median. For a "
        "number, the effect is Spearman's ρ.",
        "corpus measure class against effect ci_low ci_high p p_holm n_participants",
    ),
    "words.csv": ResultFile(
        "The same for the rate of each word that five or more participants said. `p_corrected` is how often any word "
        "has as large an effect when the participants' labels are permuted.",
        "corpus word class against effect p_corrected n_participants",
    ),
    "heard.csv": ResultFile(
        "Spearman's ρ between each method's score and each measure, within the classes.",
        "corpus method class measure correlation n_participants",
    ),
    "layers.csv": ResultFile(
        "With `report.layers`, a row for each layer. `cosine` is that of the task vector and the anchor's hidden "
        "state, and `rescale` is the edit's factor on its norm. `anchor_attention` is the anchors' share of the last "
        "token's attention. `lens_auroc` reads the label logits at that layer, and `readout_auroc` its regression.",
        "corpus method block cosine rescale anchor_attention lens_auroc readout_auroc",
    ),
    "diagnostics.csv": ResultFile(
        "How each method answered. `within_noise` is for margins that 16-bit rounding could turn.",
        "method positive_share unreadable median_label_mass within_noise layer mean_gate",
    ),
    "folds.csv": ResultFile("The folds of the first repeat, under cross-validation.", "corpus id participant fold"),
    "overlap.csv": ResultFile(
        "The test transcripts that share a text or a participant with the training set.",
        "corpus id support_id reason similarity via",
    ),
    "transcripts.parquet": ResultFile(
        "Each transcript's details and covariates, without its text. `read_from` is `text`, `recording` or "
        "`correction`.",
        "corpus id participant visit visit_order group label age sex mmse overlap fold text_digest read_from",
    ),
}
