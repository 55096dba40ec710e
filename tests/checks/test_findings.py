"""Which warnings could change a conclusion, from the reader to the report."""

import json
import pickle
import shutil
from pathlib import Path

from studies import command, jobs_named, make_cohort, run_here

from da4icl.findings import Case, Findings, Severity


def test_warnings_keep_their_severity_and_their_forms_when_merged_prefixed_and_stored():
    template = "The examiner may speak in {cases}."
    findings, of_model = Findings(), Findings()
    findings.leave_out("3 by ignore_labels")
    findings.warn("A hidden row was read.")
    findings.warn("p07 is named twice.", severity=Severity.UNKNOWN)
    cases = Case(template, "a.wav", "secret"), Case(template, "b.wav")
    findings.warn(*cases, severity=Severity.BIASED, public="The examiner may speak.")
    of_model.warn("p07 did another task.", severity=Severity.INVALID, public="Another task.")
    findings.extend(of_model, prefix="With models/tiny: ")
    findings.merge()
    stored = json.loads(json.dumps(findings.to_json(with_quotes=True)))
    for copy in (findings, Findings.from_json(stored), pickle.loads(pickle.dumps(findings))):
        assert [(warning.text, warning.severity, warning.public) for warning in copy.ranked_warnings()] == [
            ("With models/tiny: p07 did another task.", Severity.INVALID, "Another task."),
            ("The examiner may speak in 2 places: a.wav (secret), b.wav.", Severity.BIASED, "The examiner may speak."),
            ("p07 is named twice.", Severity.UNKNOWN, ""),
            ("A hidden row was read.", Severity.SLIGHT, ""),
        ]
        assert "secret" not in str(copy.to_json(with_quotes=False))


def test_a_run_prints_each_warning_once_whether_or_not_it_validates():
    make_cohort("no model is needed", methods=["tfidf"], ignore_labels=["other"])
    with Path("train.csv").open("a") as table:
        table.write("x,other,the boy\n")
        table.write(Path("train.csv").read_text().splitlines()[1].replace("s00", "copy") + "\n")
    run_here()
    assert "near-copies" not in Path("results/summary.txt").read_text()
    assert command("da4icl", "run").stderr.count("are near-copies") == 1

    folder = jobs_named("validate")[0].artifact.folder
    shutil.rmtree(folder)
    printed = command("da4icl", "run", folder / "node.json").stderr
    assert printed.count("Warning:") == printed.count("are near-copies") == 1
    assert "Left out: train: 1 labelled 'other'" in printed
