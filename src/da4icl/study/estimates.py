"""Coarse estimates of what a job will take, for `da4icl check` and for the requests to a cluster."""

import json
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from statistics import fmean
from typing import NamedTuple

from pydantic import BaseModel, PositiveFloat, TypeAdapter

from da4icl.engine.loading import BYTES, weight_bytes
from da4icl.engine.lock import LockedModel
from da4icl.engine.passes import MASKED_TOKENS
from da4icl.files import private_folder, write_json
from da4icl.fitting.models import Setup
from da4icl.methods.base import Method
from da4icl.methods.delta_knn import DeltaKnn
from da4icl.methods.demos import Index
from da4icl.methods.exported import Exported
from da4icl.methods.in_context import InContext, fits_readout
from da4icl.methods.lora import Lora
from da4icl.methods.task import Task
from da4icl.methods.trained import Trained
from da4icl.prompt import ModelInfo, Prompter
from da4icl.settings.defaults import INNER_FOLDS
from da4icl.settings.types import ModelSettings
from da4icl.study.artifacts import ARTIFACTS
from da4icl.study.keys import Job
from da4icl.study.study import Fold, Part, Study, outer_folds
from da4icl.user_code import is_reference

MEASURED = ARTIFACTS / "doctor.json"  # by `da4icl doctor`

ENCODER_PARAMETERS = 400e6  # room for a large BERT
ENCODER_TOKENS = 200  # of a transcript
FAR_FIRST_SHARE = 0.6  # of the demos' tokens, which are not shared with an earlier query's under `order: far_first`

# Time
CPU_FLOPS_A_THREAD = 50e9
GPU_FLOPS = 30e12  # a modest GPU
FITTING_FLOPS = 20e9  # one core, in float64
# Seconds of audio a second, with room for a model larger than whisper-small.
CPU_AUDIO_RATE = 1
GPU_AUDIO_RATE = 10

# Memory
LIBRARIES_MB = 3000  # what a cluster job asks for, with room to spare
USUAL_LIBRARIES_MB = 600  # what they take on a CPU, as `check` tells it
PROMPTS_MB = 2000  # for the tokens and the scores of a batch of queries
COPIES = 3  # of an array, while it is stacked or sorted


class ModelSizes(BaseModel):
    """A study in one language model's tokens."""

    query: float  # what a query adds to a prompt, on average
    demo: float  # and a demo
    longest: int  # a bound on the prompts of all the methods that run on the model
    info: ModelInfo


class Sizes(BaseModel):
    """What validation measures of a study."""

    support: int = 0  # the transcripts that methods can learn from
    queries: int = 0  # those of the other corpora
    models: dict[str, ModelSizes] = {}  # by name
    audio_seconds: dict[str, float] = {}  # by corpus, of what is still to be transcribed

    def of_model(self, setup: Setup) -> ModelSizes | None:
        return self.models.get(setup.model.name) if setup.model and setup.prompt else None


def _longest_with_demos(task: Task, prompter: Prompter, index: Index) -> int:
    """The tokens of the longest demos that an index could choose, with the longest transcript after them."""
    demos = [demo for demo in task.support if demo.label]
    if not demos:
        return 0
    if is_reference(index.retrieval):  # a user's function need not take as many of each class
        sizes = sorted(map(prompter.demo_size, demos), reverse=True)[: index.pairs * len(task.labels)]
    else:
        sizes = []
        for label in task.labels:
            of_class = (prompter.demo_size(demo) for demo in demos if demo.label == label)
            sizes += sorted(of_class, reverse=True)[: index.pairs]
    for_being_first = max(prompter.demo_size(demo, first=True) - prompter.demo_size(demo) for demo in demos)
    # Sub-demos come before a support transcript. Held-out scores and pseudo-queries put one after main demos too.
    is_sub = index.role == "sub"
    may_stand_last = task.support if is_sub else task.everyone
    with_one_demo = max(prompter.size(demos[:1], last, as_demo=is_sub) for last in may_stand_last)
    around_the_demos = with_one_demo - prompter.demo_size(demos[0], first=True)
    return around_the_demos + sum(sizes) + for_being_first


