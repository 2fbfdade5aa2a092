"""Importing Ascend C vector functions, with libclang and declarations of our own."""

from collections.abc import Sequence
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from .source_file import SourceFile, VectorFunction

__all__ = ["SourceFile", "VectorFunction", "import_function"]


def import_function(
    path: str | Path,
    entry: str | None = None,
    template_args: Sequence[str] = (),
    defines: Sequence[str] = (),
    include_dirs: Sequence[str | Path] = (),
    includes: Sequence[str | Path] = (),
) -> ModuleOp:
    """A module of one function. For several of one file, use a `SourceFile`."""
    return SourceFile(path, defines, include_dirs, includes).import_function(entry, template_args)
