"""The chemistry features against what is known of a few molecules, and the columns' names."""

import numpy as np
import pytest

import jaxdidm as jd
from tests.io.files import AMINO_ACIDS, DRUGS, write

Chem = pytest.importorskip("rdkit.Chem")

# Saved metrics depend on this order.
NAMES = (
    "C,N,O,F,P,S,Cl,Br,I,other element,period,group,aromatic,conjugated,pi bonds,in ring,rings,"
    "ring size,heavy neighbours,hydrogens,charge,acid,base,donor,acceptor"
)


@pytest.mark.parametrize(
    ("smiles", "expected"),
    [
        ("CC(=O)O", {"O": "0011", "acid": "0001", "pi bonds": "0110", "hydrogens": "3001"}),
        ("CC(=O)O", {"donor": "0001", "acceptor": "0011", "conjugated": "0111"}),
        ("NCC(=O)N", {"base": "10000", "heavy neighbours": "12311", "group": "54465"}),
        ("[NH3+]CC#N", {"charge": "1000", "base": "1000", "acceptor": "0001", "pi bonds": "0022"}),
        ("Nc1ccncc1", {"aromatic": "0111111", "base": "0000000", "acceptor": "0000100"}),
        ("CC12CC1CC2", {"in ring": "011111", "rings": "021211", "ring size": "033344"}),
        ("Cl[Pt]Br", {"other element": "010", "period": "364", "Cl": "100", "Br": "001"}),
    ],
)
def test_known_atoms(smiles, expected):
    data = jd.io.from_smiles([smiles], features="chemistry")
    assert ",".join(data.feature_names) == NAMES
    columns = dict(zip(data.feature_names, data.graphs[0].features.T, strict=True))
    assert {name: "".join(f"{x:.0f}" for x in columns[name]) for name in expected} == expected


def test_files_agree_whether_or_not_they_list_hydrogens(tmp_path):
    data = jd.io.read(DRUGS, "chemistry", columns={"name": "smiles", "smiles": "smiles"})
    molecules = [Chem.AddHs(Chem.MolFromSmiles(smiles)) for smiles in data.names]
    text = "".join(Chem.MolToMolBlock(molecule) + "$$$$\n" for molecule in molecules)
    listed = jd.io.read(write(tmp_path / "drugs.sdf", text), "chemistry")
    for graph, other, molecule in zip(data.graphs, listed.graphs, molecules, strict=True):
        np.testing.assert_array_equal(other.features, graph.features)
        np.testing.assert_array_equal(
            jd.io.from_rdkit(molecule, "chemistry").features, graph.features
        )


def test_only_molecules_have_chemistry():
    with pytest.raises(ValueError, match="holds no molecules"):
        jd.io.read(AMINO_ACIDS, "chemistry")


@pytest.mark.parametrize(
    ("path", "features", "first"),
    [
        (AMINO_ACIDS, "labels", "label C"),
        (AMINO_ACIDS, "structure", "label C"),
        (AMINO_ACIDS, "degree", "degree"),
        (DRUGS, "labels", "C"),
    ],
)
def test_every_column_has_its_own_name(path, features, first):
    data = jd.io.read(path, features)
    assert data.feature_names[0] == first
    assert len(set(data.feature_names)) == data.graphs[0].features.shape[1]