def _longest_prompt(task: Task, prompter: Prompter, methods: Iterable[Method]) -> int:
    """The most tokens that these methods put through their model in one prompt, with its answer."""
    with_demos = cache(partial(_longest_with_demos, task, prompter))  # the methods of a sweep share their indexes
    zero_shot = max(prompter.size([], transcript) for transcript in task.everyone)
    bounds = []
    for method in methods:
        room = prompter.room_after(isinstance(method, InContext) and method.decode == "generate")
        bounds.append(zero_shot + room)
        bounds += [with_demos(index) + (room if index.role == "main" else 0) for index in method.needs.indexes]
        if isinstance(method, Lora):
            bounds.append(method.longest_prompt(task, prompter))
    return max(bounds, default=zero_shot)


def measure(study: Study, task: Task, prompters: Mapping[ModelSettings, Prompter]) -> Sizes:
    """The sizes of a study. The task's queries are all that get a prediction."""
    settings = study.settings
    sizes = Sizes(support=len(task.support), queries=sum(query.corpus != settings.support for query in task.queries))
    for model, prompter in prompters.items() if task.support else ():
        # A model's precisions and revisions share its name.
        methods = [part for part in settings.parts if (own := settings.model_of(part)) and own.name == model.name]
        any_query = task.support[0]
        demos = [prompter.size([demo], any_query) for demo in task.support if demo.label]
        sizes.models[model.name] = ModelSizes(
            query=fmean(prompter.size([], transcript) for transcript in task.everyone) - len(prompter.head),
            demo=fmean(demos) - prompter.size([], any_query) if demos else 0,
            longest=_longest_prompt(task, prompter, methods),
            info=prompter.info,
        )
    return sizes


# Tokens


@dataclass
class _TokenCount:
    """The tokens that a job's methods put through the model. A prefix that prompts share counts once."""

    query: float
    pair: float  # one demo of each class
    by_prompts: dict[Hashable, float] = field(default_factory=dict)  # so that methods with the same prompts count once

    def _prompts(self, index: Index, centres: float) -> float:
        """The tokens of the prompts that end on this many queries, or on demos for their vectors."""
        choices = (index.seeds or 1) * index.members
        demos = index.pairs * self.pair * (FAR_FIRST_SHARE if index.order == "far_first" else 1)
        if index.serves_every_query:
            return choices * (demos + self.query * (1 if index.pseudo_query else centres))
        if index.retrieval == "random" or is_reference(index.retrieval) or not index.pairs:
            return choices * centres * (demos + self.query)
        # All choices for one query have the same demos, and there are only so many orders of its first pairs.
        depths = range(1, index.pairs + 1)
        orders = [min(choices, math.perm(index.pairs, depth)) if index.order == "shuffled" else 1 for depth in depths]
        endings = choices if index.pseudo_query else orders[-1]
        return centres * (demos * fmean(orders) + endings * self.query)

    def add_vectors(self, task: Hashable, method: Method, support: float, queries: float) -> None:
        needs = method.needs
        if needs.vectors and needs.demos and (index := needs.sub_demos) and queries:
            centres = 2 * needs.demos.pairs * queries if index.exclude_main else support
            self.by_prompts[task, index] = self._prompts(index, centres)

    def add_scoring(self, task: Hashable, method: Method, support: float, queries: float) -> None:
        needs = method.needs
        if isinstance(method, Trained | Exported):
            self.by_prompts[task, method.name] = method.seeds * queries * self.query
        elif needs.demos and needs.vectors:
            has_seeded_edits = method.model_dump()["vectors"] == "shuffled" or (
                needs.sub_demos and needs.sub_demos.seeds
            )
            seeds = method.seeds if has_seeded_edits and not needs.demos.seeds else 1
            self.by_prompts[task, method.name, "score"] = seeds * self._prompts(needs.demos, queries)
        elif needs.demos:
            self.by_prompts[task, needs.demos] = self._prompts(needs.demos, queries)
        elif needs.gpu:
            self.by_prompts["zero-shot", queries] = queries * self.query

    def add_fitting(self, task: Hashable, method: Method, support: float, queries: float) -> None:
        if isinstance(method, Trained):  # a backward pass costs about two forward ones
            self.by_prompts[task, method.name, "fit"] = 3 * method.seeds * method.epochs * support * self.query
        elif isinstance(method, DeltaKnn):  # a fold's pairs are among those of the whole support set
            self.by_prompts["delta"] = max(support**2 * self.query, self.by_prompts.get("delta", 0))
        elif fits_readout(method):
            self.add_tuning(task, method.model_copy(update={"readout": "labels"}), support, queries)

    def add_tuning(self, task: Hashable, method: Method, support: float, queries: float) -> None:
        held_out = support / INNER_FOLDS
        for fold in range(INNER_FOLDS):
            self.add_fitting((task, fold), method, support - held_out, held_out)
            self.add_vectors((task, fold), method, support - held_out, held_out)
            for number, candidate in enumerate(method.candidates):
                self.add_scoring((task, fold, number), candidate, support - held_out, held_out)


