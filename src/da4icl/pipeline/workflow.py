"""The plan as the rules ask for it: which of another rule's jobs a job reads, its params and its resources."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from da4icl.checks.sizes import Sizes
from da4icl.config.loading import load_settings
from da4icl.config.study import Settings
from da4icl.engine import USERS_THREADS
from da4icl.engine.lock import ModelLock
from da4icl.errors import StudyError
from da4icl.files import print_any_character, private_folder
from da4icl.hashing import package_checksum
from da4icl.own_code.loading import OwnFile, holding, record_reads
from da4icl.pipeline import run_state
from da4icl.pipeline.job import Planned
from da4icl.pipeline.job_settings import JobSettings
from da4icl.pipeline.plan import code_digests, costs
from da4icl.pipeline.plan.fingerprints import fetch, take_fingerprints
from da4icl.pipeline.plan.gpu_request import RESOURCES, gpu_request
from da4icl.pipeline.plan.jobs import Plan
from da4icl.pipeline.plan.node import Node
from da4icl.pipeline.rule_inputs import Input, ParentFiles, check_inputs_agree
from da4icl.pipeline.storage import results_folder
from da4icl.pipeline.storage.artifacts import ARTIFACTS, RECORD, Artifact, Damaged

GATE = ARTIFACTS / "gate"
MODEL_RULES = ("transcribe", "embed", "train", "extract_vectors", "noise", "tune", "score", "doctor")
PUBLISHED = Artifact("publish", "")  # stands for results/ among the things to do


def damaged(plan: Plan) -> Iterator[Artifact]:
    """The plan's finished artifacts whose files are not those that their jobs wrote."""
    for artifact in plan.nodes:
        if artifact.is_done:
            try:
                artifact.verify(quick=True)
            except Damaged:
                yield artifact


