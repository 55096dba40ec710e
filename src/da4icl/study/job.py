"""What a stage is given: its node, its parents' data, and a place to write."""

import json
import logging
import os
import resource
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from da4icl.corpus.listing import file_checksum
from da4icl.engine.engine import Engine
from da4icl.engine.loading import load_model
from da4icl.engine.lock import LockedModel
from da4icl.errors import StudyError
from da4icl.files import replacing, write_json
from da4icl.hashing import checksum
from da4icl.method_settings import Anchored, Method, method_from
from da4icl.methods.task import Chosen, FrozenModel, Prepared, Pretrained, Task
from da4icl.prompt import ModelCard, Prompter
from da4icl.settings import Label, PromptSettings
from da4icl.study import store
from da4icl.study.node import CHOICE, ERRORS, FORMAT, MANIFEST, MEMO, PASSES, STAGES, Artifact, Node

log = logging.getLogger("da4icl")


def _peak_memory() -> dict[str, int]:
    peak = {"peak_ram": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)}
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        peak["peak_gpu"] = sum(map(torch.cuda.max_memory_allocated, range(torch.cuda.device_count())))
    return peak


def _card(described: Artifact) -> ModelCard:
    return ModelCard(**json.loads(described.file().read_bytes()))


class Job:
    def __init__(self, node: Node) -> None:
        self.node, self.params = node, node.params
        self.folder = node.artifact.folder
        self.facts: dict[str, Any] = {}  # what it observed, for the report
        self._started = time.monotonic()

    def parents(self, role: str) -> Sequence[Artifact]:
        return self.node.parents.get(role, ())

    def parent(self, role: str) -> Artifact:
        return self.node.parents[role][0]

    @cached_property
    def labels(self) -> list[Label]:
        return [Label(**label) for label in self.params["labels"]]

    @cached_property
    def pretrained(self) -> Pretrained | None:
        locked = self.params.get("encoder") or (self.parents("model") and self.params["model"])
        if not locked:
            return None
        parameters = _card(self.parent("model")).parameters if self.parents("model") else 0
        return Pretrained(LockedModel(**locked), self.node.hints["device"], self.node.hints["threads"], parameters)

    def prompter(self, described: Artifact) -> Prompter:
        return Prompter(
            _card(described),
            Tokenizer.from_file(str(described.file("tokenizer.json"))),
            PromptSettings(**self.params["prompt"]),
            {label.name: label.text for label in self.labels},
            self.params["max_transcript_tokens"],
        )

    @cached_property
    def model(self) -> FrozenModel | None:
        if not self.parents("model") or self.pretrained is None:
            return None
        locked = self.pretrained.model
        engine = Engine(partial(load_model, *self.pretrained), [locked.revision, locked.dtype], MEMO)
        return FrozenModel(self.prompter(self.parent("model")), engine, locked.dtype != "float32")

    def task(self) -> Task:
        """With the embeddings, where the node has them. A fold's node gets no label of its own fold."""
        embedded = {
            key: row for parent in self.parents("embeddings") for key, row in store.read_embeddings(parent).items()
        }

        def read(role: str, labelled: bool) -> list[Any]:
            found = [t for parent in self.parents(role) for t in store.read_transcripts(parent, labelled)]
            rows = [embedded.get((t.corpus, t.id)) for t in found]
            return [
                replace(t, length=row.n_tokens, embedding=row.embedding) if row else t
                for t, row in zip(found, rows, strict=True)
            ]

        support, queries = read("support", labelled=True), read("queries", labelled=False)
        if (fold := self.params.get("fold")) is not None:
            held = {row["id"] for row in store.read_rows(self.parent("split")) if row["fold"] == fold}
            support = [transcript for transcript in support if transcript.id not in held]
            queries = [transcript for transcript in read("support", labelled=False) if transcript.id in held]
        return Task(
            (self.labels[0].name, self.labels[1].name),
            support,
            queries,
            self.model,
            self.pretrained,
            [sorted(label.spellings) for label in self.labels],
        )

    def method(self) -> Method:
        """With the γ that was chosen for it, once that is known."""
        method = method_from(self.params["method"])
        if isinstance(method, Anchored) and self.parents("choice"):
            return method.with_gamma(json.loads(self.parent("choice").file(CHOICE).read_bytes())["gamma"])
        return method

    def index(self, role: str) -> Chosen:
        return store.read_index(self.parent(role)) if self.parents(role) else {}

    def prepared(self) -> Prepared:
        vectors = store.read_vectors(self.parent("vectors")) if self.parents("vectors") else None
        weights = None
        for trained in self.parents("weights"):
            trained.verify()
            weights = trained.folder
        return Prepared(self.index("main"), self.index("sub"), vectors, weights)

    def check_source(self, name: str) -> None:
        planned = self.params["sources"][name] if "sources" in self.params else self.params["source"]
        if file_checksum(Path(name).expanduser()) != planned:
            raise StudyError(f"{name} changed after this run was planned. Run the study again.")

    def check_sources(self) -> None:
        for name in self.params["sources"]:
            self.check_source(name)

    @contextmanager
    def writing(self, name: str | None = None) -> Iterator[Path]:
        with replacing(self.folder / (name or str(STAGES[self.node.stage][1]))) as scratch:
            yield scratch

    def finish(self) -> None:
        self.facts |= {"seconds": round(time.monotonic() - self._started, 2)} | _peak_memory()
        if model := vars(self).get("model"):
            engine = model.engine
            self.facts |= {"tokens": engine.tokens, "tokens_cold": engine.tokens_cold}
            self.facts["devices"] = sorted(engine.memo.devices)
            if engine.tokens_cold:
                log.info(f"{engine.tokens:,} tokens went through the model")
                with self.writing(PASSES) as path:
                    store.write_costs(path, engine.costs_cold)
        names = (path.relative_to(self.folder) for path in sorted(self.folder.rglob("*")) if path.is_file())
        files = {
            name.as_posix(): {"bytes": (self.folder / name).stat().st_size, "sha256": checksum(self.folder / name)}
            for name in names
            if not name.name.startswith(".") and name.parts[0] not in (MANIFEST, "memo")
        }
        manifest = {"format": FORMAT, "node": asdict(self.node), "files": files, "facts": self.facts}
        write_json(self.folder / MANIFEST, manifest)


def execute(stage: Callable[[Job], None], node: Node) -> None:
    node.check_code()
    job = Job(node)
    stage(job)
    job.finish()


def run_script(stage: Callable[[Job], None], node_json: str, log_file: str) -> None:
    """A rule's whole script. A user's error is also kept in a file, so that the workflow can end on it."""
    node = Node.from_dict(json.loads(node_json))
    prefix = f"{node.stage} {node.title}".replace("%", "%%")
    for handler in (logging.FileHandler(log_file, "w", encoding="utf-8"), logging.StreamHandler()):
        handler.setFormatter(logging.Formatter(f"%(asctime)s {prefix}: %(message)s", "%H:%M:%S"))
        log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        execute(stage, node)
    except (StudyError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError):
            message = f"Cannot finish {node.artifact.folder}: {error}. If the disk is full, `da4icl clean` frees some."
        log.error(message)
        ERRORS.mkdir(parents=True, exist_ok=True)
        (ERRORS / f"{node.stage}-{node.artifact.digest}.txt").write_text(message, encoding="utf-8")
        sys.exit(1)
    except Exception:
        log.exception("failed")
        sys.exit(1)
    log.info("done")
    # All is on disk, and taking torch apart would add a second to every job.
    sys.stdout.flush()
    os._exit(0)