def _tasks(job: Job, part: Part, sizes: Sizes) -> Iterator[tuple[Fold | None, Method, float, float]]:
    """Each task of a part in this job: its fold, the method with the seeds that run there, its support and queries."""
    settings = job.study.settings
    for fold in outer_folds(settings, part.tuned_repeats if job.rule == "tune" else part.repeats):
        if fold is None:
            yield fold, part.method, sizes.support, sizes.queries
        else:
            held_out = sizes.support / (settings.folds or 1)
            method = part.method.model_copy(update={"seeds": 1}) if settings.redraw_folds else part.method
            yield fold, method, sizes.support - held_out, held_out


def job_tokens(job: Job, sizes: Sizes) -> int:
    """The tokens that a job puts through its model, with prefix reuse and an empty cache."""
    model = sizes.of_model(job.settings["setup"])
    pair = model.demo * len(job.study.settings.labels) if model else 0
    count = _TokenCount(model.query if model else ENCODER_TOKENS, pair)
    if job.rule == "embed":
        return round((sizes.support + sizes.queries) * count.query)
    steps = {
        "extract_vectors": count.add_vectors,
        "train": count.add_fitting,
        "tune": count.add_tuning,
        "score": count.add_scoring,
    }
    for part in job.parts if job.rule in steps else ():
        for task in _tasks(job, part, sizes):
            steps[job.rule](*task)
    _, shards = job.settings.get("shard", (0, 1))
    return round(sum(count.by_prompts.values()) / shards)


# Time


class Speed(NamedTuple):
    """How fast a device is taken to be."""

    flops: float
    audio_rate: float  # seconds of audio a second
    tokens_per_second: float | None = None  # where `da4icl doctor` has measured that, it counts in place of `flops`


GPU_SPEED = Speed(GPU_FLOPS, GPU_AUDIO_RATE)


def cpu_speed(threads: int) -> Speed:
    """The speed that is assumed of a CPU with this many threads."""
    return Speed(CPU_FLOPS_A_THREAD * threads, CPU_AUDIO_RATE)


def _fitting_seconds(job: Job, sizes: Sizes) -> float:
    """The time of a job's linear probes. Each takes a Gram matrix, and solves about ten systems of that size."""
    model = sizes.of_model(job.settings["setup"])
    if job.rule != "linear" or model is None:
        return 0
    fits = 0
    for part in job.parts:
        of_task = 1 + (INNER_FOLDS * model.info.layers if part.method.needs.inner_folds else 0)
        fits += of_task * len(list(_tasks(job, part, sizes))) * (1 + INNER_FOLDS if part.tuned_repeats else 1)
    rows = 0.8 * sizes.support
    width = model.info.width
    return fits * (1e-3 + 2e-8 * rows * width + (2 * width + 7 * rows) * rows**2 / FITTING_FLOPS)


def job_seconds(job: Job, sizes: Sizes, speed: Speed) -> float:
    """The time that a job takes once its model is loaded."""
    if job.rule == "transcribe":
        _, shards = job.settings["shard"]
        return float(
            sum(sizes.audio_seconds.get(name, 0) for name in job.settings["corpora"]) / shards / speed.audio_rate
        )
    model = sizes.of_model(job.settings["setup"])
    flops_a_token = 2 * (model.info.parameters if model else ENCODER_PARAMETERS)
    return job_tokens(job, sizes) / (speed.tokens_per_second or speed.flops / flops_a_token) + _fitting_seconds(
        job, sizes
    )


# Memory and disk


def size_in_words(count: float) -> str:
    """A count of bytes, in words."""
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.2f} MB"


def _weight_bytes(info: ModelInfo, model: LockedModel) -> int:
    return weight_bytes(model, info.parameters, info.linear_parameters, info.expert_parameters, info.stored_bits)


