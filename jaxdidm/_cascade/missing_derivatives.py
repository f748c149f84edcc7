"""Derivatives that are not offered raise an error; JAX's own way out would be a silent zero."""

import functools
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxdidm._arrays import Array


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def refuse_now(message: str, tree: Any) -> Any:
    """The identity, which raises as soon as it is differentiated."""
    return tree


@refuse_now.defjvp
def _refuse_now_jvp(message: str, primals: Any, tangents: Any) -> Any:
    raise NotImplementedError(message)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def refuse_if_used(message: str, array: Array, source: Array) -> Array:
    """`array`, whose derivative raises if `source` has one and it is really asked for.

    So the array can still leave `jax.grad` as auxiliary data.
    """
    return array


@refuse_if_used.defjvp
def _refuse_if_used_jvp(message: str, primals: Any, tangents: Any) -> Any:
    array, source = primals
    missing = _missing_tangent.bind(tangents[1], message=message)
    return refuse_if_used(message, array, source), missing.sum() * jax.numpy.ones_like(array)


def _raise(*_: Any, message: str) -> Any:
    raise NotImplementedError(message)


def _transpose(cotangent: Any, _: Any, *, message: str) -> list[Any]:
    return [None] if type(cotangent) is ad.Zero else _raise(message=message)


_missing_tangent = Primitive("jaxdidm_missing_tangent")
_missing_tangent.def_impl(_raise)
_missing_tangent.def_abstract_eval(lambda tangent, *, message: tangent)
mlir.register_lowering(_missing_tangent, _raise)
ad.primitive_transposes[_missing_tangent] = _transpose
batching.defvectorized(_missing_tangent)
