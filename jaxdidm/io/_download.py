"""TU data sets by name."""

import os
import re
import zipfile
from pathlib import Path

from jaxdidm._optional import require

_URL = "https://www.chrsmrrs.com/graphkerneldatasets"
_TIMEOUT_SECONDS = 30


def fetch_tu(
    name: str,
    *,
    cache: str | os.PathLike[str] | None = None,
    url: str | None = None,
    sha256: str | None = None,
) -> Path:
    """The zip file of a TU data set, downloaded unless it is in the cache. `read` takes it.

    `read("tu:MUTAG")` is short for `read(fetch_tu("MUTAG"))`.

    Args:
        name: the set's name, in its own case, such as `"MUTAG"` or `"IMDB-BINARY"`.
        cache: the folder to keep it in. None means `JAXDIDM_CACHE`, or else the user's cache.
        url: where `NAME.zip` is. None means `JAXDIDM_TU_URL`, or else the collection's own site.
        sha256: the file's hash. A cached file with another is fetched again, and a download with
            another is refused.

    Example:
        >>> import pathlib, tempfile
        >>> import jaxdidm as jd
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     pathlib.Path(folder, "MUTAG.zip").touch()  # as after an earlier call
        ...     jd.io.fetch_tu("MUTAG", cache=folder).name
        'MUTAG.zip'

    Reference:
        Morris, Kriege, Bause, Kersting, Mutzel and Neumann, *TUDataset: A collection of benchmark
        datasets for learning with graphs*.
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise ValueError(f'expected the name of a TU data set, such as "MUTAG"; got {name!r}')
    pooch = require("pooch", "downloading a data set")
    folder = cache or os.environ.get("JAXDIDM_CACHE") or pooch.os_cache("jaxdidm")
    address = f"{(url or os.environ.get('JAXDIDM_TU_URL') or _URL).rstrip('/')}/{name}.zip"

    def download(address: str, temporary: str, _: object) -> None:
        """Pooch moves the file into the cache only if this returns."""
        try:
            pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(address, temporary, None)
        except OSError as error:  # the errors of requests are among these
            if getattr(getattr(error, "response", None), "status_code", None) == 404:
                raise ValueError(
                    f"there is no TU data set {name!r} at {address}; names are case-sensitive"
                ) from None
            raise OSError(f"could not download {address}: {error}") from None
        if not zipfile.is_zipfile(temporary):
            raise ValueError(f"{address} did not give a zip file")

    known_hash = None if sha256 is None else f"sha256:{sha256}"
    return Path(pooch.retrieve(address, known_hash, f"{name}.zip", folder, downloader=download))
