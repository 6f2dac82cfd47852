"""An on-disk cache of embeddings, keyed by text and embedder identity."""

import hashlib
import sqlite3
import zlib
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from art.core.filesystem import cache_folder
from art.core.model import Embedder

_CHUNK_SIZE = 500


def embed_with_cache(embedder: Embedder, texts: Sequence[str]) -> NDArray[np.float32]:
    """Return one row for each text. Only texts whose cache entry is missing or corrupt are embedded."""
    path = cache_folder() / "vectors" / f"{_hash_text(embedder.identity).hex()}.sqlite"
    keys = [_hash_text(text) for text in texts]
    texts_by_key = list(dict(zip(keys, texts, strict=True)).items())
    vectors: dict[bytes, bytes] = {}
    for start in range(0, len(texts_by_key), _CHUNK_SIZE):
        chunk = dict(texts_by_key[start : start + _CHUNK_SIZE])
        rows = _execute_statement(
            path, f"SELECT * FROM vectors WHERE key IN ({','.join('?' * len(chunk))})", [list(chunk)]
        )
        vectors |= {
            key: data for key, data, checksum in rows if isinstance(data, bytes) and zlib.crc32(data) == checksum
        }
        if missing := [key for key in chunk if key not in vectors]:
            new_vectors = np.asarray(embedder.embed([chunk[key] for key in missing]), np.float32)
            vectors |= {key: row.tobytes() for key, row in zip(missing, new_vectors, strict=True)}
            _execute_statement(
                path,
                "REPLACE INTO vectors VALUES (?, ?, ?)",
                [(key, vectors[key], zlib.crc32(vectors[key])) for key in missing],
            )
    return np.frombuffer(b"".join(vectors[key] for key in keys), np.float32).reshape(len(keys), -1)


def _hash_text(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()[:16]


def _execute_statement(
    path: Path, statement: str, parameter_sets: Sequence[Sequence[object]]
) -> list[tuple[bytes, bytes, int]]:
    """Run `statement` for each parameter set. An unusable cache counts as empty."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=30)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, data BLOB, checksum INTEGER)")
            return [row for values in parameter_sets for row in database.execute(statement, values)]
    except sqlite3.OperationalError, OSError:
        return []
    except sqlite3.DatabaseError:  # The file is corrupt.
        with suppress(OSError):
            path.unlink()
        return []
