"""What the page and the summary say, of made-up cohorts whose methods' scores are given."""

import html
import re
import shutil
from collections import defaultdict
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from studies import configure, run_here, table_text

from da4icl.report import predictions, speech
from da4icl.report.cohort import participants_tables
from da4icl.report.comparisons import comparison_tables
from da4icl.report.pages import report_html, summary
from da4icl.report.paper_tables import paper_tables
from da4icl.report.people import missed_tables
from da4icl.report.table import as_latex
from da4icl.report.writing import write_results

WORDS = [f"{first}{second}" for first in "bdfgklmnp" for second in ("ara", "elo", "ini", "osu", "uta")]
TELLING = "yonder"
MISSED = ["home00", "home01"]


def people(name, sizes, seed):
    """Patients say one word more often, and had less schooling."""
    draw = np.random.default_rng(seed)
    labels = [label for label, size in sizes.items() for _ in range(size)]
    is_ad = np.array(labels) == "AD"
    texts = [" ".join(draw.permutation([*draw.choice(WORDS, 60), *[TELLING] * (1 + 6 * ad)])) for ad in is_ad]
    ids = [f"{name}{number:02}" for number in range(len(labels))]
    columns = {"id": ids, "participant": ids, "label": labels, "text": texts}
    columns["age"] = draw.integers(60, 90, len(labels))
    columns["sex"] = draw.choice(["M", "F"], len(labels))
    columns["education"] = draw.integers(4, 12, len(labels)) + 4 * ~is_ad
    columns["mmse"] = np.where(is_ad, 20, 30)
    return pd.DataFrame(columns)


def results_of(folder, corpora, scores, **config):
    """Runs a study of imported scores up to its report, and gives what that would be made from."""
    with chdir(folder), patch("da4icl.study.stages.results.write_results") as write:
        for name, table in (corpora | scores).items():
            table.to_csv(f"{name}.csv", index=False)
        configure(
            corpora=[{"name": name, "path": f"{name}.csv"} for name in corpora],
            support="home",
            methods=[{"name": name, "use": "imported", "path": f"{name}.csv"} for name in scores],
            covariates=["age", "sex", "education"],
            folds=3,
            seeds=2,
            **config,
        )
        write.side_effect = StopIteration
        with pytest.raises(StopIteration):
            run_here()
    return write.call_args.args[0]


@pytest.fixture(scope="module")
def home():
    cohort = people("home", {"AD": 12, "HC": 36}, 0)
    cohort.loc[cohort["id"].isin(MISSED), "mmse"] = [28, 29]
    return cohort


def margins(cohort, values):
    return cohort[["id"]].assign(margin=values + np.linspace(0, 0.1, len(cohort)))


@pytest.fixture(scope="module")
def clinic(home, tmp_path_factory):
    """`mine` misses two patients, `never` finds none, and `eager` finds all at the cost of most controls."""
    is_ad = home["label"] == "AD"
    scores = {
        "mine": margins(home, np.where(is_ad & ~home["id"].isin(MISSED), 1, -1)),
        "never": margins(home, -1.0),
        "eager": margins(home, np.where(home.index < 40, 1, -1)),
    }
    comparisons = [["mine", "eager"], ["never", "eager"], ["never", "mine"]]
    return results_of(tmp_path_factory.mktemp("clinic"), {"home": home}, scores, comparisons=comparisons)


def with_settings(results, **changes):
    return replace(results, settings=results.settings.model_copy(update=changes))


def written(results):
    shutil.rmtree("out", ignore_errors=True)
    write_results(results, Path("out"))
    return Path("out/report.html").read_text()


def text_of(page):
    without_images = re.sub(r"(?s)<style>.*?</style>|<pre>.*?</pre>", "", page)
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", without_images)).split())


def prose(results):
    """The page without its tables and figures, which take most of the time."""
    return report_html(results, defaultdict(list), {}, "")


def limitations_of(results):
    return list(map(text_of, re.findall("<li>(.*?)</li>", prose(results))))


def verdicts(results):
    (table,) = comparison_tables(results)
    return {pair.text: balanced_accuracy.hint for pair, balanced_accuracy, _ in table.rows}


