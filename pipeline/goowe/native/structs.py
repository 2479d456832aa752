"""State that kernels reach through one pointer.

Numba passes an array as seven words and counts references to it, which costs more than a tree's work on a
row. A `Struct` is passed as one word. Inside a kernel each of its arrays is a span: see spans.py.
"""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, ClassVar, get_type_hints

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import imputils
from numba.core.typing import templates
from numba.extending import NativeValue, intrinsic, models, register_model, unbox
from numpy.typing import NDArray

from goowe.native.checks import CHECKED
from goowe.native.jit import kernel
from goowe.native.spans import SpanType, tagged
from goowe.native.spans import flat as flat

Floats = Annotated[NDArray[np.float64], np.dtype(np.float64)]
Ints = Annotated[NDArray[np.int64], np.dtype(np.int64)]
SmallInts = Annotated[NDArray[np.int32], np.dtype(np.int32)]
Singles = Annotated[NDArray[np.float32], np.dtype(np.float32)]

# The words that a field takes. A checked span has its size in the second.
_WORDS = 2 if CHECKED else 1
_word_at = ctypes.c_ssize_t.from_address


def _data_address(array: NDArray[Any]) -> int:
    """`array.ctypes.data`, with less set-up: in NumPy's C interface it follows the object's head."""
    return _word_at(id(array) + object.__basicsize__).value


class StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, types.Type], short_loops: bool) -> None:
        self.fields, self.short_loops = fields, short_loops
        super().__init__(name)


class Struct:
    """Kernels see the fields that a subclass annotates as int, float, a Struct, or an array with a dtype.

    They may assign to the numbers. Python sees the same numbers, and the arrays with their own shapes.
    With `short_loops=True` in the class statement, LLVM neither unrolls nor vectorises a kernel that touches
    a field: for loops of a few turns, setting that up costs more than it saves.
    """

    _numba_type_: ClassVar[StructType]
    _cell_of: ClassVar[dict[str, int]]
    _ints: Any
    _floats: Any
    _address: Any

    def __init_subclass__(cls, short_loops: bool = False) -> None:
        hints = get_type_hints(cls, include_extras=True)
        fields = {name: kind for name, hint in hints.items() if (kind := _type_of(hint)) is not None}
        cls._numba_type_ = StructType(f"{cls.__module__}.{cls.__name__}", fields, short_loops)
        cls._cell_of = {name: _WORDS * cell for cell, name in enumerate(fields)}
        for name, cell in cls._cell_of.items():
            if fields[name] is types.int64:
                setattr(cls, name, property(lambda self, cell=cell: self._ints[cell]))  # type: ignore[misc]
            elif fields[name] is types.float64:
                setattr(cls, name, property(lambda self, cell=cell: self._floats[cell]))  # type: ignore[misc]

    def __new__(cls, *args: Any, **keywords: Any) -> Any:
        self = super().__new__(cls)
        cells = np.zeros(_WORDS * len(cls._cell_of), np.int64)
        vars(self).update(
            _ints=cells.data, _floats=cells.view(np.float64).data, _address=_data_address(cells)
        )
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        kind = self._numba_type_.fields.get(name)
        if kind is types.int64:
            self._ints[self._cell_of[name]] = value
        elif kind is types.float64:
            self._floats[self._cell_of[name]] = value
        else:
            if type(kind) is SpanType:
                if not (
                    isinstance(value, np.ndarray)
                    and value.flags.c_contiguous
                    and value.dtype == kind.numpy_dtype
                ):
                    raise TypeError(f"{name} must be a C-contiguous array of {kind.dtype}")
                self._ints[self._cell_of[name]] = _data_address(value)
                if CHECKED:
                    self._ints[self._cell_of[name] + 1] = value.size
            elif kind is not None:
                self._ints[self._cell_of[name]] = value._address
            self.__dict__[name] = value

    def __getstate__(self) -> dict[str, Any]:
        # A copy must not take over our addresses.
        names = (self._cell_of.keys() | vars(self).keys()) - {"_ints", "_floats", "_address"}
        return {name: getattr(self, name) for name in sorted(names) if hasattr(self, name)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)


