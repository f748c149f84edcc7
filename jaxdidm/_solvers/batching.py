"""Functions that see all of `vmap`'s axes at once, so that a whole batch is one pool of problems.

They are primitives, since `jax.custom_batching` would trace a solver again for each `vmap`, and
`jax.pure_callback` copies its arguments on the thread that waits for it, which hangs on one core.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir
from jax.lax import bitcast_convert_type as cast

from jaxdidm._arrays import Array, usual_settings


def on_device(function: Callable[..., Any], results: Any, *arguments: Any, **options: Any) -> Any:
    """`function(*arguments, **options, on_cpu=...)`, given and giving a leading axis of the batch.

    `results` is a tree of the shapes and dtypes of one member's outputs. Options must be hashable.
    """
    return _bind(_on_device, function, results, arguments, options)


def on_host(function: Callable[..., Any], results: Any, *arguments: Any, **options: Any) -> Any:
    """The same for a function of NumPy arrays, which must neither call JAX nor raise."""
    # Results cross as bytes: a thread outside `jax.enable_x64` would round float64 to float32.
    as_bytes = jax.tree.map(
        lambda result: jax.ShapeDtypeStruct((*result.shape, result.dtype.itemsize), np.uint8),
        results,
    )
    found = _bind(_on_host, function, as_bytes, arguments, options)
    return jax.tree.map(lambda x, like: cast(x, like.dtype).reshape(like.shape), found, results)


def _bind(
    primitive: Primitive, function: Any, results: Any, arguments: Any, options: dict[str, Any]
) -> Any:
    leaves, structure = jax.tree.flatten(arguments)
    shapes, result_structure = jax.tree.flatten(results)
    outputs = primitive.bind(
        *map(jnp.asarray, leaves),
        call=(function, structure, tuple(options.items())),
        results=tuple((result.shape, np.dtype(result.dtype)) for result in shapes),
        batch=(),
    )
    return jax.tree.unflatten(result_structure, outputs)


def _run(
    *leaves: Array, call: Any, results: Any, batch: tuple[int, ...], **more: Any
) -> list[Array]:
    function, structure, options = call
    folded = [leaf.reshape(math.prod(batch), *leaf.shape[len(batch) :]) for leaf in leaves]
    outputs = function(*jax.tree.unflatten(structure, folded), **dict(options), **more)
    return [output.reshape(batch + output.shape[1:]) for output in jax.tree.leaves(outputs)]


def _run_on_device(*leaves: Array, results: Any, batch: tuple[int, ...], **rest: Any) -> Any:
    if 0 in batch:
        return [jnp.zeros(batch + shape, dtype) for shape, dtype in results]
    with jax.enable_x64(results[0][1] == np.float64), usual_settings():
        return _run(*leaves, results=results, batch=batch, **rest)


def _lower_callback(context: Any, *operands: Any, **parameters: Any) -> Any:
    def callback(*leaves: np.ndarray) -> tuple[np.ndarray, ...]:
        with np.errstate(all="ignore"):
            outputs = _run(*leaves, **parameters)
        return tuple(np.array(output, order="C")[..., None].view(np.uint8) for output in outputs)

    shapes = context.avals_in, context.avals_out
    return mlir.emit_python_callback(
        context, callback, None, list(operands), *shapes, has_side_effect=False, returns_token=False
    )[0]


def _primitive(name: str) -> Primitive:
    primitive = Primitive(name)
    primitive.multiple_results = True

    def shapes(*_: Any, call: Any, results: Any, batch: tuple[int, ...]) -> list[Any]:
        return [jax.core.ShapedArray(batch + shape, dtype) for shape, dtype in results]

    def fold(leaves: Any, axes: Any, *, batch: tuple[int, ...], **rest: Any) -> Any:
        pairs = list(zip(leaves, axes, strict=True))
        size = next(leaf.shape[axis] for leaf, axis in pairs if axis is not None)
        leaves = [batching.bdim_at_front(leaf, axis, size) for leaf, axis in pairs]
        outputs = primitive.bind(*leaves, batch=(size, *batch), **rest)
        return outputs, [0] * len(outputs)

    def eagerly(*leaves: Array, **parameters: Any) -> Any:
        with jax.disable_jit(False):
            return jax.jit(functools.partial(primitive.bind, **parameters))(*leaves)

    primitive.def_abstract_eval(shapes)
    primitive.def_impl(eagerly)
    batching.primitive_batchers[primitive] = fold
    return primitive


_on_device, _on_host = _primitive("jaxdidm_on_device"), _primitive("jaxdidm_on_host")
mlir.register_lowering(_on_host, _lower_callback, cacheable=False)
for _platform in (None, "cpu"):
    _rule = mlir.lower_fun(functools.partial(_run_on_device, on_cpu=_platform == "cpu"))
    mlir.register_lowering(_on_device, _rule, platform=_platform)
