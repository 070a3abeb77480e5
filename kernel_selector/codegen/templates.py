"""Finding templates, and running Jinja on them."""

import functools
import importlib.resources
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from ..core import disk_cache
from ..core.dtypes import C_TYPES, arithmetic_type
from ..core.errors import CompileError
from .jit import literal

_ROOT = Path(str(importlib.resources.files("kernel_selector.cl_templates")))
_BUILT_IN = [_ROOT, *sorted({template.parent.parent for template in _ROOT.glob("*/*/*.j2")})]
"""The folders that built-in templates are named from: the root, and each family's."""


class Template(NamedTuple):
    name: str
    text: str | None
    """`None` for a built-in template, which is loaded by name."""
    folder: Path | None
    """Searched by `include`, after the built-in templates."""

    def read(self) -> str:
        return _built_in()[self.name].read_text(encoding="utf-8") if self.text is None else self.text


def locate(template: str | Path, module: str) -> Template:
    """Find a stage's template. Outside files are read each time, so that edits take effect."""
    if isinstance(template, str) and template in _built_in():
        return Template(template, None, None)
    file = getattr(sys.modules.get(module), "__file__", None)
    folder = Path(file).parent if file else Path.cwd()
    if isinstance(template, str) and ("\n" in template or not template.endswith((".j2", ".cl"))):
        return Template("<string>", template, folder)
    path = folder / template
    try:
        return Template(str(path), path.read_text(encoding="utf-8-sig"), path.parent)
    except (OSError, UnicodeError) as error:
        raise CompileError(f"cannot read the template {str(template)!r}: {error}") from None


@functools.cache
def _built_in() -> dict[str, Path]:
    return {path.relative_to(folder).as_posix(): path for folder in _BUILT_IN for path in folder.glob("*/*.j2")}


class _CompiledTemplates(jinja2.BytecodeCache):
    """Compiling the templates would take a quarter of a network's start. This file holds their options."""

    _SETUP = (jinja2.__version__, sys.version, Path(__file__).read_bytes())

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        bucket.bytecode_from_string(disk_cache.load("templates", (self._SETUP, bucket.key, bucket.checksum)) or b"")

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        disk_cache.keep("templates", (self._SETUP, bucket.key, bucket.checksum), bucket.bytecode_to_string())


def _at_render_time(function: Callable[[Any], Any]) -> Callable[..., Any]:
    """A filter whose results Jinja does not compile in, where they would outlive a change to it."""
    return jinja2.pass_context(lambda _, value: function(value))


@functools.lru_cache(maxsize=32)
def _environment(folder: Path | None) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*_BUILT_IN, folder] if folder else _BUILT_IN, encoding="utf-8-sig"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        bytecode_cache=_CompiledTemplates(),
    )
    filters: dict[str, Any] = {"literal": literal, "c_type": C_TYPES.__getitem__, "arithmetic": arithmetic_type}
    environment.filters.update({name: _at_render_time(function) for name, function in filters.items()})
    environment.globals["kernel"] = environment.get_template("include/entry.cl.j2").module.kernel  # type: ignore[attr-defined]
    return environment


def expand(template: Template, variables: Mapping[str, Any]) -> str:
    environment = _environment(template.folder)
    try:
        if template.text is None:
            return environment.get_template(template.name).render(variables)
        return environment.from_string(template.text).render(variables)
    except jinja2.TemplateError as error:
        frames = traceback.extract_tb(error.__traceback__)
        file, line = next(
            ((f.filename, f.lineno) for f in reversed(frames) if not f.filename.endswith(".py")), ("<", "?")
        )
        place = template.name if file.startswith("<") else file
        raise CompileError(f"cannot render {place}, line {line}: {type(error).__name__}: {error}") from None
