import itertools

import numpy as np
import pytest

import jaxdidm as jd
from tests.io.files import AMINO_ACIDS, DRUGS, contents, write

Chem = pytest.importorskip("rdkit.Chem")

CLEAN = 'name,smiles,activity\nethanol,CCO,1.25\n"1,2-dichloroéthane",ClCCCl,-0.5\n'
SEMICOLONS = "name;smiles;activity\nethanol;CCO;1,25\n1,2-dichloroéthane;ClCCCl;-0,5\n"


def record(smiles, title="", *, hydrogens=False, v3000=False, **properties):
    molecule = Chem.MolFromSmiles(smiles)
    molecule = Chem.AddHs(molecule) if hydrogens else molecule
    molecule.SetProp("_Name", title)
    for key, value in properties.items():
        molecule.SetProp(key, value)
    return Chem.SDWriter.GetText(molecule, force_v3000=v3000)


def test_a_table_gives_atoms_bonds_names_and_labels(tmp_path):
    data = jd.io.read(write(tmp_path / "a.csv", CLEAN))
    assert data.names == ["ethanol", "1,2-dichloroéthane"]
    assert data.labels.tolist() == [1.25, -0.5]
    np.testing.assert_array_equal(data.graphs[0].features, np.eye(20)[[0, 0, 2]])
    assert data.graphs[0].to_dense().tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    assert "bond types" in data.unused
    assert data.graphs[0].edge_features is None


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("name,smiles,activity", " Name , SMILES , ACTIVITY"),
        CLEAN.replace("smiles", "Canonical SMILES"),
        CLEAN.replace("smiles", "Structure (SMILES)"),
        CLEAN.replace("é", "e\u0301").rstrip(),
        CLEAN + CLEAN.partition("\n")[0],
        "SMILES of the March screen, as exported\n\n" + CLEAN,
        "SMILES,,\n" + CLEAN,
        SEMICOLONS,
        "SMILES of March\n" + SEMICOLONS.replace("smiles", "Parent SMILES").replace(";", "\t"),
        "\ufeffsep=;\r\nScreen 3;;\r\n" + SEMICOLONS.replace("\n", "\r\n"),
        SEMICOLONS.replace(";", "\t"),
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    expected = contents(jd.io.read(write(tmp_path / "a.csv", CLEAN)))
    assert contents(jd.io.read(write(tmp_path / "b.CSV", text))) == expected


@pytest.mark.parametrize(
    "text",
    [
        "CCO ethanol\nCC(=O)O acetic acid\n",
        "\ufeff# two solvents\r\n\r\n  CCO\tethanol\r\nCC(=O)O \t acetic acid \t 60.05",
        "# Some SMILES of solvents\nCCO ethanol\nCC(=O)O acetic acid\n",
        "SMILES Name\nCCO ethanol\nCC(=O)O acetic acid\n",
        "name\tsmiles\nethanol\tCCO\nacetic acid\tCC(=O)O\n",
        "CCO |$;;$| ethanol\nCC(=O)O acetic acid\n",
    ],
)
def test_smi_files(tmp_path, text):
    data = jd.io.read(write(tmp_path / "a.smi", text))
    assert data.names == ["ethanol", "acetic acid"]
    assert [graph.num_nodes for graph in data.graphs] == [3, 4]


def test_columns_can_be_named(tmp_path):
    path = write(tmp_path / "a.csv", "Code,Structure,pIC50,Note\nA1,CCO,5,x\nA2,CC,NA,\n")
    queries = write(tmp_path / "b.smi", "CCN\n")
    columns = {"smiles": "structure", "name": "Code", "label": "pIC50"}
    data, other = jd.io.read_together([path, queries], columns=columns)
    assert (data.names, data.labels.tolist(), other.labels) == (["A1", "A2"], [5, None], None)
    assert 'column "Note"' in data.unused
    with pytest.raises(ValueError, match=r'found no "pKi" to take as the label .*"pIC50"'):
        jd.io.read(path, columns=columns | {"label": "pKi"})
    with pytest.raises(ValueError, match="role must be one of"):
        jd.io.read(path, columns={"structure": "smiles"})


