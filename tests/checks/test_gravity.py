"""Which warnings could change a conclusion, from the reader to the report."""

import json
import pickle
import shutil
from pathlib import Path

from studies import command, make_cohort, plan_of, run_here

from da4icl.corpus.problems import Doubt, Findings, Gravity, OneOf, gravity_of, public_form, with_prefix


def test_warnings_keep_their_gravity_and_their_forms_when_merged_prefixed_and_stored():
    kind = "The examiner may speak in {cases}."
    findings = Findings(left_out=["3 by ignore_labels"])
    findings.warnings += [
        "A hidden row was read.",
        Doubt("p07 is named twice.", Gravity.UNKNOWN),
        OneOf(kind, "a.wav", "secret", Gravity.BIASED, public="The examiner may speak."),
        OneOf(kind, "b.wav", gravity=Gravity.BIASED, public="The examiner may speak."),
        with_prefix("With models/tiny: ", Doubt("p07 did another task.", Gravity.INVALID, "Another task.")),
    ]
    findings.gather()
    stored = json.loads(json.dumps(findings.stored(with_quotes=True)))
    for copy in (findings, Findings.restored(stored), pickle.loads(pickle.dumps(findings))):
        assert [(warning, gravity_of(warning), public_form(warning)) for warning in copy.warnings] == [
            ("A hidden row was read.", Gravity.SLIGHT, ""),
            ("p07 is named twice.", Gravity.UNKNOWN, ""),
            ("The examiner may speak in 2 places: a.wav (secret), b.wav.", Gravity.BIASED, "The examiner may speak."),
            ("With models/tiny: p07 did another task.", Gravity.INVALID, "Another task."),
        ]
        assert "secret" not in str(copy.stored(with_quotes=False))


def test_a_run_prints_each_warning_once_whether_or_not_it_validates():
    make_cohort("no model is needed", methods=["tfidf"], ignore_labels=["other"])
    with Path("train.csv").open("a") as table:
        table.write("x,other,the boy\n")
        table.write(Path("train.csv").read_text().splitlines()[1].replace("s00", "copy") + "\n")
    run_here()
    assert "near-copies" not in Path("results/summary.txt").read_text()
    assert command("da4icl", "run").stderr.count("are near-copies") == 1

    shutil.rmtree(plan_of().validate.folder)
    printed = command("da4icl", "run", plan_of().validate.folder / "node.json").stderr
    assert printed.count("Warning:") == printed.count("are near-copies") == 1
    assert "Left out: train: 1 labelled 'other'" in printed
