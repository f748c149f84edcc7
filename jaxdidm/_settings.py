"""The base of metrics and solvers: frozen dataclasses whose numbers JAX can trace."""

import dataclasses
import math
from typing import Any, ClassVar, Self

import jax

from jaxdidm._arrays import as_floats, is_traced


class Settings:
    """Makes each dataclass that inherits it a pytree.

    Fields named in `_static`, strings, flags and plain functions belong to the tree's structure;
    any other is a subtree. So `normalize` can be a word in one metric and traced in another.
    """

    _static: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def _flatten(self) -> tuple[list[Any], Any]:
        fixed, names, subtrees = [], [], []
        for name, value in sorted(vars(self).items()):
            plain_function = callable(value) and jax.tree_util.all_leaves([value])
            if name in self._static or isinstance(value, str | bool) or plain_function:
                fixed.append((name, value))
            else:
                names.append(name)
                subtrees.append(value)
        return subtrees, (tuple(fixed), tuple(names))

    @classmethod
    def _unflatten(cls, structure: Any, subtrees: Any) -> Self:
        # JAX rebuilds trees from tracers and placeholders, so this skips validation.
        fixed, names = structure
        settings = object.__new__(cls)
        vars(settings).update(fixed)
        vars(settings).update(zip(names, subtrees, strict=True))
        return settings

    def _set(self, name: str, value: Any) -> None:
        vars(self)[name] = value

    def _validated(self) -> Self:
        """A copy whose concrete numbers are checked again and are Python floats."""
        return dataclasses.replace(self)  # type: ignore[type-var]


def checked_number(value: Any, name: str, *, positive: bool = False) -> Any:
    """A finite number >= 0 (or > 0) as a Python float; a tracer is only checked for its shape."""
    number = value
    if not isinstance(value, float):  # plain floats skip NumPy: a search checks dozens a query
        number = as_floats(value, name)
        if number.ndim != 0:
            raise ValueError(f"{name} must be one number; got an array of shape {number.shape}")
        if is_traced(number):
            return number
    if not math.isfinite(number) or number < 0 or (positive and number == 0):
        least = "above 0" if positive else "at least 0"
        raise ValueError(f"{name} must be a finite number, {least}; got {value!r}")
    return float(number)


def checked_numbers(values: Any, name: str) -> tuple[Any, ...]:
    """A sequence of finite numbers >= 0, as a tuple."""
    array = as_floats(values, name)
    if array.ndim != 1:
        raise ValueError(f"{name} must be a sequence of numbers; got shape {array.shape}")
    return tuple(checked_number(value, name) for value in array)
