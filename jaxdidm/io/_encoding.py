"""Labels as feature columns: one-hot over a set's own labels, or fixed for molecules."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxdidm._graph.codes import Codes, Features
from jaxdidm.io._raw import Label

Encoding = Sequence[Sequence[Label]]
LabelColumns = Sequence[Sequence[Label]]

# Stored distances and trained models depend on these orders, so they never change.
_COMMON = ("C", "N", "O", "S", "F", "Cl", "Br", "I", "P", "B")
_ELEMENTS = """
    * H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As Se Br
    Kr Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb Dy Ho Er
    Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm Bk Cf Es Fm Md
    No Lr Rf Db Sg Bh Hs Mt Ds Rg Cn Nh Fl Mc Lv Ts Og
"""
_SHARED_COLUMNS, _SHARED_BY_EACH = 10, 3
_BONDS = ("single", "double", "triple", "aromatic")
# Past this many columns, a node keeps only where its ones are.
MOST_DENSE_COLUMNS = 256


class OneHot:
    """One block of feature columns for each column of labels."""

    def __init__(self, encoding: Encoding, num_columns: int, part: str) -> None:
        self._part, self._option = part, "encoding" if part == "node" else "edge_encoding"
        if not _is_encoding(encoding):
            raise ValueError(
                f"{self._option} must hold a list of distinct labels for each label column, "
                f'such as [["C", "N", "O"]]; got {encoding!r:.80}'
            )
        if len(encoding) != num_columns:
            raise ValueError(
                f"the number of label columns is {num_columns}, "
                f"but {len(encoding)} in the {self._option}"
            )
        self.encoding = tuple(tuple(labels) for labels in encoding)
        self.width = 0
        self._positions = []
        for labels in self.encoding:
            self._positions.append({label: at for at, label in enumerate(labels, self.width)})
            self.width += len(labels)
        several = len(self.encoding) > 1
        self.names = tuple(
            f"label {at}: {label}" if several else f"label {label}"
            for at, labels in enumerate(self.encoding)
            for label in labels
        )

    def __call__(self, columns: LabelColumns, place: str) -> Features:
        ones = np.empty((len(columns[0]), len(columns)), np.int64)
        for slot, (positions, column) in enumerate(zip(self._positions, columns, strict=True)):
            try:
                ones[:, slot] = [positions[label] + 1 for label in column]
            except KeyError as error:
                raise ValueError(
                    f"{place}: the {self._option} lacks the {self._part} label {error}; "
                    "read both sets with read_together"
                ) from None
        codes = Codes(ones, self.width)
        return codes if self.width > MOST_DENSE_COLUMNS else np.asarray(codes)


class Fixed:
    """The same vector for a label in every file. A label that is not listed gets the last one."""

    encoding = None

    def __init__(self, labels: Sequence[str], vectors: np.ndarray, names: Sequence[str]) -> None:
        self._rows: dict[Label, int] = {label: row for row, label in enumerate(labels)}
        self._vectors, self.width, self.names = vectors, vectors.shape[1], tuple(names)

    def __call__(self, columns: LabelColumns, place: str) -> np.ndarray:
        return self._vectors[[self._rows.get(label, -1) for label in columns[0]]]


def atoms() -> Fixed:
    """A column for each common element. Each other one has its own three of ten more columns.

    A column for every element would take six times the memory, and one for all the rare ones would
    put a sodium and a platinum compound at distance 0. Every vector has length 1.
    """
    rare = [symbol for symbol in _ELEMENTS.split() if symbol not in _COMMON]
    vectors = np.zeros((len(_COMMON) + len(rare), len(_COMMON) + _SHARED_COLUMNS))
    vectors[: len(_COMMON), : len(_COMMON)] = np.eye(len(_COMMON))
    choices = itertools.combinations(range(len(_COMMON), vectors.shape[1]), _SHARED_BY_EACH)
    for vector, columns in zip(vectors[len(_COMMON) :], choices, strict=False):
        vector[list(columns)] = _SHARED_BY_EACH**-0.5
    names = [*_COMMON, *(f"rare element {at}" for at in range(_SHARED_COLUMNS))]
    return Fixed([*_COMMON, *rare], vectors, names)


def bonds() -> Fixed:
    return Fixed(_BONDS, np.eye(len(_BONDS) + 1), [*_BONDS, "other"])


def labels_in(labelled: Sequence[tuple[LabelColumns, str]], part: str) -> list[list[Label]]:
    """Each column's distinct values, sorted, so that the order of graphs plays no part."""
    first_seen: list[dict[Label, str]] = [{} for _ in labelled[0][0]]
    for columns, place in reversed(labelled):
        for places, column in zip(first_seen, columns, strict=True):
            places.update(dict.fromkeys(column, place))
    for places in first_seen:
        for label, place in places.items():
            if not isinstance(label, str) and str(label) in places:
                raise ValueError(
                    f"{places[str(label)]}: the {part} label {str(label)!r} is text here "
                    f"but a number in {place}; write it one way"
                )
    return [sorted(places, key=lambda x: (isinstance(x, str), x)) for places in first_seen]


def _is_encoding(encoding: Any) -> bool:
    return isinstance(encoding, list | tuple) and all(
        isinstance(labels, list | tuple)
        and all(np.isscalar(label) for label in labels)
        and len(set(labels)) == len(labels)
        for labels in encoding
    )
