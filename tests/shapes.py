"""Checks jaxtyping's annotations, and no others, at a small share of a type checker's cost."""

import functools
import inspect
import numbers
import types
import typing

import jax
import numpy as np
from jaxtyping import AbstractArray, jaxtyped


def _shape_of(annotation):
    optional = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    options = typing.get_args(annotation) if optional else [annotation]
    return next((x for x in options if inspect.isclass(x) and issubclass(x, AbstractArray)), None)


@functools.cache
def _fields(kind):
    shapes = {name: _shape_of(hint) for name, hint in kind.__annotations__.items()}
    return {name: shape for name, shape in shapes.items() if shape}


def check(name, value, shape):
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        with jaxtyped("context"):  # a named tuple's axes are its own
            for field, own in _fields(type(value)).items():
                check(f"{name}.{field}", getattr(value, field), own)
    elif shape is not None and isinstance(value, jax.Array | np.ndarray | numbers.Number):
        array = value if hasattr(value, "shape") else np.asarray(value)
        if array.dtype != jax.dtypes.float0 and not isinstance(array, shape):
            raise TypeError(f"{name} is {array.dtype}{array.shape}, not {shape}")


def checked(function):
    if inspect.isclass(function) or "<locals>" in function.__qualname__:
        return function
    signature = inspect.signature(function)
    shapes = {name: _shape_of(own.annotation) for name, own in signature.parameters.items()}
    returns = _shape_of(signature.return_annotation)

    @functools.wraps(function)
    def wrapped(*arguments, **options):
        with jaxtyped("context"):
            for name, value in signature.bind(*arguments, **options).arguments.items():
                check(name, value, shapes[name])
            result = function(*arguments, **options)
            check("the result", result, returns)
        return result

    return wrapped
