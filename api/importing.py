"""Ascend C as a source for the other functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

if TYPE_CHECKING:
    from ..frontend.ascendc import SourceFile

SUFFIXES = (".h", ".hpp", ".asc", ".cpp", ".cc", ".cce")
SUFFIX_LIST = ", ".join(SUFFIXES)


def is_ascendc(path: str | Path) -> bool:
    return Path(path).suffix.lower() in SUFFIXES


@dataclass(frozen=True)
class AscendC:
    """A file of Ascend C, and how to read it. `includes` are read ahead of it.

    `constants` take the place of the scalar parameters that they name.
    """

    path: str | Path
    template_args: Sequence[str] = ()
    defines: Sequence[str] = ()
    include_dirs: Sequence[str | Path] = ()
    includes: Sequence[str | Path] = ()
    constants: Mapping[str, float] | None = None

    def open(self) -> "SourceFile":
        from ..frontend.ascendc import SourceFile  # Only now is libclang loaded.

        return SourceFile(self.path, self.defines, self.include_dirs, self.includes, self.constants)

    def load_one(self, entry: str | None = None) -> ModuleOp:
        """The vector function `entry`, or the only one."""
        return self.open().import_function(entry, self.template_args)

    def load(self, entry: str | None = None) -> ModuleOp:
        """The vector function `entry`, or all of them."""
        return self.open().import_all(self.template_args) if entry is None else self.load_one(entry)
