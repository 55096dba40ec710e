"""The cache of finished reads on disk, so that no pass is paid for twice.

A shard is a NumPy archive of keys and values: hashes and the numbers read, never a prompt. It is written once, under a
name that holds its time and its checksum, and renamed into place. So jobs share the folder without locks, on NFS too.
"""

import hashlib
import io
import json
import logging
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from da4icl.engine.passes import Floats
from da4icl.files import replacing
from da4icl.hashing import digest

log = logging.getLogger(__name__)

# Names the engine's arithmetic, and so the cache. Give it any new value when a change moves the numbers that are read.
VERSION = ("928fbde3001fae057c16", "737435aa389acec9ca9e04712bf60c49274716eac2af82fcab18f5a2c04b15ac")
FLUSH_SECONDS = 30
FLUSH_BYTES = 64 * 2**20
KEY = np.dtype("V16")
VALUE_BYTES = 4  # of a float32
COMPUTING = ("torch", "transformers")  # the packages whose versions are recorded with every value

Versions = set[tuple[str, str]]  # of a package and its version


def store_name(identity: object) -> str:
    """The name of the cache's folder for one model's passes."""
    return digest([identity, VERSION])


def installed(*packages: str) -> Versions:
    """The versions of those of these packages that are installed."""
    versions = set()
    for package in packages:
        with suppress(PackageNotFoundError):
            versions.add((package, version(package)))
    return versions


@dataclass(frozen=True)
class Cache:
    """The folder of all that is costly, and what computed the things taken from it."""

    folder: Path
    devices: set[str] = field(default_factory=set)
    versions: Versions = field(default_factory=set)
    is_optional: bool = False  # if it cannot be written, the work goes on

    def store(self, name: str, *packages: str) -> "ArrayStore":
        """The arrays in a subfolder, which these further packages help to compute."""
        return ArrayStore(self.folder / name, self, packages)


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _archive(values: Mapping[bytes, Floats], device: str, versions: Versions) -> bytes:
    """The bytes of a shard."""
    buffer = io.BytesIO()
    np.savez(
        buffer,
        keys=np.frombuffer(b"".join(values), KEY),
        ends=np.cumsum([len(value) for value in values.values()]),
        values=np.concatenate(list(values.values()), dtype=np.float32),
        device=device,
        versions=json.dumps(sorted(versions)),
    )
    return buffer.getvalue()


class _Contents(NamedTuple):
    """Where a shard's values lie, and what computed them."""

    offset: int  # of the first value in the file, in bytes
    bounds: NDArray[np.int64]  # value n is the numbers from bounds[n] to bounds[n + 1]
    device: str
    versions: dict[str, str]


@dataclass(frozen=True, eq=False)
class _Shard:
    path: Path

    def read_keys(self) -> list[bytes]:
        with self.path.open("rb") as file, np.load(file) as archive:
            return archive["keys"].tolist()

    @cached_property
    def contents(self) -> _Contents:
        """The shard's table of contents. The file is read whole this once, to verify its checksum."""
        data = self.path.read_bytes()
        *_, checksum = self.path.stem.rpartition("-")
        if _checksum(data) != checksum:
            raise ValueError("wrong checksum")
        with np.load(io.BytesIO(data)) as archive:
            bounds = np.append(0, archive["ends"])
            member = archive.zip.getinfo("values.npy")
            end = data.index(np.lib.format.MAGIC_PREFIX, member.header_offset) + member.file_size
            versions = dict(json.loads(str(archive.get("versions", "[]"))))
            return _Contents(end - VALUE_BYTES * int(bounds[-1]), bounds, str(archive["device"]), versions)

    def read_values(self, numbers: Mapping[bytes, int]) -> dict[bytes, Floats]:
        """The values of some keys, given each one's number in the shard."""
        offset, bounds, _, _ = self.contents
        values = {}
        with self.path.open("rb") as file:
            for key, number in numbers.items():
                size = bounds[number + 1] - bounds[number]
                file.seek(offset + VALUE_BYTES * bounds[number])
                values[key] = np.frombuffer(file.read(VALUE_BYTES * size), np.float32, size).copy()
        return values


