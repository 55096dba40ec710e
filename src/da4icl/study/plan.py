"""A study as the rules see it: the jobs behind their wildcards, and each job's inputs and its request to a cluster."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from da4icl.config.loading import load_settings
from da4icl.config.recorded import change_lines, recorded_settings, setting_changes
from da4icl.config.study import Settings
from da4icl.engine import USERS_THREADS
from da4icl.engine.lock import ModelLock
from da4icl.errors import StudyError
from da4icl.files import print_any_character, private_folder
from da4icl.fitting.models import Setup
from da4icl.methods.base import Method
from da4icl.study import results_folder, run_state
from da4icl.study.artifacts import RECORD, Artifact, Damaged
from da4icl.study.estimates import (
    GPU_SPEED,
    LIBRARIES_MB,
    Sizes,
    Speed,
    cpu_speed,
    job_seconds,
    loading_mb,
    measurement,
    memory_mb,
)
from da4icl.study.keys import Job, jobs_of
from da4icl.study.study import Study, fetch
from da4icl.user_code import UserFile, holding, record_reads

# A time limit is these minutes, for starting and loading, and the estimate times this margin.
BASE_MINUTES = 15
MARGIN = 2  # the job's node may be slower than the one that was measured or assumed
# Many partitions leave a longer job pending for ever. One that runs out of time goes on from the cache.
MOST_MINUTES = 240
NODE_THREADS = 2  # the fewest that a job on a cluster's CPUs is assumed to get

DOCTOR_MINUTES = 30

GPU_RESOURCES = ("gpu", "gpu_model", "gres", "slurm_partition", "gpu_partition")
Resources = Mapping[str, Any]  # None is not set

# A GPU or a share of one, as in gpu, gpu:2, gpu:a100:2 or shard:1. Sites have other generic resources too.
GPU_GRES = re.compile(r"(?P<name>\w*gpu\w*|shard|mps)(?::(?P<model>(?!\d+$)[\w.]+))?(?::(?P<count>\d+))?")


def speed_on_cluster(setup: Setup) -> Speed:
    """The speed that is assumed of a job: what `da4icl doctor --slurm` measured, or else a cautious guess."""
    speed = cpu_speed(setup.threads or NODE_THREADS) if setup.device == "cpu" else GPU_SPEED
    measured = measurement(setup.model, in_slurm=True)
    return speed._replace(tokens_per_second=measured.tokens_per_second) if measured else speed


def minutes(job: Job, sizes: Sizes, attempt: int = 1) -> int:
    """A job's time limit, which doubles with each attempt up to `MOST_MINUTES`."""
    needed = BASE_MINUTES + MARGIN * job_seconds(job, sizes, speed_on_cluster(job.settings["setup"])) / 60
    return min(round(needed * 2 ** (attempt - 1)), MOST_MINUTES)


def gpu_request(defaults: Resources, for_rule: Resources, needs_gpu: bool) -> Resources:
    """A job's `gpu`, `gpu_model`, `gres` and `slurm_partition`, from the user's default resources.

    Snakemake puts those that the user has set `for_rule` over these.
    """
    given = {**defaults, **for_rule}
    gres = GPU_GRES.fullmatch(str(given.get("gres")))
    other_gres = None if gres else given.get("gres")
    if not needs_gpu:
        return {"gpu": 0, "gpu_model": None, "gres": other_gres, "slurm_partition": given.get("slurm_partition")}
    request = {"slurm_partition": given.get("gpu_partition") or given.get("slurm_partition")}
    model = (gres and gres["model"]) or given.get("gpu_model")
    # The plugin sends `gpu` and `gpu_model` as --gpus, which must not stand beside a GPU in --gres.
    if gres and not for_rule.keys() & {"gpu", "gpu_model"}:
        joined = ":".join(str(part) for part in (gres["name"], model, gres["count"] or 1) if part)
        return request | {"gpu": 0, "gpu_model": None, "gres": joined}
    return request | {"gpu": 1, "gpu_model": model, "gres": other_gres}


# Written whenever results/ is not of today's settings. Snakemake does not remake a file that exists merely because an
# input of it is missing, so the rule for single results has this as an input too.
OUT_OF_DATE = Path(".snakemake/da4icl-out-of-date")

Input = Callable[[Any], list[str]]  # from a job's wildcards to files


