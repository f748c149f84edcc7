import csv

from experiments import benchmark_search


def test_quick_run(data_folder, tmp_path):
    benchmark_search.main(["--quick", "--data", str(data_folder), "--output", str(tmp_path)])
    (nci1,) = csv.DictReader((tmp_path / "nci1.csv").read_text().splitlines())
    assert nci1["same_neighbours"] == "True" and float(nci1["largest_difference"]) < 1e-12
    rows = list(csv.DictReader((tmp_path / "scaling.csv").read_text().splitlines()))
    assert [row["graphs"] for row in rows] == ["200", "2000"]
    assert all(20 < float(row["mean_nodes"]) < 35 for row in rows)
    assert (tmp_path / "scaling.png").stat().st_size
