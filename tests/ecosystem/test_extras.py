import importlib
import sys

import pytest

import jaxdidm as jd
from tests.io.files import DRUGS


@pytest.mark.parametrize(
    ("module", "package", "extra", "use"),
    [
        ("rdkit", "rdkit", "chem", lambda _: jd.io.read(DRUGS)),
        ("matplotlib", "matplotlib", "plot", lambda _: jd.plot.heatmap([[0.0]])),
        ("pooch", "pooch", "download", lambda cache: jd.io.fetch_tu("T", cache=cache)),
        (
            "sklearn",
            "scikit-learn",
            "sklearn",
            lambda _: importlib.import_module("jaxdidm.sklearn"),
        ),
    ],
)
def test_a_missing_package_says_how_to_install_it(
    monkeypatch, tmp_path, module, package, extra, use
):
    (tmp_path / "T.zip").touch()  # so that nothing could be fetched even with pooch
    for name in list(sys.modules):
        if name.partition(".")[0] == module or name == "jaxdidm.sklearn":
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"pip install '{package}'.*\[{extra}\]"):
        use(tmp_path)
