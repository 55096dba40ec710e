"""The plan as the rules ask for it: which of another rule's jobs a job reads, its params and its resources."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from snakemake.io import ancient

from da4icl.config.loading import load_settings
from da4icl.config.study import Settings
from da4icl.engine.lock import ModelLock
from da4icl.errors import StudyError
from da4icl.files import print_any_character
from da4icl.hashing import package_checksum
from da4icl.pipeline import run_state
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.plan import costs
from da4icl.pipeline.plan.fingerprints import fetch, take_fingerprints
from da4icl.pipeline.plan.gpu_request import RESOURCES, gpu_request
from da4icl.pipeline.plan.jobs import Plan
from da4icl.pipeline.plan.node import Node
from da4icl.pipeline.storage import results_folder
from da4icl.pipeline.storage.artifacts import ARTIFACTS, RECORD, Artifact, Damaged

GATE = ARTIFACTS / "gate"
MODEL_RULES = ("transcribe", "embed", "train", "extract_vectors", "noise", "tune", "score", "doctor")
PUBLISHED = Artifact("publish", "")  # stands for results/ among the things to do

Input = Callable[[Any], list[str]]  # from a job's wildcards to its files


class Planned(NamedTuple):
    node: Node
    package: str

    def __repr__(self) -> str:
        """Snakemake compares params by this."""
        return self.node.artifact.name


def damaged(plan: Plan) -> Iterator[Artifact]:
    for artifact in filter(lambda artifact: artifact.is_done, plan.nodes):
        try:
            artifact.verify(quick=True)
        except Damaged:
            yield artifact


class Study:
    """It plans when Snakemake first asks for a job's input, since only then is the executor known."""

    def __init__(self, overrides: Mapping[str, Any], workflow: Any) -> None:
        self._overrides, self._workflow = overrides, workflow
        self._to_do: set[Artifact] = set()

    @property
    def cluster(self) -> bool:
        workflow = self._workflow
        if workflow.dryrun:  # which replaces the executor, and keeps these two settings of a remote one
            return bool(workflow.execution_settings.use_threads and workflow.resource_settings.nodes)
        return bool(workflow.non_local_exec)

    @cached_property
    def plan(self) -> Plan:
        """A cluster job plans again from the files as they are then, and must find its own key in that plan."""
        workflow = self._workflow
        try:
            settings, lock = load_settings(self._overrides), ModelLock()
            results_folder.check_inputs(settings)
            plan = Plan(settings, take_fingerprints(settings, lock, self.cluster))
            if workflow.is_main_process:
                results_folder.check_replaceable()
                self._find_work(plan)
                # A dry run is often on a login node, whose precision must not stick.
                if workflow.executor_plugin and not workflow.dryrun:
                    lock.save()
                    run_state.note_plan(plan.report.name)
        except StudyError as error:
            print(f"Error: {error}", file=sys.stderr, flush=True)
            os._exit(1)  # Snakemake would bury the message under a traceback
        return plan

    def _find_work(self, plan: Plan) -> None:
        """What exists and must be made again all the same is forced, so that planning deletes nothing."""
        broken = list(damaged(plan))
        self._to_do = {*broken, *(artifact for artifact in plan.nodes if not artifact.is_done)}
        self._to_do |= set() if results_folder.is_current(plan.report) else {PUBLISHED}
        if self._to_do:
            self._workflow.dag.forcefiles.update([str(GATE), *(str(artifact.folder / RECORD) for artifact in broken)])

    @cached_property
    def _by_key(self) -> dict[str, Node]:
        return {node.wildcards["key"]: node for node in self.plan.nodes.values()}

    def _node(self, wildcards: Any) -> Node:
        node = self._by_key.get(wildcards.key)
        if node is None or node.wildcards != dict(wildcards):
            raise StudyError(
                f"The job {' '.join(wildcards)} is not in the plan: the config, an input or the code changed after it "
                "was submitted. Nothing was written. Run the study again."
            )
        return node

    def _dated(self, files: Iterable[object], wildcards: Any) -> list[str]:
        """Keys say what is stale, so a finished job ignores its inputs' dates, and their being made again.

        Any other job must not: Snakemake reaches one that lies behind a running job only along inputs that count.
        """
        # A job without a key stands for the whole study.
        own = [self._node(wildcards).artifact] if wildcards.get("key") else [*self.plan.nodes, PUBLISHED]
        return [ancient(str(file)) if self._to_do.isdisjoint(own) else str(file) for file in files]

    def _of(self, output: str, artifacts: Iterable[Artifact], wildcards: Any) -> list[str]:
        return self._dated((str(output).format(**self.plan.nodes[each].wildcards) for each in artifacts), wildcards)

    def reads(self, output: str, role: str = "") -> Input:
        """This output of another rule, from those of its jobs that the plan gives a job; in this role, if named."""
        role = role or Artifact.holding(output).stage
        return lambda wildcards: self._of(output, self._node(wildcards).parents.get(role, ()), wildcards)

    def reads_all(self, outputs: Iterable[str]) -> Input:
        """All outputs of another rule but its record."""
        each = [self.reads(output) for output in outputs if not output.endswith(RECORD)]
        return lambda wildcards: [file for files in each for file in files(wildcards)]

    def every(self, output: str) -> Input:
        """This output of another rule, from all of its jobs."""
        stage = Artifact.holding(output).stage
        return lambda wildcards: self._of(output, (each for each in self.plan.nodes if each.stage == stage), wildcards)

    def follows(self, outputs: Iterable[str]) -> Input:
        """The outputs of a rule that has one job."""
        return lambda wildcards: self._dated(outputs, wildcards)

    def records(self, wildcards: Any) -> list[str]:
        """Of every job; or with a key, of those that its job follows."""
        parents = self._node(wildcards).parents.values() if wildcards else [self.plan.nodes]
        return self._dated((artifact.folder / RECORD for group in parents for artifact in group), wildcards)

    def param(self, name: str) -> Callable[[Any], Any]:
        return lambda wildcards: self._node(wildcards).params[name]

    def node(self, wildcards: Any) -> Planned:
        return Planned(self._node(wildcards), self._package)

    @cached_property
    def _package(self) -> str:
        return package_checksum()

    def _sizes(self) -> dict[str, Any]:
        sizes = {"corpora": {}, "support": 0, "queries": 0}
        for artifact in (*self.plan.listen, self.plan.validate):
            with suppress(Damaged):  # Snakemake asks again before it starts the job, when the study has been measured
                sizes |= artifact.facts["sizes"]
        return sizes

    def settings(self, wildcards: Any) -> Settings:
        return self.plan.settings

    def _setups(self, wildcards: Any) -> list[JobSettings]:
        """Of the models that a job loads; without a key, of all language models."""
        if not wildcards.get("key"):
            return [setup for setup in self.plan.setups.values() if setup.prompt]
        node = self._node(wildcards)
        return [node.params["setup"]] * node.loads_model

    def gpu(self, wildcards: Any) -> int:
        return int(any(not (self.cluster and setup.device == "cpu") for setup in self._setups(wildcards)))

    def spare_gpus(self) -> None:
        """The cards and the GPU partition that the user names go only to the jobs that need a card."""
        for rule in self._workflow.rules:
            if rule.name in MODEL_RULES:
                of_rule = {name: rule.resources.get(name) for name in RESOURCES}
                for name in RESOURCES:
                    rule.resources[name] = self._gpu_resource(name, rule.name, of_rule)

    def _gpu_resource(self, name: str, rule: str, of_rule: Mapping[str, Any]) -> Callable[..., str | int | None]:
        """The function that gives one resource of a rule's jobs. `of_rule` has Snakemake's unevaluated resources."""
        set_for_rule = self._workflow.resource_settings.overwrite_resources.get(rule, {})

        def value(wildcards: Any, **job: Any) -> str | int | None:
            asked = {key: resource.evaluate(wildcards, **job).value for key, resource in of_rule.items()}
            return gpu_request(asked, set_for_rule, bool(self.gpu(wildcards)), self.cluster)[name]

        return value

    def loading_mb(self, wildcards: Any, input: Any) -> int:
        needs = (costs.loading_mb(setup, self._sizes()) for setup in self._setups(wildcards))
        return round(max(needs, default=costs.LIBRARIES_MB))

    def mem_mb(self, wildcards: Any, input: Any, attempt: int) -> int:
        node = self._node(wildcards)
        held = [self.plan.nodes[parent] for parent in node.parents.get("extract_vectors", ())]
        return costs.memory_mb(node, self._sizes(), held, attempt)

    def runtime(self, wildcards: Any, input: Any, attempt: int) -> int:
        return costs.minutes(self._node(wildcards), self._sizes(), attempt)

    def on_start(self) -> None:
        run_state.record_run(self.cluster)
        run_state.forget_errors()
        run_state.close_study()
        if self.cluster:
            fetch(self.plan.settings)

    def on_success(self) -> None:
        run_state.close_study()
        if not os.environ.get(run_state.CALLER_PRINTS) and results_folder.is_current(self.plan.report):
            print_any_character()
            print(results_folder.SUMMARY.read_text(encoding="utf-8"), end="", flush=True)

    def on_error(self) -> None:
        run_state.close_study()
        if not os.environ.get(run_state.CALLER_PRINTS):
            print(*run_state.errors(), results_folder.earlier_results(), sep="\n", file=sys.stderr)