def _type_of(hint: Any) -> Any:
    if hint in (int, float):
        return types.int64 if hint is int else types.float64
    if hasattr(hint, "__metadata__"):
        return SpanType(numba.from_dtype(hint.__metadata__[0]))
    return hint._numba_type_ if isinstance(hint, type) and issubclass(hint, Struct) else None


register_model(StructType)(models.OpaqueModel)


@unbox(StructType)
def _unbox_struct(struct: StructType, value: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(value, "_address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer)


@templates.infer_getattr
class _FieldTypes(templates.AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> types.Type | None:  # type: ignore[override]
        return struct.fields.get(name)


def _field_pointer(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> Any:
    if struct.short_loops:
        builder.function.attributes.add("optsize")
        builder.function.attributes.add("noimplicitfloat")
    cell = builder.gep(value, [ir.IntType(64)(8 * _WORDS * list(struct.fields).index(name))])
    return builder.bitcast(cell, context.get_value_type(struct.fields[name]).as_pointer())


@imputils.lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> Any:
    return tagged(builder.load(_field_pointer(context, builder, struct, value, name)), f"{struct}.{name}")


@imputils.lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct, given = signature.args
    value = context.cast(builder, args[1], given, struct.fields[name])
    tagged(builder.store(value, _field_pointer(context, builder, struct, args[0], name)), f"{struct}.{name}")


# For a kernel that allocates nothing and that Python calls.
entry = partial(kernel, _nrt=False, no_cfunc_wrapper=True)


def inner[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """For a kernel that allocates nothing and that only kernels call. Any integer comes in as an int64."""

    def decorate(function: Function) -> Function:
        dispatcher: Any = entry(no_cpython_wrapper=True, **options)(function)
        template_for = dispatcher.get_call_template
        # Numba would compile it again for each width of integer, and for each constant.
        dispatcher.get_call_template = lambda args, keywords: template_for(
            tuple(types.int64 if isinstance(kind, types.Integer) else types.unliteral(kind) for kind in args),
            keywords,
        )
        return dispatcher

    return decorate


inlined = partial(inner, forceinline=True)


def linked[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inner`, for a large kernel: it is compiled on import, by its annotations, and called by name.

    Numba copies any other kernel into each of its callers, and theirs, and optimises it again every time.
    """
    hints = get_type_hints(function, include_extras=True)
    signature = (_type_of(hints.pop("return")) or types.none)(*map(_type_of, hints.values()))
    dispatcher: Any = kernel(_nrt=False, no_cpython_wrapper=True, forceinline=True)(function)
    dispatcher.compile(signature)
    compiled, name = dispatcher.overloads[signature.args], f"{function.__module__}.{function.__name__}"
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name)
    binding.add_symbol(name, address)
    external: Any = types.ExternalFunction(name, signature)
    external.dispatcher = dispatcher  # It owns the machine code.
    external.address = address
    return external


def address_of(target: Any) -> int:
    """The address of a Struct or a linked kernel, for `call`. It holds in this process, while they live."""
    return int(target._address if isinstance(target, Struct) else target.address)


@intrinsic
def _call(typing_context: Any, function: Any, struct: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = [builder.inttoptr(args[1], ir.IntType(8).as_pointer()), *args[2:]]
        kind = ir.FunctionType(ir.IntType(8).as_pointer(), [value.type for value in values])
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    rest = [types.int64 if isinstance(kind, types.Integer) else kind for kind in (first, second)]
    return types.none(types.int64, types.int64, *rest), generate


# In a kernel, `call(kernel's address, struct's address, a, b)` runs a linked kernel that returns nothing.
# One compiled caller thus serves any kernels. Nothing checks that the arguments suit them.
call: Any = _call
