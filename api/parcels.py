"""Work for a machine that shares no files with this one: IR and the user's Python go as text."""

import pickle
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_loader
from io import BytesIO, StringIO
from pathlib import Path
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.printer import Printer

from ..dialects.diagnostics import InputError
from ..frontend.mlir import new_context
from ..frontend.parser import parse
from .oracle import Oracle
from .plugins import PLUGIN_PREFIX
from .replies import parts_of


@dataclass
class UserModules(MetaPathFinder, SourceLoader):
    """The user's modules, imported from their text under the paths that they had."""

    paths: dict[str, str]
    texts: dict[str, bytes]
    """By path."""

    def add(self, name: str, path: Path) -> None:
        self.paths[name], self.texts[str(path)] = str(path), path.read_bytes()

    def add_beside(self, path: Path) -> None:
        """Those that have been imported from the folder of `path`."""
        folder = path.resolve().parent
        for name, module in list(sys.modules.items()):
            stem, file = folder.joinpath(*name.split(".")), getattr(module, "__file__", None)
            is_ours = name.partition(".")[0] in ("xasc", "__main__")
            if file in (f"{stem}.py", str(stem / "__init__.py")) and not is_ours:
                self.add(name, Path(str(file)))

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if fullname in self.paths:
            return spec_from_loader(fullname, self)
        is_folder = any(name.startswith(f"{fullname}.") for name in self.paths)
        return ModuleSpec(fullname, None, is_package=True) if is_folder else None

    def get_filename(self, fullname: str | None = None) -> str:
        return self.paths[fullname or ""]

    def get_data(self, path: str) -> bytes:
        return self.texts[path]

    def install(self) -> None:
        """In place of the last parcel's, since a worker outlives the user's edits."""
        earlier = [each for each in sys.meta_path if isinstance(each, UserModules)]
        sys.meta_path[:] = [self, *(each for each in sys.meta_path if each not in earlier)]
        for name in (name for each in (self, *earlier) for name in each.paths):
            sys.modules.pop(name, None)
            sys.modules.pop(name.partition(".")[0], None)


def _plugin_class(module_name: str, name: str) -> type:
    return getattr(import_module(module_name), name)


def _module_text(module: ModuleOp) -> tuple[str, list[Any]]:
    """Locations and names go apart, since findings quote them and parsing would alter them."""
    labels: list[Any] = []
    for part in parts_of(module):
        labels.append(part.location if isinstance(part, Operation) else part.name_hint)
    for part in parts_of(bare := module.clone()):
        if isinstance(part, SSAValue):
            part.name_hint = None
    Printer(text := StringIO(), print_generic_format=True).print_op(bare)
    return text.getvalue(), labels


def _parsed(text: str, labels: list[Any]) -> ModuleOp:
    module = parse(new_context(), text, "<sent>")
    for part, label in zip(parts_of(module), labels, strict=True):
        if isinstance(part, Operation):
            part.location = label
        else:
            part.name_hint = label
    return module


def _op_at(module: ModuleOp, at: int) -> Operation:
    return list(module.walk())[at]


class _Packer(pickle.Pickler):
    def __init__(self, stream: BytesIO):
        super().__init__(stream)
        self.modules = UserModules({}, {})

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Operation):
            if isinstance(top := obj.get_toplevel_object(), ModuleOp) and top is not obj:
                return _op_at, (top, list(top.walk()).index(obj))
            assert isinstance(obj, ModuleOp)
            return _parsed, _module_text(obj)
        if isinstance(obj, Oracle):
            self.modules.add_beside(obj.path)
            return Oracle, (obj.path, obj.text)
        if isinstance(obj, type) and obj.__module__.startswith(PLUGIN_PREFIX):
            path = Path(str(sys.modules[obj.__module__].__file__))
            self.modules.add(obj.__module__, path)
            self.modules.add_beside(path)
            return _plugin_class, (obj.__module__, obj.__name__)
        if isinstance(obj, type) and (obj.__module__ == "__main__" or "<" in obj.__qualname__):
            message = f"{obj.__name__} can't be sent to a cluster; define it in a plug-in file"
            raise InputError(None, message)
        return NotImplemented


def pack(work: object) -> bytes:
    (packer := _Packer(stream := BytesIO())).dump(work)
    return pickle.dumps((packer.modules, stream.getvalue()))


def unpack(parcel: bytes) -> Any:
    modules, work = pickle.loads(parcel)
    modules.install()
    return pickle.loads(work)
