import csv
import gzip
import zipfile

from experiments import benchmark_index, benchmark_memory, benchmark_search


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_searches_against_the_matrix(data_folder, tmp_path):
    # It raises if they differ.
    benchmark_search.main(["--quick", "--data", str(data_folder), "--output", str(tmp_path)])
    assert {row["set"] for row in table(tmp_path / "search.csv")} == {"NCI1", "BZR"}


def test_an_index_is_built_and_queried(tmp_path):
    text = "\n".join(["SMILES", *("C" * size + end for size in range(1, 9) for end in "NO")])
    with zipfile.ZipFile(tmp_path / "a.whl", "w") as wheel:
        for part in ("train", "test"):
            wheel.writestr(f"moses/dataset/data/{part}.csv.gz", gzip.compress(text.encode()))
    benchmark_index.main([str(tmp_path / "a.whl"), "--quick", "--output", str(tmp_path)])
    assert table(tmp_path / "building.csv")[0]["molecules"] == "16"
    assert table(tmp_path / "queries.csv")[0]["method"] == "DIDM(normalize=4)"


def test_large_inputs(tmp_path):
    benchmark_memory.main(["--quick", "--output", str(tmp_path)])
    assert len(table(tmp_path / "jobs.csv")) == 3
    assert [row["format"] for row in table(tmp_path / "readers.csv")] == [*benchmark_memory.WRITERS]
