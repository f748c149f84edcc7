"""What a chemist knows of an atom, as fixed columns of small whole numbers.

None is fitted to a measured property, and equal atoms get equal rows, so colours are shared.
"""

import functools
from typing import Any

import numpy as np

from jaxdidm._optional import require

_ELEMENTS = ("C", "N", "O", "F", "P", "S", "Cl", "Br", "I")
# Each pattern's first atom has the property. `D` and `H` would count hydrogens differently when a
# file lists them, so neighbours are spelled out.
_PATTERNS = {
    "acid": "[$([O;H1,-1][C,S,P]=O),$([n;H1,-1]1nnnc1),$([n;H1,-1]1nncn1)]",
    "base": "[$([NX3,NX4&!H0;!$(N-[a,#7,#8,#15,#16]);!$(N-*=,#*)]),$([N;X2,X3&+]=[CX3]-[NX3])]",
    "donor": "[#7,#8;!H0]",
    "acceptor": "[$([#8;!+]),$([#7;X1,X2;!+])]",
}
_LARGEST_RING = 8  # larger ones are alike

COLUMNS: tuple[str, ...] = (
    *_ELEMENTS,
    *("other element", "period", "group"),
    *("aromatic", "conjugated", "pi bonds", "in ring", "rings", "ring size"),
    *("heavy neighbours", "hydrogens", "charge"),
    *_PATTERNS,
)


def atom_features(molecule: Any) -> np.ndarray:
    """A row of `COLUMNS` for each atom of a sanitised RDKit molecule."""
    table, rings, rows = _chem().GetPeriodicTable(), molecule.GetRingInfo(), []
    for at in range(molecule.GetNumAtoms()):
        atom = molecule.GetAtomWithIdx(at)
        number, symbol = atom.GetAtomicNum(), atom.GetSymbol()
        hydrogens, degree = atom.GetTotalNumHs(includeNeighbors=True), atom.GetTotalDegree()
        rows.append(
            [
                *(symbol == element for element in _ELEMENTS),
                symbol not in _ELEMENTS,
                table.GetRow(number),
                table.GetNOuterElecs(number),
                atom.GetIsAromatic(),
                any(bond.GetIsConjugated() for bond in atom.GetBonds()),
                max(0, atom.GetTotalValence() - degree),
                atom.IsInRing(),
                rings.NumAtomRings(at),
                min(rings.MinAtomRingSize(at), _LARGEST_RING),
                degree - hydrogens,
                hydrogens,
                atom.GetFormalCharge(),
                *(0 for _ in _PATTERNS),
            ]
        )
    features = np.array(rows, np.float64).reshape(-1, len(COLUMNS))
    for name, pattern in _compiled_patterns().items():
        matches = molecule.GetSubstructMatches(pattern, maxMatches=len(features) + 1)
        features[[at for (at,) in matches], COLUMNS.index(name)] = 1
    return features


@functools.cache
def _compiled_patterns() -> dict[str, Any]:
    return {name: _chem().MolFromSmarts(text) for name, text in _PATTERNS.items()}


def _chem() -> Any:
    return require("rdkit.Chem", "reading molecules")
