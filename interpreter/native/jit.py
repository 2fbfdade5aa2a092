"""From LLVM IR to a function that Python can call."""

import ctypes
from collections.abc import Callable
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

Processor = tuple[str, str]
"""LLVM's name for it, and its features."""

_RUN = ctypes.CFUNCTYPE(
    ctypes.c_int32, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int32
)


@cache
def _host() -> Processor:
    llvm: Any = import_module("llvmlite.binding")
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def features_of(processor: Processor | None) -> frozenset[str]:
    """Those that this processor has, or else the host."""
    return frozenset(each[1:] for each in (processor or _host())[1].split(",") if each[:1] == "+")


@lru_cache(maxsize=256)
def compiled(text: str, processor: Processor | None) -> Callable[..., int]:
    """The module's `@run`, for this processor or else the host's."""
    llvm: Any = import_module("llvmlite.binding")  # Slow to import, and small runs need none.
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = processor or _host()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(cpu=name, features=features, opt=1, jit=True)
    module = llvm.parse_assembly(text)
    module.data_layout = str(machine.target_data)
    module.verify()
    inliner = llvm.create_new_module_pass_manager()
    inliner.add_always_inliner_pass()
    inliner.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    run: Any = _RUN(engine.get_function_address("run"))
    run.engine = engine  # It owns the code.
    return run