def _attention_bytes(info: ModelInfo, longest: int, dtype: str, on_cpu: bool) -> int:
    """What one layer holds for each query and key of a call: a mask, and where attention is dense, the scores."""
    # A call is one long prompt, or a pack of shorter pieces that also see the stored path.
    cells = max(longest**2, MASKED_TOKENS * (MASKED_TOKENS + longest))
    # A score is held as it is, in float32, and after the softmax.
    scores = info.dense_heads * (BYTES[dtype] + 2 * BYTES["float32"])
    # Only bfloat16 tells that the GPU has the flash kernel. The mask is made from three arrays of booleans.
    is_masked = not on_cpu and not (dtype == "bfloat16" and info.suits_flash)
    mask = BYTES[dtype] + 3 if is_masked else 0
    return int(cells * (scores + mask))


def device_bytes(sizes: ModelSizes, model: LockedModel, on_cpu: bool = False) -> int:
    """The weights, and the longest prompt's cache, activations and attention. A call takes more only if it is free."""
    info = sizes.info
    longest = min(sizes.longest, info.context or sizes.longest)  # a longer one is refused
    working = longest * info.layers * info.cache_width + max(longest, MASKED_TOKENS) * 24 * info.width
    attention = _attention_bytes(info, longest, model.dtype, on_cpu)
    return int(_weight_bytes(info, model) + working * BYTES[model.dtype] + attention)


def loading_mb(setup: Setup, sizes: Sizes) -> float:
    """Host memory for the libraries and a model: its weights pass through it, unquantised, and on a CPU stay there."""
    model = sizes.of_model(setup)
    if not (setup.model and model):
        return LIBRARIES_MB + 4 * ENCODER_PARAMETERS * BYTES["float32"] / 1e6  # with gradients and Adam's moments
    unquantised = replace(setup.model, quantize="none")
    on_cpu = setup.device == "cpu"
    held = device_bytes(model, unquantised, on_cpu) if on_cpu else _weight_bytes(model.info, unquantised)
    return LIBRARIES_MB + 1.2 * held / 1e6


def _state_bytes(job: Job, sizes: Sizes) -> float:
    """The hidden states that a job holds: task vectors, and those of every transcript for a probe or a readout."""
    model = sizes.of_model(job.settings["setup"])
    if model is None:
        return 0
    vectors = _TokenCount(query=1, pair=0)  # which so counts prompts
    for part in job.parts if job.rule in ("extract_vectors", "score") else ():
        for task in _tasks(job, part, sizes):
            vectors.add_vectors(*task)
    rows = sum(vectors.by_prompts.values())
    if any(part.method.needs.states or fits_readout(part.method) for part in job.parts):
        rows += sizes.support + sizes.queries
    return 4 * rows * model.info.layers * model.info.width


def memory_mb(job: Job, sizes: Sizes) -> float:
    """A job's host memory."""
    fixed = loading_mb(job.settings["setup"], sizes) if job.loads_model else LIBRARIES_MB
    prompts = min(PROMPTS_MB, job_tokens(job, sizes) / 1e4)
    return fixed + prompts + COPIES * _state_bytes(job, sizes) / 1e6


def disk_bytes(jobs: Iterable[Job], sizes: Sizes) -> float:
    """What these jobs write."""
    total = 5e6
    for job in jobs:
        if job.rule in ("embed", "extract_vectors"):
            total += 2 * _state_bytes(job, sizes)  # in the cache, and in the artifact
        elif job.rule == "train":
            methods = [method for _, method, _, _ in _tasks(job, job.parts[0], sizes)]
            total += sum(method.seeds * method.weights_bytes for method in methods if isinstance(method, Trained))
    return total


# What `da4icl doctor` measured


class Measured(BaseModel):
    """One model on one device."""

    model: LockedModel
    in_slurm: bool
    device: str
    device_memory: int
    tokens_per_second: PositiveFloat


def _stored() -> list[Measured]:
    """All measurements, the newest first. These are only estimates, so a damaged file counts as none."""
    with suppress(OSError, ValueError):
        return TypeAdapter(list[Measured]).validate_python(json.loads(MEASURED.read_bytes()))
    return []


def keep_measured(new: Measured) -> None:
    """Stores a measurement, in place of an earlier one of that model in the same kind of place."""
    others = [entry for entry in _stored() if (entry.model, entry.in_slurm) != (new.model, new.in_slurm)]
    with suppress(OSError):  # a study that is read-only
        private_folder(ARTIFACTS)
        write_json(MEASURED, [entry.model_dump() for entry in (new, *others)])


def measurement(model: LockedModel | None, in_slurm: bool) -> Measured | None:
    """What was measured of this model: in a SLURM job, or on this machine."""
    return next((entry for entry in _stored() if (entry.model, entry.in_slurm) == (model, in_slurm)), None)
