"""Things that are slow to make, kept in the cache folder. A missing, damaged or unwritable file only costs time."""

import contextlib
import hashlib
from pathlib import Path

from . import settings
from .files import write_atomically

_MOST_FILES = 2048
"""In a folder. Past this, the older half goes."""
_DIGEST_BYTES = hashlib.sha256().digest_size


def _path(folder: str, key: object) -> Path:
    return settings.cache_dir() / folder / hashlib.sha256(repr(key).encode()).hexdigest()


def load(folder: str, key: object) -> bytes | None:
    """What was kept under a key with the same `repr`, which must cover all that went into it."""
    with contextlib.suppress(OSError):
        stored = _path(folder, key).read_bytes()
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        return content if hashlib.sha256(content).digest() == digest else None
    return None


def keep(folder: str, key: object, content: bytes) -> None:
    with contextlib.suppress(OSError):
        write_atomically(path := _path(folder, key), hashlib.sha256(content).digest() + content)
        kept = list(path.parent.iterdir())
        if len(kept) > _MOST_FILES:
            for oldest in sorted(kept, key=lambda file: file.stat().st_mtime)[: len(kept) // 2]:
                oldest.unlink()