class ArrayStore:
    """Flat float32 arrays under keys of 16 bytes, in a folder of shards."""

    def __init__(self, folder: Path, cache: Cache | None = None, packages: Sequence[str] = ()) -> None:
        """The `cache` is told what computed each value that is found or added here."""
        self.folder = folder
        self.cache = cache or Cache(folder)
        self.is_optional = self.cache.is_optional
        self.device = ""  # what computes the values now being added
        self.packages = (*COMPUTING, *packages)  # likewise, the software
        self._places: dict[bytes, tuple[_Shard, int]] = {}  # each key's shard, and its number there
        self._listed: set[str] = set()  # names of shards
        self._damaged: set[str] = set()
        self._pending: dict[bytes, Floats] = {}
        self._pending_bytes = 0
        self._flushed_at = time.monotonic()

    def find(self, wanted: Set[bytes]) -> dict[bytes, Floats]:
        """The values that are there. Of two for one key the earlier wins, so a value never changes once it is used."""
        if not wanted:
            return {}
        self._list_new_shards()
        numbers_by_shard: dict[_Shard, dict[bytes, int]] = defaultdict(dict)
        for key in wanted:
            if key in self._places:
                shard, number = self._places[key]
                numbers_by_shard[shard][key] = number
        values: dict[bytes, Floats] = {}
        for shard, numbers in numbers_by_shard.items():
            with self._noting_damage(shard):
                self._note_origin(shard.contents)
                values |= shard.read_values(numbers)
            if shard.path.name in self._damaged:
                # Another shard may have what this one lost, so all the others are listed anew.
                self._places = {}
                self._listed = set(self._damaged)
                return self.find(wanted)
        return values

    def _list_new_shards(self) -> None:
        names = {path.name for path in self.folder.glob("*.npz")}
        for name in sorted(names - self._listed):
            self._listed.add(name)
            shard = _Shard(self.folder / name)
            with self._noting_damage(shard):
                for number, key in enumerate(shard.read_keys()):
                    self._places.setdefault(key, (shard, number))

    @contextmanager
    def _noting_damage(self, shard: _Shard) -> Iterator[None]:
        """Turns a failure to read a shard into a warning, and remembers the shard as damaged."""
        try:
            yield
        except MemoryError:
            raise
        except Exception:  # a damaged archive can fail in many ways, and all have one remedy
            log.warning("%s is damaged, so its passes run again. You can delete it.", shard.path)
            self._damaged.add(shard.path.name)

    def _note_origin(self, contents: _Contents) -> None:
        """Adds what computed a shard to the cache's `devices` and `versions`."""
        if contents.device:
            self.cache.devices.add(contents.device)
        for package in {*contents.versions, *COMPUTING}:
            self.cache.versions.add((package, contents.versions.get(package, "unrecorded")))

    def add(self, key: bytes, value: Floats) -> None:
        """Holds a value for the next flush. `key` has 16 bytes, and `value` is flat."""
        self._pending[key] = value
        self._pending_bytes += value.nbytes

    def flush_if_due(self) -> None:
        """Flushes once the added values are large, or have waited long."""
        if self._pending_bytes > FLUSH_BYTES or time.monotonic() - self._flushed_at > FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Writes the values that were added since the last flush, as one shard."""
        pending = self._pending
        self._pending = {}
        self._pending_bytes = 0
        self._flushed_at = time.monotonic()
        if not pending:
            return
        versions = installed(*self.packages)
        self.cache.versions.update(versions)
        if self.device:
            self.cache.devices.add(self.device)
        data = _archive(pending, self.device, versions)
        name = f"{time.time_ns():020d}-{uuid.uuid4().hex[:8]}-{_checksum(data)}.npz"
        try:
            with replacing(self.folder / name) as scratch:
                scratch.write_bytes(data)
        except OSError:
            if not self.is_optional:
                raise
