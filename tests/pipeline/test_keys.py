"""What a job's key covers: all the code that decides its result, and little else."""

import json
from dataclasses import replace
from unittest.mock import Mock

import pytest
from inline import execute
from studies import make_cohort, make_study, plan_of, predictions_of, run_here

from da4icl import hashing
from da4icl.pipeline.plan import code_digests
from da4icl.pipeline.rule_inputs import Mismatch
from da4icl.pipeline.stages import STAGES, module_of
from da4icl.pipeline.storage import job_inputs


@pytest.fixture
def edit(monkeypatch):
    """Makes the digests see an edit to each file of the package whose path starts so."""
    parse = hashing._parse_file

    def edit_files(*starts):
        def parse_edited(file):
            code = parse(file)
            is_edited = file.relative_to(hashing.PACKAGE).as_posix().startswith(starts)
            return code._replace(digest="edited") if is_edited else code

        monkeypatch.setattr(hashing, "_parse_file", parse_edited)
        monkeypatch.setattr(hashing, "known_source_digests", {})

    return edit_files


def stages_with_new_keys(before):
    return {artifact.stage for artifact in plan_of().nodes if artifact not in before.nodes}


def test_an_edit_to_the_engine_leaves_the_readers_and_the_folds_alone(llama, edit):
    make_cohort(llama)
    before = plan_of()
    edit("engine/")
    assert stages_with_new_keys(before) == {artifact.stage for artifact in before.nodes} - {"preprocess", "split"}


def test_an_edit_to_a_reader_that_leaves_the_text_the_same_costs_no_model_work(llama, encoder, edit, monkeypatch):
    bert = {"use": "bert-cls", "encoder": str(encoder), "epochs": 1}
    make_study(llama, methods=["da4icl", {"use": "lora-cls", "epochs": 1}, bert], seeds=1)
    before = predictions_of()
    edit("corpus/reader.py")
    loading = Mock(side_effect=AssertionError("a model was loaded"))
    monkeypatch.setattr("transformers.PreTrainedModel.from_pretrained", loading)
    monkeypatch.setattr(job_inputs, "load_model", loading)
    ran, tokens = run_here("statistics")
    assert {"preprocess", "embed", "train", "score"} <= {node.stage for node in ran}
    assert tokens == 0 and predictions_of().equals(before)


@pytest.mark.parametrize(
    ("file", "stage", "untouched"),
    [
        ("methods/tfidf.py", "score", "split"),
        ("methods/fitting/linear.py", "score", "split"),
        ("methods/fitting/folds.py", "split", "preprocess"),
        ("target.py", "infer", "preprocess"),
        ("evaluation/metrics.py", "statistics", "infer"),
        ("report/writing.py", "report", "statistics"),
    ],
)
def test_a_key_covers_the_code_that_its_job_runs(edit, file, stage, untouched):
    make_cohort("no model is needed", methods=["tfidf"])
    before = {node.stage: node.described["code"] for node in plan_of().nodes.values()}
    edit(file)
    after = {node.stage: node.described["code"] for node in plan_of().nodes.values()}
    assert after[stage] != before[stage] and after[untouched] == before[untouched]


def test_templates_and_reference_data_are_in_the_reports_key():
    folders = {file.parent for file in hashing.source_files([module_of("report")])}
    assert {file.parent for kind in ("*.j2", "*.csv") for file in hashing.PACKAGE.rglob(kind)} <= folders


def test_every_stage_is_listed():
    modules = {file.stem for file in (hashing.PACKAGE / "pipeline/stages").glob("*/*.py")}
    assert modules == {*STAGES, "publish", "__init__"}


def test_kept_digests_serve_only_the_same_package_and_only_whole(monkeypatch):
    def recalled(package):
        monkeypatch.setattr(code_digests, "known_source_digests", {})
        code_digests.recall(package)
        return code_digests.known_source_digests

    package = hashing.package_checksum()
    monkeypatch.setattr(code_digests, "known_source_digests", {"a module": "its digest"})
    code_digests.keep(package)
    assert recalled(package) == {"a module": "its digest"} and recalled("an edited package") == {}
    whole = code_digests.FILE.read_text()
    for damaged in (whole.replace("its digest", "another"), whole[:50], json.dumps([])):
        code_digests.FILE.write_text(damaged)
        assert recalled(package) == {}


def test_a_rule_and_the_plan_cannot_disagree_on_a_jobs_inputs():
    make_cohort("no model is needed", methods=["tfidf"])
    plan = plan_of()
    node = plan.nodes[plan.split[0]]
    for parents, complaint in [
        ({}, "split reads 'support', and the plan gives its jobs no such parents"),
        ({"support": plan.support, "queries": []}, "the parents 'queries', and its rule does not read them"),
        ({"support": [plan.validate]}, "reads 'support' from preprocess, and the plan from validate"),
    ]:
        with pytest.raises(Mismatch, match=complaint):
            execute(plan, replace(node, parents=parents))