class Study:
    """What the Snakefile asks. It plans when Snakemake first wants a job's input: only then is the executor known."""

    def __init__(self, overrides: Mapping[str, Any], workflow: Any) -> None:
        self._overrides = overrides
        self._workflow = workflow
        self._to_do: set[Artifact] = set()

    # The plan

    @property
    def cluster(self) -> bool:
        """Whether the model jobs are submitted to a cluster."""
        workflow = self._workflow
        if workflow.dryrun:  # which replaces the executor, and keeps these two settings of a remote one
            return bool(workflow.execution_settings.use_threads and workflow.resource_settings.nodes)
        return bool(workflow.non_local_exec)

    @cached_property
    def plan(self) -> Plan:
        """The study's jobs. A cluster job plans again from the files as they are then, and must find its own key."""
        try:
            plan = self._make_plan()
        except (StudyError, OSError) as error:
            print(f"Error: {run_state.message_of(error)}", file=sys.stderr, flush=True)
            os._exit(1)  # Snakemake would bury the message under a traceback
        for node in plan.nodes.values():
            self.check_rule(node)
        return plan

    def check_rule(self, node: Node) -> None:
        """Raises if a job's rule and the plan disagree on its inputs."""
        check_inputs_agree(node, self._workflow.get_rule(node.stage).input)

    @cached_property
    def _package(self) -> str:
        return package_checksum()

    @cached_property
    def _lock(self) -> ModelLock:
        return ModelLock()

    def _make_plan(self) -> Plan:
        workflow = self._workflow
        own_files: dict[str, OwnFile] = {}
        with holding(own_files):  # so that a user's class is of the version whose checksum goes into the keys
            settings = load_settings(self._overrides)
            results_folder.check_inputs(settings)
            code_digests.recall(self._package)
            plan = Plan(settings, take_fingerprints(settings, self._lock, self.cluster))
        if workflow.is_main_process:
            private_folder(Path(".snakemake"))  # which a dry run makes too
            results_folder.check_replaceable()
            self._find_work(plan)
            # A dry run is often on a login node, whose precision must not stick.
            if workflow.executor_plugin and not workflow.dryrun:
                self._lock.save()
                record_reads(own_files)
                code_digests.keep(self._package)
                if PUBLISHED not in self._to_do:  # with nothing to do, Snakemake does not call `on_success`
                    run_state.hand_over_summary(results_folder.summary())
        return plan

    def _find_work(self, plan: Plan) -> None:
        """Notes what is to do. What exists and must be made again is forced, so that planning deletes nothing."""
        broken = list(damaged(plan))
        self._to_do = {*broken, *(artifact for artifact in plan.nodes if not artifact.is_done)}
        if not results_folder.is_current(plan.report):
            self._to_do.add(PUBLISHED)
        if self._to_do:
            self._workflow.dag.forcefiles.update([str(GATE), *(str(artifact.folder / RECORD) for artifact in broken)])

    @cached_property
    def _by_key(self) -> dict[str, Node]:
        return {node.key: node for node in self.plan.nodes.values()}

    def _node(self, wildcards: Any) -> Node:
        node = self._by_key.get(wildcards.key)
        if node is None or node.wildcards != dict(wildcards):
            raise StudyError(
                f"The job {' '.join(wildcards)} is not in the plan: the config, an input or the code changed after it "
                "was submitted. Nothing was written. Run the study again."
            )
        return node

    # Inputs

    def _as_inputs(self, files: Iterable[object], wildcards: Any) -> list[str]:
        """The files as a job's inputs. Keys say what is stale, so a finished job ignores their dates and remaking.

        Any other job must not: Snakemake reaches one that lies behind a running job only along inputs that count.
        """
        # A job without a key stands for the whole study.
        artifacts = [self._node(wildcards).artifact] if wildcards.get("key") else [*self.plan.nodes, PUBLISHED]
        is_finished = self._to_do.isdisjoint(artifacts)
        return [ancient(str(file)) if is_finished else str(file) for file in files]

    def _outputs_of(self, artifacts: Iterable[Artifact], output: str) -> list[str]:
        return [str(output).format(**self.plan.nodes[artifact].wildcards) for artifact in artifacts]

    def reads(self, output: str, role: str = "") -> ParentFiles:
        """This output of another rule, from those of its jobs that the plan gives a job; in this role, if named."""
        stage = Artifact.holding(output).stage

        def files(wildcards: Any) -> list[str]:
            parents = self._node(wildcards).parents[role or stage]
            return self._as_inputs(self._outputs_of(parents, output), wildcards)

        return ParentFiles(files, role or stage, stage)

    def reads_all(self, outputs: Iterable[str]) -> ParentFiles:
        """All outputs of another rule but its record."""
        inputs = [self.reads(output) for output in outputs if not output.endswith(RECORD)]

        def files(wildcards: Any) -> list[str]:
            return [file for of_output in inputs for file in of_output(wildcards)]

        return ParentFiles(files, inputs[0].role, inputs[0].stage)

    def every(self, output: str) -> Input:
        """This output of another rule, from all of its jobs."""
        stage = Artifact.holding(output).stage

        def files(wildcards: Any) -> list[str]:
            artifacts = [artifact for artifact in self.plan.nodes if artifact.stage == stage]
            return self._as_inputs(self._outputs_of(artifacts, output), wildcards)

        return files

    def follows(self, outputs: Iterable[str]) -> Input:
        """The outputs of a rule that has one job."""
        return lambda wildcards: self._as_inputs(outputs, wildcards)

    @property
    def records(self) -> ParentFiles:
        """The records of all of a job's parents; or for a job without a key, of every job."""

        def files(wildcards: Any) -> list[str]:
            groups = self._node(wildcards).parents.values() if wildcards else [self.plan.nodes]
            return self._as_inputs([artifact.folder / RECORD for group in groups for artifact in group], wildcards)

        return ParentFiles(files)

    # Params

    def param(self, name: str) -> Callable[[Any], Any]:
        """One of the params that the plan gives a job."""
        return lambda wildcards: self._node(wildcards).params[name]

    def node(self, wildcards: Any) -> Planned:
        """The job itself, for its record."""
        return Planned(self._node(wildcards).for_script(), self._package)

    def settings(self, wildcards: Any) -> Settings:
        return self.plan.settings

    # Resources. Snakemake asks again before it starts a job if the function takes `input`.

    def _sizes(self) -> Sizes:
        sizes = Sizes(corpora={}, support=0, queries=0)
        for artifact in (*self.plan.listen, self.plan.validate):
            with suppress(Damaged):  # the study has not been measured yet
                sizes |= artifact.facts["sizes"]
        return sizes

    def _setups(self, wildcards: Any) -> list[JobSettings]:
        """The settings of the models that a job loads; for a job without a key, of all language models."""
        if not wildcards.get("key"):
            return [setup for setup in self.plan.setups.values() if setup.prompt]
        node = self._node(wildcards)
        return [node.params["setup"]] if node.loads_model else []

    def gpu(self, wildcards: Any) -> int:
        """1 for a job that needs a card. Off a cluster every model job has it, so that they run one at a time."""
        setups = self._setups(wildcards)
        if self.cluster:
            setups = [setup for setup in setups if setup.device != "cpu"]
        return 1 if setups else 0

    def spare_gpus(self) -> None:
        """Lets the cards and the GPU partition that the user names go only to the jobs that need a card."""
        for rule in self._workflow.rules:
            if rule.name in MODEL_RULES:
                of_rule = {name: rule.resources.get(name) for name in RESOURCES}
                for name in RESOURCES:
                    rule.resources[name] = self._gpu_resource(name, rule.name, of_rule)

    def _gpu_resource(self, name: str, rule: str, of_rule: Mapping[str, Any]) -> Callable[..., str | int | None]:
        """The function that gives one resource of a rule's jobs. `of_rule` has Snakemake's unevaluated resources."""
        set_for_rule = self._workflow.resource_settings.overwrite_resources.get(rule, {})

        def value(wildcards: Any, **job: Any) -> str | int | None:
            values = {key: resource.evaluate(wildcards, **job).value for key, resource in of_rule.items()}
            return gpu_request(values, set_for_rule, bool(self.gpu(wildcards)), self.cluster)[name]

        return value

    def loading_mb(self, wildcards: Any, input: Any) -> int:
        """The memory that it takes to load the largest of a job's models."""
        needs = [costs.loading_mb(setup, self._sizes()) for setup in self._setups(wildcards)]
        return round(max(needs, default=costs.LIBRARIES_MB))

    def mem_mb(self, wildcards: Any, input: Any, attempt: int) -> int:
        node = self._node(wildcards)
        extractions = [self.plan.nodes[parent] for parent in node.parents.get("extract_vectors", ())]
        return costs.memory_mb(node, self._sizes(), extractions, attempt)

    def runtime(self, wildcards: Any, input: Any, attempt: int) -> int:
        return costs.minutes(self._node(wildcards), self._sizes(), attempt)

    # Before and after a run

    def on_start(self) -> None:
        run_state.record_run(self.cluster)
        run_state.forget_errors()
        run_state.close_study()
        os.environ[USERS_THREADS] = os.environ.get("OMP_NUM_THREADS", "")
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # for any model that a user's own code downloads
        if self.cluster:
            os.environ["PYTHONSAFEPATH"] = "1"  # a job starts as `python -m snakemake`, in the study's folder
            fetch(self.plan.settings)

    def on_success(self) -> None:
        self._lock.save()  # in which the precisions that were used are now final
        run_state.close_study()
        if not results_folder.is_current(self.plan.report):
            return
        if os.environ.get(run_state.CALLER_PRINTS):
            run_state.hand_over_summary(results_folder.summary())
        else:
            print_any_character()
            print(results_folder.summary(), end="", flush=True)

    def on_error(self) -> None:
        run_state.close_study()
        if not os.environ.get(run_state.CALLER_PRINTS):
            print(*run_state.errors(), results_folder.earlier_results(), sep="\n", file=sys.stderr)
