"""The plan as Snakemake's rules need it: paths, inputs and resources, looked up by a job's digest."""

import logging
import os
import shutil
import sys
import traceback
from argparse import Namespace
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from da4icl.engine.lock import ModelLock
from da4icl.errors import StudyError
from da4icl.files import print_any_character
from da4icl.settings import Settings, load_settings
from da4icl.study import costs
from da4icl.study.node import ERRORS, MANIFEST, Artifact, Node
from da4icl.study.plan import Plan, needed_models, survey
from da4icl.study.publish import SUMMARY, check_replaceable, stamp
from da4icl.study.running import record_run

UNGATED = ("describe", "preprocess", "validate")
CALLER_PRINTS = "DA4ICL_CALLER_PRINTS_RESULTS"


def fetch(settings: Settings, update: bool = False) -> None:
    from da4icl.engine.loading import model_folder

    lock = ModelLock()
    for wanted in needed_models(settings):
        model = lock.pin_revision(wanted, update)
        print(f"{model.name} at {model.revision}: {model_folder(model, weights=True)}", file=sys.stderr)
    lock.save()


def _command_line() -> dict[str, Any]:
    """Snakemake picks its executor only after it has read the Snakefile, so this looks at what its command parsed."""
    frames = (frame for frame, _ in traceback.walk_stack(None) if frame.f_globals.get("__name__") == "snakemake.cli")
    return next((vars(args) for frame in frames if isinstance(args := frame.f_locals.get("args"), Namespace)), {})


class Study:
    def __init__(self, overrides: Mapping[str, Any], is_main_process: bool) -> None:
        """A cluster job plans again from the files as they are then, and must find its own digest in that plan."""
        options = _command_line()
        self.cluster = options.get("executor") not in (None, "local", "dryrun", "touch")
        try:
            settings, lock = load_settings(overrides), ModelLock()
            self.plan = Plan(settings, survey(settings, lock, cluster=self.cluster))
            if is_main_process:
                check_replaceable()
                if not options.get("dryrun"):  # often on a login node, whose precision must not stick
                    lock.save()
                self._discard_damaged()
        except StudyError as error:
            print(f"Error: {error}", file=sys.stderr, flush=True)
            os._exit(1)  # Snakemake would bury the message under a traceback
        self.stamp = str(stamp(self.plan.report))

    def _discard_damaged(self) -> None:
        for artifact in self.plan.nodes:
            if (artifact.folder / MANIFEST).exists():
                try:
                    artifact.verify(quick=True)
                except StudyError:
                    logging.getLogger(__name__).warning("%s is damaged, and will be recomputed.", artifact.folder)

    def artifacts(self) -> list[str]:
        """Asked for by name, or Snakemake would not replace a lost one that `explain` reads while results/ stands."""
        return [output for artifact in self.plan.nodes for output in artifact.outputs]

    def outputs(self, stage: str) -> list[str]:
        return Artifact(stage, "{digest}").outputs

    def log(self, stage: str) -> str:
        return f"logs/{stage}/{{digest}}.log"

    def _node(self, stage: str, wildcards: Any) -> Node:
        artifact = Artifact(stage, wildcards.digest)
        if artifact not in self.plan.nodes:
            raise StudyError(
                f"{artifact.folder} is not in the plan: the config, an input or the code changed after this job was "
                "submitted. Nothing was written. Run the study again."
            )
        return self.plan.nodes[artifact]

    def node(self, stage: str) -> Callable[[Any], str]:
        return lambda wildcards: self._node(stage, wildcards).to_json()

    def inputs(self, stage: str) -> Callable[[Any], list[str]]:
        def of(wildcards: Any) -> list[str]:
            node = self._node(stage, wildcards)
            parents = [parent for group in node.parents.values() for parent in group]
            # Validation holds back work that is yet to be done. It makes no finished artifact stale.
            if stage not in UNGATED and not node.artifact.is_done:
                parents.append(self.plan.gate)
            return [output for parent in dict.fromkeys(parents) for output in parent.outputs]

        return of

    def _sizes(self) -> dict[str, Any]:
        if self.plan.gate.is_done:
            return dict(self.plan.gate.facts["sizes"])
        return {"corpora": {}, "support": 0, "queries": 0}

    def model_resources(self, stage: str) -> dict[str, Any]:
        """Functions of `input`, which Snakemake calls again once validation has measured the study."""

        def gpu(wildcards: Any) -> int:
            node = self._node(stage, wildcards)
            runs_a_model = "model" in node.params or "encoder" in node.params
            return int(runs_a_model and not (self.cluster and node.hints["device"] == "cpu"))

        def mem_mb(wildcards: Any, input: Any, attempt: int) -> int:
            node = self._node(stage, wildcards)
            held = [node, *(self.plan.nodes[parent] for parent in node.parents.get("vectors", ()))]
            return costs.memory_mb(node, self._sizes(), held, attempt)

        def runtime(wildcards: Any, input: Any, attempt: int) -> int:
            return costs.minutes(self._node(stage, wildcards), self._sizes(), attempt)

        return {"gpu": gpu, "mem_mb": mem_mb, "runtime": runtime}

    def on_start(self) -> None:
        record_run(self.cluster)
        shutil.rmtree(ERRORS, ignore_errors=True)
        if self.cluster:
            fetch(self.plan.settings)

    def on_success(self) -> None:
        if not os.environ.get(CALLER_PRINTS) and stamp(self.plan.report).exists():
            print_any_character()
            print(SUMMARY.read_text(encoding="utf-8"), end="", flush=True)

    def on_error(self) -> None:
        with suppress(OSError):
            for message in sorted({path.read_text(encoding="utf-8") for path in ERRORS.iterdir()}):
                print(f"\nError: {message}", file=sys.stderr)
        if SUMMARY.exists():
            print("\nThis run did not finish, so results/ still shows an earlier one.", file=sys.stderr)
