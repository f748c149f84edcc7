import pytest

from jaxdidm._cli import main
from tests.io.files import write

pytest.importorskip("rdkit")


def test_reading_options_reach_the_reader_and_names_the_output(tmp_path, capsys):
    path = write(tmp_path / "a.csv", "Code;Structure\nethane;CC\nbroken;C1C\nethene;C=C\n")
    command = ["pairwise", str(path), "--column", "smiles=Structure", "--column", "Name=code"]
    command += ["--solver", "exact", "--depth", "1", "--edge-features"]
    assert main(command) == 1
    assert "line 3" in capsys.readouterr().err
    output = tmp_path / "out.csv"
    assert main([*command, "--skip-invalid", "-o", str(output)]) == 0
    assert f"skipped: {path}, line 3" in capsys.readouterr().err
    name, *distances = output.read_text().splitlines()[-1].split(",")
    assert name == "ethene"
    assert list(map(float, distances)) == pytest.approx([2**0.5 / 2, 0])