def test_text_among_numeric_labels_is_pointed_out(tmp_path):
    with pytest.warns(UserWarning, match="line 3: the label '>10' is not a plain number"):
        data = jd.io.read(write(tmp_path / "a.csv", "smiles,y\nC,1\nN,>10\nO,2\n"))
    assert data.labels.tolist() == ["1", ">10", "2"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("smiles\nCC\n\nC1CC\n", r"line 4: the molecule does not parse \(unclosed ring"),
        ("smiles\nC(C)(C)(C)(C)C\n", "line 2: .*valence.*--skip-invalid"),
        ('name,smiles\n"two\nlines",C\nx,\n', "line 4: the SMILES is missing"),
        ("smiles\nCC O\n", "line 2: .* holds a space"),
        ("smiles\nCC\u041e\n", "line 2: .* outside ASCII"),
        ("smiles,name\nClCCCl,1,2-dichloroethane\n", "line 2: 3 cells under 2 headings"),
        ('smiles,name\nC,"methane\nN,ammonia\n', "line 2: a quote is never closed"),
        ("smiles,SMILES\nC,N\n", "could each be the smiles"),
        ("parent smiles,salt smiles\nC,N\n", "could each be the smiles"),
        ("smiles;y\nC;1,250\n", "line 2: .* a fraction or thousands"),
        ("structure,name\nC,methane\n", 'no header with a column "smiles"'),
        ("Ligand SMILES,Source,Target\nC,lab,EGFR\n", "molecules or edges"),
        ("smiles\n", "holds no graphs"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        jd.io.read(write(tmp_path / "a.csv", text))


def test_skipping_keeps_names_and_labels_in_step(tmp_path, capfd):
    path = write(tmp_path / "a.csv", "smiles,class\nC,a\nC1CC,b\nCCC,c\n")
    data = jd.io.read(path, skip_invalid=True)
    assert (data.names, data.labels.tolist()) == (["0", "2"], ["a", "c"])
    assert [fault.partition(": the")[0] for fault in data.skipped] == [f"{path}, line 3"]
    assert capfd.readouterr().err == ""
    with pytest.raises(ValueError, match="no valid molecule"):
        jd.io.read(write(tmp_path / "b.smi", "C1CC\n"), skip_invalid=True)


def test_every_element_has_its_own_vector_in_every_file(tmp_path):
    lines = [f"[{Chem.GetPeriodicTable().GetElementSymbol(z)}]" for z in range(119)]
    together = jd.io.read(write(tmp_path / "all.smi", "\n".join(lines)))
    vectors = np.concatenate([graph.features for graph in together.graphs])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1)
    gaps = [np.linalg.norm(x - y) for x, y in itertools.combinations(vectors, 2)]
    np.testing.assert_allclose([min(gaps), max(gaps)], [(2 / 3) ** 0.5, 2**0.5])
    np.testing.assert_array_equal(vectors[[6, 7, 8, 16, 9, 17, 35, 53, 15, 5]], np.eye(20)[:10])
    platinum = jd.io.read(write(tmp_path / "one.smi", "[Pt]")).graphs[0]
    np.testing.assert_array_equal(platinum.features[0], vectors[78])
    assert np.flatnonzero(vectors[78]).tolist() == [12, 13, 18]  # stored results depend on it


def test_molecules_beside_another_format(tmp_path):
    alanine = write(tmp_path / "a.smi", "C[C@@H](C(=O)O)N\n")
    molecules, known = jd.io.read_together([alanine, AMINO_ACIDS])
    later = jd.io.read(alanine, encoding=known.encoding)
    distances = jd.pairwise(molecules.graphs + later.graphs, known.graphs[:2], solver=jd.Exact())
    assert (distances.value < 1e-12).tolist() == [[True, False]] * 2


def test_bond_types(tmp_path):
    path = write(tmp_path / "a.smi", "CC\nC=C\nC#C\nc1ccccc1\nC$C\nC\n")
    data = jd.io.read(path, edge_features=True)
    assert "bond types" not in data.unused
    np.testing.assert_array_equal([x.edge_features[0, 1] for x in data.graphs[:5]], np.eye(5))
    metric = jd.DIDM(depth=1, edge_features=True)
    # Half a unit of mass crosses between two one-hot bonds; methane has none to offer.
    distances = jd.pairwise(data.graphs, metric=metric, solver=jd.Exact()).value
    np.testing.assert_allclose(distances[0, [1, 5]], [2**0.5 / 2, 0.5])
    assert jd.pairwise(data.graphs[:2], solver=jd.Exact()).value[0, 1] == 0


@pytest.mark.parametrize("options", [{}, {"hydrogens": True}, {"v3000": True}])
def test_sdf_and_smiles_give_the_same_graphs(tmp_path, options):
    rows = [line.split(",") for line in DRUGS.read_text().splitlines()[1::6]]
    text = "".join(record(smiles, name, Class=kind, **options) for name, smiles, kind in rows)
    from_sdf = jd.io.read(write(tmp_path / "a.sdf", text), edge_features=True)
    from_smiles = jd.io.read(DRUGS, edge_features=True)
    assert contents(from_sdf) == tuple(part[::6] for part in contents(from_smiles))
    for g, h in zip(from_sdf.graphs, from_smiles.graphs[::6], strict=True):
        np.testing.assert_array_equal(g.edge_features, h.edge_features)


def test_sdf_as_people_join_and_save_it(tmp_path):
    first, second = record("CCO", "éthanol", pKa="15.9", ID="a"), record("CC", pKa="50", ID="b")
    for text in (
        first + second,
        "\ufeff" + (first + second).replace("\n", "\r\n"),
        f"\n{first}\n\n{second}\n\n",
        first + second.removeprefix("\n").removesuffix("\n\n$$$$\n"),
    ):
        data = jd.io.read(write(tmp_path / "a.sdf", text), columns={"label": "pka"})
        assert (data.names, data.labels.tolist()) == (["éthanol", "b"], [15.9, 50])
        assert [graph.num_nodes for graph in data.graphs] == [3, 2]
    assert jd.io.read(tmp_path / "a.sdf", columns={"name": "ID"}).names == ["a", "b"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace(" O ", " Qq"), "Element 'Qq' not found"),
        (lambda text: text[:150] + "\n$$$$\n", "does not parse"),
        (lambda text: text.replace("$$$$\n", "") + text, "two molecules"),
    ],
)
def test_a_bad_sdf_record_is_named_and_spares_the_next(tmp_path, damage, message):
    good = record("CC", "good")
    path = write(tmp_path / "a.sdf", good + damage(record("CCO", "bad")) + good)
    with pytest.raises(ValueError, match=f"line {len(good.splitlines()) + 1}: .*{message}"):
        jd.io.read(path)
    assert jd.io.read(path, skip_invalid=True).names == ["good", "good"]