class Plan:
    """What the Snakefile asks. It reads the config when a job is first asked for: only then is the executor known."""

    def __init__(self, overrides: Mapping[str, Any], snakemake_workflow: Any) -> None:
        self._overrides = overrides
        self._snakemake = snakemake_workflow

    # The jobs

    @property
    def on_cluster(self) -> bool:
        """Whether the model jobs are submitted to a cluster."""
        snakemake = self._snakemake
        if snakemake.dryrun:  # which replaces the executor, and keeps these two settings of a remote one
            return bool(snakemake.execution_settings.use_threads and snakemake.resource_settings.nodes)
        return bool(snakemake.non_local_exec)

    @cached_property
    def _lock(self) -> ModelLock:
        return ModelLock()

    @cached_property
    def jobs(self) -> dict[str, Job]:
        """By key. A cluster job makes these again from the files as they are then, and must find its own key."""
        try:
            return {job.key: job for job in self._make_jobs()}
        except (StudyError, OSError) as error:
            print(f"Error: {run_state.message_of(error)}", file=sys.stderr, flush=True)
            os._exit(1)  # Snakemake would bury the message under a traceback

    def _make_jobs(self) -> list[Job]:
        user_files: dict[str, UserFile] = {}
        with holding(user_files):  # so that a user's class is of the version whose checksum goes into the keys
            settings = load_settings(self._overrides)
            results_folder.check_inputs(settings)
            jobs = jobs_of(Study.of(settings, self._lock, self.on_cluster))
        if not self._snakemake.is_main_process:
            return jobs
        private_folder(Path(".snakemake"))  # which a dry run makes too
        results_folder.check_replaceable()
        _say_what_changed(settings)
        # A dry run changes nothing. It is often on a login node, whose precision must not stick. Nor does a run that
        # is about to fail on another's lock.
        is_real_run = self._snakemake.executor_plugin and not (self._snakemake.dryrun or any(run_state.LOCKS.glob("*")))
        damaged = list(records_of_damage(jobs))
        if damaged or not (Path(_stamp(jobs)).exists() and OUT_OF_DATE.exists()):
            OUT_OF_DATE.write_text(str(time.time_ns()))
        for file in damaged:
            print(f"A file of {file.parent} is missing or changed, so a run makes it again.", file=sys.stderr)
            if is_real_run:
                file.unlink()
        if is_real_run:
            self._lock.save()
            record_reads(user_files)
            run_state.record_run(self.on_cluster, _stamp(jobs))
        return jobs

    def job(self, wildcards: Any) -> Job:
        """The job that has these wildcards."""
        job = self.jobs.get(wildcards.key)
        if job is None or job.wildcards != dict(wildcards):
            raise StudyError(
                f"The job {' '.join(wildcards)} is not in the plan: the config, an input or the code changed after it "
                "was submitted. Nothing was written. Run the study again."
            )
        return job

    def settings(self, wildcards: Any = None) -> Settings:
        return next(iter(self.jobs.values())).study.settings

    # Inputs

    def _outputs(self, output: Any, is_wanted: Callable[[Any, Job], bool]) -> Input:
        def files(wildcards: Any) -> list[str]:
            jobs = [job for job in self.jobs.values() if job.rule == output.rule.name and is_wanted(wildcards, job)]
            return [str(output).format(**job.wildcards) for job in jobs]

        return files

    def every(self, output: Any, only: Callable[[Method], bool] | None = None) -> Input:
        """This output of another rule, from all its jobs, or `only` from those that work for such a method."""
        return self._outputs(output, lambda _, job: not only or any(only(part.method) for part in job.parts))

    def shared(self, output: Any, only: Callable[[Method], bool] | None = None) -> Input:
        """This output of another rule, from its jobs that work for one of this job's methods, or `only` such a one."""

        def is_wanted(wildcards: Any, other: Job) -> bool:
            return any(part in other.parts and (not only or only(part.method)) for part in self.job(wildcards).parts)

        return self._outputs(output, is_wanted)

    def corpora(self, output: Any) -> Input:
        """This output of `preprocess`, for the corpora that are in this job's key."""

        def is_wanted(wildcards: Any, other: Job) -> bool:
            settings = self.job(wildcards).settings
            return other.settings in (settings["support"], *settings.get("queries", ()))

        return self._outputs(output, is_wanted)

    def recordings(self, output: Any) -> Input:
        """This output of `transcribe`, from the jobs that have recordings of this job's corpus."""

        def is_wanted(wildcards: Any, other: Job) -> bool:
            return self.job(wildcards).settings["corpus"].name in other.settings["corpora"]

        return self._outputs(output, is_wanted)

    # Resources

    def _sizes(self) -> Sizes:
        measured: dict[str, Any] = {}
        for job in self.jobs.values():
            if job.rule in ("listen", "validate"):
                with suppress(Damaged):  # the study has not been measured yet
                    measured |= Artifact(job.artifact.path).facts["sizes"]
        return Sizes(**measured)

    def _setups(self, wildcards: Any) -> list[Setup]:
        """The setups of the models that a job loads. `doctor` has no key, and loads every language model."""
        if not wildcards.get("key"):
            return list(next(iter(self.jobs.values())).study.language_models().values())
        job = self.job(wildcards)
        return [job.settings["setup"]] if job.loads_model else []

    def _gpu_resource(self, rule: str, name: str) -> Callable[..., Any]:
        def value(wildcards: Any, **job: Any) -> Any:
            def evaluated(resources: Any) -> dict[str, Any]:
                return {
                    key: resources[key].evaluate(wildcards, **job).value for key in GPU_RESOURCES if key in resources
                }

            setups = self._setups(wildcards)
            if not self.on_cluster:  # where `gpu` is the counter that keeps model jobs from running at once
                return int(bool(setups)) if name == "gpu" else None
            given = self._snakemake.resource_settings
            defaults, for_rule = evaluated(given.default_resources), evaluated(given.overwrite_resources.get(rule, {}))
            return gpu_request(defaults, for_rule, any(setup.device != "cpu" for setup in setups))[name]

        return value

    def _attempts_that_started(self, job: Job, attempt: int) -> int:
        """An attempt asks for more than the last only if that one started. If it was rejected, so would more be."""
        log = Path("logs", job.rule, f"{job.artifact.path.name}.log")  # Snakemake leaves an empty one in any case
        return attempt if log.exists() and log.stat().st_size else 1

    # Snakemake asks again before it starts a job if the function takes `input`. By then the study has been measured.

    def _mem_mb(self, wildcards: Any, input: Any, attempt: int) -> int:
        if not wildcards.get("key"):
            return round(
                max((loading_mb(setup, self._sizes()) for setup in self._setups(wildcards)), default=LIBRARIES_MB)
            )
        job = self.job(wildcards)
        return round(memory_mb(job, self._sizes()) * (1 + self._attempts_that_started(job, attempt)) / 2)

    def _runtime(self, wildcards: Any, input: Any, attempt: int) -> int:
        if not wildcards.get("key"):
            return DOCTOR_MINUTES
        job = self.job(wildcards)
        return minutes(job, self._sizes(), self._attempts_that_started(job, attempt))

    def resources(self, rule: str) -> dict[str, Any]:
        """The resources of a rule whose jobs go to a cluster: one node, memory, time, and a GPU if it loads a model."""
        of_gpu = {name: self._gpu_resource(rule, name) for name in ("gpu", "gpu_model", "gres", "slurm_partition")}
        return {"nodes": 1, "mem_mb": self._mem_mb, "runtime": self._runtime} | of_gpu

    # Before and after a run

    def on_start(self) -> None:
        run_state.forget_errors()
        run_state.close_study()
        os.environ[USERS_THREADS] = os.environ.get("OMP_NUM_THREADS", "")
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # for any model that a user's own code downloads
        if self.on_cluster:
            os.environ["PYTHONSAFEPATH"] = "1"  # a job starts as `python -m snakemake`, in the study's folder
            fetch(self.settings())

    def on_success(self) -> None:
        self._lock.save()  # in which the precisions that were used are now final
        run_state.close_study()
        if run_state.has_results() and not os.environ.get(run_state.CALLER_PRINTS):
            print_any_character()
            print(run_state.summary(), end="", flush=True)

    def on_error(self) -> None:
        run_state.close_study()
        if not os.environ.get(run_state.CALLER_PRINTS):
            print(*run_state.errors(), run_state.earlier_results(), sep="\n", file=sys.stderr)


def _stamp(jobs: Sequence[Job]) -> str:
    return results_folder.STAMP.format(key=next(job.key for job in jobs if job.rule == "report"))


def records_of_damage(jobs: Sequence[Job]) -> Iterator[Path]:
    """The outputs without which Snakemake runs a job again, for each job whose files are not those that it wrote."""
    for job in jobs:
        if job.artifact.is_done:
            try:
                Artifact(job.artifact.path).verify(quick=True)
            except Damaged:
                yield job.artifact.folder / RECORD
    stamp = Path(_stamp(jobs))
    if stamp.exists() and not results_folder.is_intact():
        yield stamp


def _say_what_changed(settings: Settings) -> None:
    """Names the settings that differ from those of the run that `results/` shows."""
    with suppress(StudyError):  # there is none
        last = recorded_settings(results_folder.last_run(), "results/run.json")
        for line in change_lines(setting_changes(last.model_dump(mode="json"), settings.model_dump(mode="json"))):
            print(f"{run_state.CHANGED}{line}", file=sys.stderr, flush=True)
