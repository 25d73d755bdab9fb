"""Numba's compiler, arranged to treat an entry kernel and all that it calls as one program.

Numba optimises each function and emits its machine code, and does both again inside each of its
callers. Here a callee is only translated for LLVM, and the entry optimises and emits the whole
once. This affects only functions that name one of the two compilers as their `pipeline_class`.

The classes override parts of Numba that are not public, so pyproject.toml caps its version.
"""

import copy
import functools
from collections import Counter
from typing import Any

import llvmlite.binding as llvm
from numba.core import ir, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.core.utils import OPERATORS_TO_BUILTINS

_MANGLED = "_ZN"  # how the names of compiled Python functions start, unlike those of the runtime


class _CalleeLibrary(JITCodeLibrary):
    """One function for LLVM: not optimised, not linked to its callees, and without machine code."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return _NoMachineCode()

    def _get_module_for_linking(self) -> Any:
        """The function, with one copy of everything that it calls, directly or not."""
        callees, numbas_own = self._reachable()
        module = self._final_module.clone()
        for library in callees:
            module.link_in(library._final_module, preserve=True)
        # The entry may get the same function through several of its callees.
        for function in module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                function.linkage = llvm.Linkage.linkonce_odr
        for library in numbas_own:
            module.link_in(library._get_module_for_linking(), preserve=True)
        return module

    def _reachable(self) -> tuple[list[Any], list[Any]]:
        """The libraries that this one needs: those of kernels, and those of Numba's functions."""
        callees, numbas_own = [], []
        seen = {self}
        pending = list(self._linking_libraries)
        while pending:
            library = pending.pop()
            if library in seen:
                continue
            seen.add(library)
            if isinstance(library, _CalleeLibrary):
                callees.append(library)
                pending += library._linking_libraries
            else:
                numbas_own.append(library)
        return callees, numbas_own


class _NoMachineCode:
    """Stands in for the code generator, which would write an address into the machine code."""

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _EntryLibrary(JITCodeLibrary):
    """A function that Python calls, optimised once together with all its callees."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        module = self._final_module
        for function in module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr and function.name.startswith(_MANGLED):
                # LLVM drops the arguments that an internal function does not use. It then needs a
                # new name, or the loader would give it to other code that calls the original.
                function.linkage = llvm.Linkage.internal
                function.name = f"internal.{function.name}"
        # These few passes shrink the code, so that the full pipeline takes half as long.
        shrink = llvm.create_new_module_pass_manager()
        shrink.add_sroa_pass()
        shrink.add_instruction_combine_pass()
        shrink.add_simplify_cfg_pass()
        shrink.add_refprune_pass()
        shrink.add_dead_arg_elimination_pass()
        shrink.add_aggressive_dce_pass()
        shrink.run(module, self._new_pass_builder())
        builder = self._new_pass_builder()
        full = builder.getModulePassManager()
        full.add_refprune_pass()
        full.run(module, builder)

    def _new_pass_builder(self) -> Any:
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = True
        options.loop_unrolling = False  # it doubles the machine code, which then runs no faster
        return llvm.create_pass_builder(self._codegen._tm, options)


class _BorrowingLower(Lower):
    """Translates a function for LLVM, reading its arguments and their fields where they are.

    Numba copies each to a variable and counts a reference to every array in it, which for a tuple
    of fifty arrays is most of a small function's code. Neither is needed for a variable that is
    assigned once: tuples cannot change, and the caller holds the arrays until the call returns.
    """

    def pre_lower(self) -> None:
        super().pre_lower()
        assignments = [
            each for block in self.blocks.values() for each in block.find_insts(ir.Assign)
        ]
        counts = Counter(each.target.name for each in assignments)
        self.only_value = {
            each.target.name: each.value for each in assignments if counts[each.target.name] == 1
        }
        self.borrowed = {name: path for name in self.only_value if (path := self._path(name))}

    def _path(self, name: str) -> list[int] | None:
        """The position of the argument, and then of each field, that a variable always holds."""
        value, kind = self.only_value.get(name), self.typeof(name)
        if isinstance(value, ir.Arg):
            holds_arrays = isinstance(kind, types.BaseTuple | types.Array)
            if holds_arrays and kind == self.fndesc.argtypes[value.index]:
                return [value.index]
        elif isinstance(value, ir.Expr) and value.op == "getattr":
            owner = self.typeof(value.value.name)
            if isinstance(owner, types.BaseNamedTuple) and value.attr in owner.fields:
                field = owner.fields.index(value.attr)
                path = self._path(value.value.name)
                if path and kind == owner[field]:
                    return [*path, field]
        return None

    def lower_inst(self, inst: Any) -> None:
        if isinstance(inst, ir.Assign) and inst.target.name in self.borrowed:
            return
        if isinstance(inst, ir.Del) and inst.value in self.borrowed:
            return
        super().lower_inst(inst)

    def loadvar(self, name: str) -> Any:
        if name not in self.borrowed:
            return super().loadvar(name)
        position, *fields = self.borrowed[name]
        argument = self.fnargs[position]
        return self.builder.extract_value(argument, fields) if fields else argument


@register_pass(mutates_CFG=True, analysis_only=False)
class _BorrowingLowering(NativeLowering):
    _name = "recopt_borrowing_lowering"
    lowering_class = _BorrowingLower


def _remembering_operators(context: Any) -> Any:
    """A copy of a typing context that finds each operator's signature once for given types."""

    def resolve(function: Any, arguments: Any, keywords: Any) -> Any:
        # Not for other functions: resolving one also selects the code that the call will use.
        if isinstance(function, types.Function) and function.typing_key in OPERATORS_TO_BUILTINS:
            return _operator_signature(context, function, tuple(arguments))
        return context.resolve_function_type(function, arguments, keywords)

    remembering = copy.copy(context)
    remembering.resolve_function_type = resolve
    return remembering


@functools.cache
def _operator_signature(context: Any, operator: Any, arguments: tuple[Any, ...]) -> Any:
    return context.resolve_function_type(operator, arguments, {})


class _KernelCompiler(Compiler):
    library_class: Any

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.typingctx = _remembering_operators(state.typingctx)
        state.library = self.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_BorrowingLowering if step is NativeLowering else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


class CalleeCompiler(_KernelCompiler):
    """For a function that only compiled code calls. It cannot use Python objects, or `print`."""

    library_class = _CalleeLibrary


class EntryCompiler(_KernelCompiler):
    """For a function that Python calls."""

    library_class = _EntryLibrary