def tables_of(page):
    for table in re.findall(r"(?s)<table>.*?</table>", page):
        yield [list(map(text_of, re.findall(r"(?s)<t[dh][ >].*?</t[dh]>", row))) for row in table.split("</tr>")[:-1]]


def test_the_page_has_a_papers_headings_and_says_nothing_needless(clinic):
    page = written(clinic)
    assert re.findall(r'<h2 id="\w+">(.*?)</h2>', page) == [
        *("Participants", "Accuracy", "Limitations", "What differs in the speech", "Methods")
    ]
    assert not re.findall(r"(?i)support|\bseed|\bblock|majority|\bquer[yi]|\w: true", text_of(page) + summary(clinic))
    assert not re.search(r"(?i)\b(on|of|in) home\b|\d ± \d", text_of(page) + summary(clinic))
    tables = list(tables_of(page))
    assert len(tables) > 10
    for header, *rows in tables:
        assert "Corpus" not in header
        for title, *cells in zip(header, *rows, strict=True):
            assert set(cells) - {"", "–", "not defined"}, title
            if "AUROC" in title:
                assert all(abs(float(cell.split()[0])) <= 1 for cell in cells if cell != "–"), title


def test_what_leaves_the_page_keeps_its_table_and_columns(clinic):
    page = written(clinic)
    assert 'id="table_3"' not in page
    assert table_text("table_3", "out").startswith("Corpus,Label,Transcripts")
    assert "Peak GPU" in table_text("jobs", "out") and "Peak GPU" not in page


def test_the_summary_is_short_and_names_the_telling_word_without_calling_it_a_confound(clinic):
    lines = summary(clinic).strip().splitlines()
    assert len(lines) <= 22 and "right for 10 of 12 AD and 36 of 36 HC" in " ".join(lines)
    said = " ".join(lines)
    assert "Counting five particular words may do as well" in said and f"“{TELLING}” (more in AD)" in said
    assert re.findall("“(.*?)”", said)[1:] == list(clinic.word_effects.query("p_corrected < 0.05")["word"])
    (limitation,) = (text for text in limitations_of(clinic) if "five particular words" in text)
    assert "confound" not in limitation + said.partition("five particular words")[2]


def test_a_method_that_beats_five_words_clearly_leaves_them_named_and_no_limitation(clinic):
    said = summary(replace(clinic, confounds=clinic.confounds.assign(as_good=False)))
    assert f"“{TELLING}”" in said and "five particular words" not in said


def test_no_word_is_named_or_drawn_unless_one_is_beyond_chance(clinic):
    assert speech.words_figure(clinic)
    by_chance = replace(clinic, word_effects=clinic.word_effects.assign(p_corrected=0.05))
    assert TELLING not in written(by_chance) + summary(by_chance) and not Path("out/figures/words.png").exists()


def test_sentences_follow_balanced_accuracy(clinic):
    (view,) = clinic.views
    accuracy = {name: clinic.metric(view, name, "accuracy").mean for name in clinic.methods}
    assert accuracy["never"] == 36 / 48 and accuracy["eager"] == pytest.approx(20 / 48)
    assert verdicts(clinic)["mine minus eager"] == "better" and verdicts(clinic)["never minus eager"] != "better"
    # Even a clear lead over a method that is worse than chance does not make one that finds no patient "better".
    ahead = replace(clinic, differences=clinic.differences.assign(difference=0.4, p_holm=0.001))
    assert verdicts(ahead)["never minus eager"] == "ahead, but not shown to beat chance"


@pytest.mark.parametrize(
    ("standing", "interval", "words"),
    [
        ("worse", (-0.2, -0.3, -0.1), "-0.20 (-0.30 to -0.10), so mine is worse"),
        ("unclear", (0.22, -0.01, 0.45), "+0.22 (-0.01 to +0.45), and the cohort is too small to tell"),
        ("unclear", (0.2, 0.01, 0.4), "which is not significant after correcting"),
        ("unclear", (0.0, -0.02, 0.02), "so the two are about equal"),
    ],
)
def test_a_confound_gives_the_difference_and_says_when_the_cohort_cannot_tell(clinic, standing, interval, words):
    rows = clinic.confounds.assign(
        p=0.03, standing=standing, **dict(zip(["difference", "ci_low", "ci_high"], interval, strict=True))
    )
    rows["confound"] = rows["covariate"].fillna(rows["baseline"]).isin(["covariates", "education"])
    first, *others = limitations_of(replace(clinic, confounds=rows))
    assert first.startswith("A possible confound: education.") and "mine, the best of 3 methods" in first
    assert words in first and not any("differ in education" in text for text in others)


