"""A column has one notation for its numbers, and one identity however it is spelled."""

import openpyxl
import pytest
from clinic import make_clinic
from studies import read_results, run_here, write_table
from test_tools import corpus

from da4icl import StudyError
from da4icl.config.loading import parse_settings
from da4icl.findings import Findings
from da4icl.methods.imported import Imported, read_predictions
from da4icl.methods.task import Task
from da4icl.retrieval import Transcript


def read(cells, column="rt"):
    write_table("t.csv", [("id", "text", column), *((f"p{n:02}", "the boy", cell) for n, cell in enumerate(cells))])
    records, findings = corpus("t.csv", columns={column: None})
    return [record.further.get(column, getattr(record, column, None)) for record in records.values()], findings


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,765", "875.5"], [1765, 875.5]),
        (["1,765", "875,5"], [1.765, 875.5]),
        (["1.765", "875,5"], [1765, 875.5]),
        (["1,765", "1,200,000", "875"], [1765, 1200000, 875]),
        (["1.765,25", "2.000", "−3"], [1765.25, 2000, -3]),
        (["1 765", "1'765", "1\u202f765,5"], [1765, 1765, 1765.5]),
        (["0,765", "1,765", "875"], [0.765, 1.765, 875]),
        (["1.765", "2.340"], [1.765, 2.34]),
        (["1.5", "2,5", "1e3"], [1.5, 2.5, 1000]),
    ],
)
def test_the_whole_column_settles_what_a_mark_means(cells, numbers):
    found, findings = read(cells)
    assert (found, findings.errors, findings.warnings) == (numbers, (), ())


@pytest.mark.parametrize("cell", ["1,765", "1.765"])
def test_a_column_that_nothing_settles_is_refused(cell):
    (error,) = read(["875", cell])[1].errors
    assert error.startswith(f"t.csv:3: in the column rt, '{cell}' could be 1765 or 1.765.")
    numbers, findings = read(["2", cell])
    assert numbers == [2, 1.765] and bool(findings.errors) == ("," in cell)
    numbers, findings = read(["12", cell], "education")
    assert (numbers, findings.warnings) == ([12, 1.765], ())


@pytest.mark.parametrize(
    ("column", "real", "codes"),
    [
        ("moca", [15, 18, 22, 26, 28], [88, -4, -1, 97]),
        ("moca", [5, *range(14, 31)], [-4, 999]),
        ("naming", [35, 41, 52, 58, 60], [99, 888.8]),
        ("cdr", [0, 0, 0.5, 1, 2], [9, -9]),
        ("smokes", [0, 1, 0, 1], [99]),
        ("trails", [45, 88, 99, 130, 300], [996, 997, 9999]),
        ("z", [-2.4, -4, -1, 0.3, 1.2, 0.8], [-99, -999, 99]),
        ("change", [-4, -2, -1, 0, 1, 3, 9], []),
        ("ace", [52, 61, 74, 77, 88, 99], []),
        ("errors", [0, 1, 2, 4, 9], []),
        ("age_at_onset", [55, 58, 60, 88, 99], [999]),
        ("age", [60, 62, 63, 88, 99], [-9]),
        ("age", [19, 22, 25, 31], [99]),
    ],
)
def test_a_code_is_missing_only_far_outside_the_rest_of_its_column(column, real, codes):
    found, findings = read([*real, *codes], column)
    assert found == [*real, *[None] * len(codes)]
    assert all(f"'{code}'" in " ".join(findings.warnings) for code in codes) and not findings.errors


@pytest.mark.parametrize(
    ("column", "numbers"),
    [
        ("age", {"90+": 90, ">89": 90, "≥ 90": 90, "90 or older": 90, "70-74": 72, "71,5": 71.5, "68 years": 68}),
        ("age", {"72;06": 72.5, "72;06.15": 72.5, "72;": 72, "72y6m": 72.5, "72 years 3 months": 72.25}),
        ("education", {"16+": 16, "12 yrs": 12}),
        ("mmse", {"28/30": 28, "19": 19}),
    ],
)
def test_numbers_as_clinics_write_them(column, numbers):
    found, findings = read(numbers, column)
    assert (found, findings.warnings) == (list(numbers.values()), ())


def test_an_age_that_is_not_one_number_is_refused_and_a_word_is_missing():
    found, findings = read(["７１．５", "about 80", "refused"], "age")
    (error,) = findings.errors
    assert found == [71.5, None, None] and "t.csv:3 ('about 80')" in error


def test_a_workbooks_numbers_have_no_notation():
    book = openpyxl.Workbook()
    for row in [("id", "text", "rt"), ("a", "the boy", 1.765), ("b", "a jar", 875)]:
        book.active.append(row)
    book.save("t.xlsx")
    records, findings = corpus("t.xlsx", columns={"rt": None})
    assert ([record.further["rt"] for record in records.values()], findings.errors) == ([1.765, 875], ())


def test_imported_estimates_are_a_column_too():
    write_table("p.csv", [("id", "predicted"), ("a", "1,765"), ("b", "875.5")])
    task = Task((), [], [Transcript("c", id_, "") for id_ in "ab"], quantity="rt")
    scores = read_predictions(Imported(name="i", use="imported", path="p.csv"), task, Findings())
    assert [score.margin for score in scores] == [1765, 875.5]


@pytest.mark.parametrize(
    "config",
    [
        {"target": "MoCA", "covariates": ["moca", "age"]},
        {"target": "MoCA", "covariates": ["Mo CA", "Age"], "columns": {"moca": "Total"}},
        {"target": "a", "covariates": ["b", "age"], "columns": {"a": "MoCA", "b": "moca"}},
    ],
)
def test_a_column_is_one_however_it_is_spelled(config):
    entry = {"use": "covariates", "covariates": [name.upper() for name in config["covariates"]]}
    settings = parse_settings(config | {"methods": [entry]})
    assert settings.covariate_names == settings.methods[0].covariates == (settings.quantity, "age")
    again = parse_settings(settings.model_dump(mode="json"))
    assert (again.quantity, again.covariate_names) == (settings.quantity, settings.covariate_names)


def test_the_labels_column_is_no_covariate():
    with pytest.raises(StudyError, match="'label' is not a measurement"):
        parse_settings({"columns": {"label": "Status", "state": "status"}, "covariates": ["state"]})


def test_a_target_does_not_predict_itself(llama):
    support, _ = make_clinic(llama, n_queries=0, methods=["tfidf"], target="MoCA", covariates=["moca", "age"])
    support.rename(columns={"mmse": "MoCA"}).to_csv("train.csv", index=False)
    run_here()
    rmse = read_results("metrics").query("metric == 'rmse' and subset == 'all'").set_index("method")["mean"]
    assert rmse["covariates"] > 0.8 * rmse["mean"]
