"""From LLVM IR to code that can be called."""

from functools import cache, lru_cache
from importlib import import_module
from typing import Any, NamedTuple

Processor = tuple[str, str]
"""LLVM's name for it, and its features."""


class MachineCode(NamedTuple):
    address: int
    owner: object
    """The address is valid while this lives."""


@cache
def _llvm() -> Any:
    llvm: Any = import_module("llvmlite.binding")  # Slow to import, and small runs need none.
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@cache
def host() -> Processor:
    return _llvm().get_host_cpu_name(), _llvm().get_host_cpu_features().flatten()


@cache
def features_of(processor: Processor) -> frozenset[str]:
    return frozenset(each[1:] for each in processor[1].split(",") if each[:1] == "+")


@lru_cache(maxsize=256)
def compiled(text: str, processor: Processor, is_optimised: bool = True) -> MachineCode:
    """The module's `@run`."""
    llvm, (name, features) = _llvm(), processor
    target = llvm.Target.from_triple(llvm.get_process_triple())
    machine = target.create_target_machine(
        cpu=name, features=features, opt=int(is_optimised), jit=True
    )
    module = llvm.parse_assembly(text)
    module.data_layout = str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return MachineCode(engine.get_function_address("run"), engine)
