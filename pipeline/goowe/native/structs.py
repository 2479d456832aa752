"""State that kernels reach through one pointer.

Numba passes an array as seven words and counts references to it, which costs more than a tree's work on a
row. A `Struct` is passed as one word. Inside a kernel each of its arrays is a span: the array seen as flat,
with `span[i]` and `span[i:]`, but no length, no negative index and no check of bounds.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, ClassVar, get_type_hints

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils, imputils
from numba.core.typing import templates
from numba.extending import NativeValue, intrinsic, lower_builtin, models, register_model, unbox
from numba.np import numpy_support
from numpy.typing import NDArray

from goowe.native.jit import Function, kernel

Floats = Annotated[NDArray[np.float64], np.dtype(np.float64)]
Ints = Annotated[NDArray[np.int64], np.dtype(np.int64)]
SmallInts = Annotated[NDArray[np.int32], np.dtype(np.int32)]


class SpanType(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        self.numpy_dtype = numpy_support.as_dtype(dtype)
        super().__init__(f"span({dtype})")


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

    def __init_subclass__(cls, short_loops: bool = False) -> None:
        hints = get_type_hints(cls, include_extras=True)
        fields = {name: kind for name, hint in hints.items() if (kind := _type_of(hint)) is not None}
        cls._numba_type_ = StructType(f"{cls.__module__}.{cls.__name__}", fields, short_loops)
        cls._cell_of = {name: cell for cell, name in enumerate(fields)}
        for name, cell in cls._cell_of.items():
            if fields[name] is types.int64:
                setattr(cls, name, property(lambda self, cell=cell: self._ints[cell]))  # type: ignore[misc]
            elif fields[name] is types.float64:
                setattr(cls, name, property(lambda self, cell=cell: self._floats[cell]))  # type: ignore[misc]

    def __new__(cls, *args: Any, **keywords: Any) -> Any:
        self = super().__new__(cls)
        cells = np.zeros(len(cls._cell_of), np.int64)
        vars(self).update(_ints=cells.data, _floats=cells.view(np.float64).data, _address=cells.ctypes.data)
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        kind = self._numba_type_.fields.get(name)
        if kind is types.int64:
            self._ints[self._cell_of[name]] = value
        elif kind is types.float64:
            self._floats[self._cell_of[name]] = value
        else:
            if isinstance(kind, SpanType):
                if not value.flags.c_contiguous or value.dtype != kind.numpy_dtype:
                    raise TypeError(f"{name} must be a C-contiguous array of {kind.dtype}")
                self._ints[self._cell_of[name]] = value.ctypes.data
            elif kind is not None:
                self._ints[self._cell_of[name]] = value._address
            vars(self)[name] = value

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


@register_model(SpanType)
class _SpanModel(models.PrimitiveModel):
    def __init__(self, manager: Any, span: SpanType) -> None:
        super().__init__(manager, span, manager.lookup(span.dtype).get_data_type().as_pointer())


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


def tagged(access: Any, kind: str) -> Any:
    """Tell LLVM that a load or store touches no memory of another kind, so fields can stay in registers."""
    module = access.module
    node = module.add_metadata([kind, module.add_metadata(["goowe"]), ir.IntType(64)(0)])
    access.set_metadata("tbaa", module.add_metadata([node, node, ir.IntType(64)(0)]))
    return access


def _field_pointer(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> Any:
    if struct.short_loops:
        builder.function.attributes.add("optsize")
        builder.function.attributes.add("noimplicitfloat")
    cell = builder.gep(value, [ir.IntType(64)(8 * list(struct.fields).index(name))])
    return builder.bitcast(cell, context.get_value_type(struct.fields[name]).as_pointer())


@imputils.lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> Any:
    return tagged(builder.load(_field_pointer(context, builder, struct, value, name)), f"{struct}.{name}")


@imputils.lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    struct, given = signature.args
    value = context.cast(builder, args[1], given, struct.fields[name])
    tagged(builder.store(value, _field_pointer(context, builder, struct, args[0], name)), f"{struct}.{name}")


@templates.infer_global(operator.getitem)
class _ItemType(templates.AbstractTemplate):
    def generic(self, args: Any, keywords: Any) -> Any:
        span, index = args
        if isinstance(span, SpanType) and isinstance(index, types.SliceType):
            return span(span, index)
        return span.dtype(span, types.int64) if isinstance(span, SpanType) else None


@templates.infer_global(operator.setitem)
class _AssignedType(templates.AbstractTemplate):
    def generic(self, args: Any, keywords: Any) -> Any:
        span = args[0]
        return types.none(span, types.int64, span.dtype) if isinstance(span, SpanType) else None


@lower_builtin(operator.getitem, SpanType, types.Integer)
def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    item, kind = builder.gep(args[0], [args[1]], True), signature.return_type
    if isinstance(kind, types.Number):
        return tagged(builder.load(item), kind.name)
    return context.unpack_value(builder, kind, item)


@lower_builtin(operator.getitem, SpanType, types.SliceType)
def _get_tail(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [context.make_helper(builder, signature.args[1], args[1]).start], True)


@lower_builtin(operator.setitem, SpanType, types.Integer, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, args: Any) -> None:
    item, kind = builder.gep(args[0], [args[1]], True), signature.args[2]
    if isinstance(kind, types.Number):
        tagged(builder.store(args[2], item), kind.name)
    else:
        context.pack_value(builder, kind, args[2], item)


@intrinsic
def _flat(typing_context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(array, SpanType):
            return args[0]
        return cgutils.create_struct_proxy(array)(context, builder, args[0]).data

    if isinstance(array, SpanType) or (isinstance(array, types.Array) and array.layout == "C"):
        return SpanType(array.dtype)(array), generate
    return None


# In a kernel, `flat(array)` is the span of a C-contiguous array. The caller keeps the array alive.
flat: Any = _flat


# For a kernel that allocates nothing and that Python calls.
entry = partial(kernel, _nrt=False, no_cfunc_wrapper=True)


def inner(**options: Any) -> Callable[[Function], Function]:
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


def linked(function: Function) -> Function:
    """Like `inner`, for a large kernel: it is compiled on import, by its annotations, and called by name.

    Numba copies any other kernel into each of its callers, and theirs, and optimises it again every time.
    """
    hints = get_type_hints(function, include_extras=True)
    signature = (_type_of(hints.pop("return")) or types.none)(*map(_type_of, hints.values()))
    dispatcher: Any = kernel(_nrt=False, no_cpython_wrapper=True, forceinline=True)(function)
    dispatcher.compile(signature)
    compiled, name = dispatcher.overloads[signature.args], f"{function.__module__}.{function.__name__}"
    binding.add_symbol(
        name, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_cfunc_wrapper_name)
    )
    external: Any = types.ExternalFunction(name, signature)
    external.dispatcher = dispatcher  # It owns the machine code.
    return external
