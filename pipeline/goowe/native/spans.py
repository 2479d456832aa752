"""A span is an array seen as flat, with `span[i]` and `span[i:]`, but no length and no negative index.

It is one pointer. Only in the checked mode does it carry its size too.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, errors, rewrites
from numba.core import ir as numba_ir
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model
from numba.np import numpy_support

from goowe.native.checks import CHECKED, require_within


class SpanType(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        self.numpy_dtype = numpy_support.as_dtype(dtype)
        super().__init__(f"span({dtype})")


@register_model(SpanType)
class _SpanModel(models.PrimitiveModel):
    def __init__(self, manager: Any, span: SpanType) -> None:
        pointer = manager.lookup(span.dtype).get_data_type().as_pointer()
        super().__init__(
            manager, span, ir.LiteralStructType([pointer, ir.IntType(64)]) if CHECKED else pointer
        )


def tagged(access: Any, kind: str) -> Any:
    """Tell LLVM that a load or store touches no memory of another kind, so fields can stay in registers.

    So no memory may be seen through spans of two types.
    """
    module = access.module
    node = module.add_metadata([kind, module.add_metadata(["goowe"]), ir.IntType(64)(0)])
    access.set_metadata("tbaa", module.add_metadata([node, node, ir.IntType(64)(0)]))
    return access


def item_pointer(context: Any, builder: Any, span: Any, index: Any, count: int = 1) -> Any:
    """The address of `count` items from `index` on."""
    if not CHECKED:
        return builder.gep(span, [index], True)
    require_within(context, builder, index, count, builder.extract_value(span, 1))
    return builder.gep(builder.extract_value(span, 0), [index])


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


@rewrites.register_rewrite("after-inference")
class _OnlyTails(rewrites.Rewrite):
    """Refuses a stop or a step. Numba gives `[i:]` and `[i:j]` one type, so this reads the code."""

    def match(self, function: Any, block: Any, kinds: Any, calls: Any) -> bool:
        for item in block.find_exprs():
            if item.op in ("getitem", "static_getitem") and isinstance(kinds[item.value.name], SpanType):
                index = item.index if item.op == "getitem" else item.index_var
                if isinstance(kinds[index.name], types.SliceType) and not _is_tail(function, kinds, index):
                    raise errors.TypingError("A span has only slices of the form span[start:].", item.loc)
        return False


def _is_tail(function: Any, kinds: Any, index: Any) -> bool:
    made = function.get_definition(index)
    if isinstance(made, numba_ir.Const):
        return made.value.stop is None and made.value.step is None
    arguments = made.args if isinstance(made, numba_ir.Expr) and made.op == "call" else []
    return len(arguments) == 2 and kinds[arguments[1].name] == types.none


@lower_builtin(operator.getitem, SpanType, types.Integer)
def _get_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    item, kind = item_pointer(context, builder, *args), signature.return_type
    if isinstance(kind, types.Number):
        return tagged(builder.load(item), kind.name)
    return context.unpack_value(builder, kind, item)


def _with_size(builder: Any, pointer: Any, size: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, [pointer, size])


@lower_builtin(operator.getitem, SpanType, types.SliceType)
def _get_tail(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    start = context.make_helper(builder, signature.args[1], args[1]).start
    tail = item_pointer(context, builder, args[0], start, 0)
    return (
        _with_size(builder, tail, builder.sub(builder.extract_value(args[0], 1), start)) if CHECKED else tail
    )


@lower_builtin(operator.setitem, SpanType, types.Integer, types.Any)
def _set_item(context: Any, builder: Any, signature: Any, args: Any) -> None:
    item, kind = item_pointer(context, builder, args[0], args[1]), signature.args[2]
    if isinstance(kind, types.Number):
        tagged(builder.store(args[2], item), kind.name)
    else:
        context.pack_value(builder, kind, args[2], item)


@intrinsic
def _flat(typing_context: Any, array: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(array, SpanType):
            return args[0]
        parts = cgutils.create_struct_proxy(array)(context, builder, args[0])
        return _with_size(builder, parts.data, parts.nitems) if CHECKED else parts.data

    if isinstance(array, SpanType) or (isinstance(array, types.Array) and array.layout == "C"):
        return SpanType(array.dtype)(array), generate
    return None


# In a kernel, `flat(array)` is the span of a C-contiguous array. The caller keeps the array alive.
flat: Any = _flat
