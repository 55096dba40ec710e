"""Finished reads on disk, so that no pass is paid for twice.

A shard is a Parquet file of (key, value): a hash and the numbers read, never a prompt. It is written once, under a name
that holds its time and its checksum, and renamed into place. Jobs therefore share the folder without locks, on NFS too.
"""

import hashlib
import logging
import time
import uuid
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from da4icl.engine.passes import Floats
from da4icl.files import replacing

log = logging.getLogger(__name__)

FLUSH_SECONDS = 30
FLUSH_BYTES = 64 * 2**20
SCHEMA = pa.schema([("key", pa.binary()), ("value", pa.binary())])


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class Memo:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.device = ""  # what computes the values now being added
        self.devices: set[str] = set()  # what computed the values found so far
        self._pending: dict[bytes, bytes] = {}
        self._bytes = 0
        self._flushed = time.monotonic()

    def find(self, keys: Collection[bytes]) -> dict[bytes, Floats]:
        """The values that are there. Of two for one key the earlier wins, so a value never changes once it is used."""
        found: dict[bytes, Floats] = {}
        wanted = pa.array(list(keys), pa.binary())
        for shard in sorted(self.folder.glob("*.parquet")):
            if len(found) == len(keys):
                break
            try:
                hits = pc.is_in(pq.ParquetFile(shard).read(["key"])["key"], wanted)
                if not pc.any(hits).as_py():
                    continue
                data = shard.read_bytes()
                if _checksum(data) != shard.stem.rpartition("-")[2]:
                    raise ValueError("wrong checksum")
                table = pq.ParquetFile(pa.BufferReader(data)).read().filter(hits)
            except (OSError, ValueError, KeyError, pa.ArrowException):
                log.warning("%s is damaged, so its passes run again. You can delete it.", shard)
                continue
            self.devices.add(table.schema.metadata[b"device"].decode())
            for key, value in zip(table["key"].to_pylist(), table["value"].to_pylist(), strict=True):
                found.setdefault(key, np.frombuffer(value, np.float32))
        return found

    def add(self, key: bytes, value: Floats) -> None:
        self._pending[key] = value.astype(np.float32).tobytes()
        self._bytes += value.nbytes

    def flush_if_due(self) -> None:
        if self._bytes > FLUSH_BYTES or time.monotonic() - self._flushed > FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self._pending:
            columns = {"key": list(self._pending), "value": list(self._pending.values())}
            buffer = pa.BufferOutputStream()
            table = pa.table(columns, SCHEMA.with_metadata({"device": self.device}))
            pq.write_table(table, buffer, compression="none", use_dictionary=False, write_statistics=False)
            data = buffer.getvalue().to_pybytes()
            name = f"{time.time_ns():020d}-{uuid.uuid4().hex[:8]}-{_checksum(data)}.parquet"
            with replacing(self.folder / name) as scratch:
                scratch.write_bytes(data)
        self._pending, self._bytes, self._flushed = {}, 0, time.monotonic()
