"""The environment variables, and a token that tells when an earlier selection may be stale."""

import functools
import os
import re
from pathlib import Path

import platformdirs

DEVICE = "KERNEL_SELECTOR_DEVICE"
FORCE = "KERNEL_SELECTOR_FORCE"
DENY = "KERNEL_SELECTOR_DENY"
CACHE_DIR = "KERNEL_SELECTOR_CACHE_DIR"
DUMP_DIR = "KERNEL_SELECTOR_DUMP_DIR"

SELECTING = (DEVICE, FORCE, DENY, CACHE_DIR, DUMP_DIR)
"""A change in any of these makes ops select again."""

epoch = object()
"""So does a new object here."""


def invalidate() -> None:
    """Make every op select again at its next call."""
    global epoch
    epoch = object()


def names(variable: str) -> list[str]:
    """The items of a variable that lists names, separated by commas or spaces. A name may have options after it."""
    return re.findall(r"[^\s,(]+(?:\([^)]*\))?", os.environ.get(variable, ""))


def cache_dir() -> Path:
    """Where tuning results, and compiled templates and programs, are kept."""
    return _cache_dir(os.environ.get(CACHE_DIR))


@functools.lru_cache(maxsize=8)
def _cache_dir(given: str | None) -> Path:
    return Path(given or platformdirs.user_cache_dir("kernel-selector")).expanduser()


def dump_dir() -> Path | None:
    """Where rendered sources are kept, if anywhere."""
    folder = os.environ.get(DUMP_DIR)
    return Path(folder).expanduser() if folder else None