def test_a_covariate_that_is_at_chance_alone_is_not_named_as_the_confound(clinic):
    rows = clinic.confounds
    rows = rows.assign(confound=rows["baseline"].eq("covariates") & rows["covariate"].isna())
    assert limitations_of(replace(clinic, confounds=rows))[0].startswith("A possible confound: age, sex and education.")


def test_a_covariate_that_differs_is_a_limitation_without_a_confound_and_the_mmse_is_not(clinic):
    texts = limitations_of(replace(clinic, confounds=clinic.confounds.assign(confound=False)))
    assert clinic.groups.set_index("covariate")["p_holm"]["mmse"] < 0.001
    assert texts[0].startswith("The classes differ in education (corrected p") and "MMSE" not in " ".join(texts)


def test_the_missed_stand_with_their_values_unless_details_are_off(clinic, home):
    (table,) = missed_tables(clinic)
    shown = pd.DataFrame(table.texts, columns=table.header).set_index("Id")
    expected = home.set_index("id").loc[MISSED, ["age", "education", "mmse"]].astype(str)
    assert shown.loc[MISSED, ["Age", "Education", "MMSE"]].to_numpy().tolist() == expected.to_numpy().tolist()
    written(clinic)
    assert len(shown) == 2 and "an MMSE of 28 to 29" in Path("out/people.html").read_text()
    dots = predictions.scores_figure(clinic).axes[0].collections
    assert [len(group.get_offsets()) for group in dots] == [46, 2]

    written(with_settings(clinic, report=clinic.settings.report.model_copy(update={"details": False})))
    shareable = [Path("out/report.html"), Path("out/summary.txt"), *Path("out/tables").iterdir()]
    assert [
        path.name for path in shareable if re.search(rf"{TELLING}|home\d\d|28 to 29", path.read_text("utf-8", "ignore"))
    ] == []
    assert not Path("out/figures/words.png").exists() and Path("out/figures/scores.png").exists()


def test_table_1_is_over_participants_with_the_groups_differences(clinic, home):
    # A second visit, at which someone is far older, must not move the mean.
    visit = clinic.transcripts.head(1).assign(id="later", age=120.0)
    (table,) = participants_tables(replace(clinic, transcripts=pd.concat([clinic.transcripts, visit])))
    rows = {title: cells for title, *cells in table.texts}
    ad, hc = (home[home["label"] == label] for label in ("AD", "HC"))
    assert table.header == ["Characteristic", "AD", "HC", "Difference", "p", "p, corrected"]
    assert rows["Participants, n"][:2] == ["12", "36"]
    assert rows["Age, mean (SD)"][:4] == [
        *(f"{group['age'].mean():.1f} ({group['age'].std():.1f})" for group in (ad, hc)),
        f"{ad['age'].mean() - hc['age'].mean():+.1f}",
        f"{stats.mannwhitneyu(ad['age'], hc['age']).pvalue:.3f}",
    ]
    women = (ad["sex"] == "F").sum()
    assert rows["Sex: female, n (%)"][0] == f"{women} ({100 * women / 12:.0f})"
    assert r"\label{tab:participants_home}" in as_latex(table)


def test_the_people_needed_are_for_the_interval_that_is_shown(clinic):
    needed = re.search(r"about (\d+) participants [^<]* within 10 points, and (\d+) for 5", prose(clinic))
    rough, fine = map(int, needed.groups())
    row = clinic.metric(clinic.views[0], "mine", "balanced_accuracy")
    assert 0.1 < (row.ci_high - row.ci_low) / 2 < 0.15 and 48 < rough < 48 * 1.5**2 and 3 * rough < fine < 5 * rough
    assert "would need" not in prose(with_settings(clinic, comparisons=(("never", "mine"),)))  # which is at chance
    narrow = replace(clinic, metrics=clinic.metrics.assign(mean=0.9, ci_low=0.86, ci_high=0.93))
    assert "would need" not in prose(narrow)


