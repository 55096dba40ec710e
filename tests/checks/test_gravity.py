"""Which warnings could change a conclusion, from the reader to the report."""

import json
import pickle
import shutil
from pathlib import Path

from helpers import transcripts
from studies import command, configure, make_cohort, make_study, plan_of, run_here, write_corpus

from da4icl.corpus.problems import Doubt, Findings, Gravity, OneOf, with_prefix


def test_doubts_come_gravest_first_and_keep_their_gravity_when_merged_prefixed_and_stored():
    kind = "The examiner may speak in {cases}."
    findings = Findings(left_out=["3 by ignore_labels"])
    findings.warnings += [
        "A hidden row was read.",
        Doubt("No one is named.", Gravity.UNKNOWN),
        OneOf(kind, "a.wav", "secret", Gravity.BIASED),
        OneOf(kind, "b.wav", gravity=Gravity.BIASED),
        with_prefix("With tiny: ", Doubt("Another task.", Gravity.INVALID)),
    ]
    findings.gather()
    stored = json.loads(json.dumps([vars(findings), findings.public(), findings.gravities()]))
    for copy in (findings, Findings.restored(*stored), pickle.loads(pickle.dumps(findings))):
        assert copy.doubts() == [
            "With tiny: Another task.",
            "The examiner may speak in 2 places: a.wav (secret), b.wav.",
            "No one is named.",
        ]
        assert "secret" not in str(copy.public())


def test_the_validation_of_a_run_tells_doubts_from_housekeeping():
    make_study("no model is needed", methods=["tfidf"])
    write_corpus("test.csv", [*transcripts("support", 2), *transcripts("q", 4)])
    configure(covariates=["income"])
    run_here("validate")
    facts = json.loads(Path(plan_of().validate.folder, "node.json").read_bytes())["facts"]
    assert list(facts["findings"]) == ["errors", "warnings", "left_out", "notes"]
    findings = Findings.restored(facts["findings"], facts["findings"], facts["gravities"])
    assert any("income" in warning for warning in findings.warnings)
    (doubt,) = findings.doubts()
    assert "2 of 6 queries overlap" in doubt


def test_a_run_prints_each_warning_once_whether_or_not_it_validates():
    make_cohort("no model is needed", methods=["tfidf"], ignore_labels=["other"])
    with Path("train.csv").open("a") as table:
        table.write("x,other,the boy\n")
    run_here()
    assert "name no participant" not in " ".join(Path("results/summary.txt").read_text().split())
    assert command("da4icl", "run").stderr.count("name no participant") == 1

    shutil.rmtree(plan_of().validate.folder)
    printed = command("da4icl", "run", plan_of().validate.folder / "node.json").stderr
    assert printed.count("Warning:") == printed.count("name no participant") == 1
    assert "Left out: train: 1 labelled 'other'" in printed