@pytest.mark.parametrize("redraw_folds", [False, True])
def test_a_gain_in_every_seed_earns_a_dagger_unless_the_seeds_repeat_the_folds(clinic, redraw_folds):
    runs = pd.concat([clinic.runs.query("seed == 0").assign(seed=seed) for seed in range(10)])
    runs.loc[runs["method"] == "mine", ["accuracy", "f1"]] += np.linspace(0, 0.01, 20)[:, None]
    results = replace(with_settings(clinic, redraw_folds=redraw_folds), runs=runs)
    results.paper_rows = {"da4icl/dcr/dcr": "mine", "icl/random/4": "never"}
    results.run = results.run | {"models": [{"name": "org/model", "parameters": 8e9, "precision": "bfloat16"}]}
    results.paths = clinic.paths
    table, *_ = paper_tables(results)
    assert any("†" in text for row in table.texts for text in row) != redraw_folds
    assert any("not that it would hold for others" in note for note in table.notes) != redraw_folds
    assert "org/model (8.0B parameters, bfloat16)" in " ".join(table.notes)

    runs.loc[runs["method"] == "mine", ["accuracy", "f1"]] = 1.0  # the same gain in every seed
    results = replace(results, runs=runs)
    results.paper_rows, results.paths = {"da4icl/dcr/dcr": "mine", "icl/dcr/4": "never"}, clinic.paths
    table, *_ = paper_tables(results)
    assert [row[1] for row in table.texts] == ["–", "n/a"] and (
        "cannot be tested" in " ".join(table.notes)
    ) != redraw_folds


def test_the_note_on_model_written_data_stands_once_on_the_page(clinic):
    example = replace(clinic, transcripts=clinic.transcripts.assign(synthetic=True))
    assert text_of(written(example)).count(example.note) == 1
    assert all(example.note in Path("out", name).read_text() for name in ("methods.txt", "summary.txt"))


def test_each_corpus_is_judged_alone(home, tmp_path):
    away = people("away", {"AD": 10, "HC": 20}, 1)
    both = pd.concat([home, away], ignore_index=True)
    truth = np.where(both["label"] == "AD", 1, -1)
    is_away = both["id"].str.startswith("away")
    scores = {"mine": margins(both, truth + 5 * is_away), "deaf": margins(both, np.where(is_away, 1, truth))}
    results = results_of(tmp_path, {"home": home, "away": away}, scores, comparisons=[["mine", "deaf"]])
    at_home, _, elsewhere = re.search('<p class="abstract">(.*?)</p>', prose(results))[1].partition("On away,")
    assert "On home, the method “mine” tells AD from HC" in at_home
    assert "ranks the classes" in elsewhere and "with no threshold fitted" in elsewhere
    texts = limitations_of(results)
    assert texts[0] == "On away, all 30 transcripts got the same answer, AD, from mine and deaf."
    assert not any("deaf rank" in text or "On home, all" in text for text in texts)
    assert written(results).count('id="overview') == 1
    assert table_text("overview_away", "out")


def test_of_three_classes_each_is_counted(tmp_path):
    cohort = people("home", {"AD": 9, "MCI": 9, "HC": 9}, 2)
    said = cohort["label"].mask(cohort.index.isin(range(8, 16)), "HC")
    labels = [{"name": name} for name in ("AD", "MCI", "HC")]
    results = results_of(tmp_path, {"home": cohort}, {"mine": cohort[["id"]].assign(predicted=said)}, labels=labels)
    assert "right for 8 of 9 AD, 2 of 9 MCI and 9 of 9 HC" in text_of(prose(results))


def test_with_a_class_absent_from_the_test_set_the_table_still_has_figures(tmp_path):
    corpora = {"home": people("home", {"AD": 9, "MCI": 9, "HC": 9}, 2), "away": people("away", {"AD": 8, "HC": 8}, 3)}
    both = pd.concat(corpora.values(), ignore_index=True)
    said = both[["id"]].assign(predicted=both["label"].mask(both["id"].isin(["away00", "away01"]), "MCI"))
    results = results_of(tmp_path, corpora, {"mine": said}, labels=[{"name": name} for name in ("AD", "MCI", "HC")])
    written(results)
    assert "mine,87.5 (" in table_text("overview_away", "out") and "mine,AD,6,2,0" in table_text(
        "confusion_away", "out"
    )
