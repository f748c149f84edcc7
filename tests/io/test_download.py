"""Every request goes to a server that the test starts on loopback."""

import hashlib
import http.server
import shutil
import threading
import types

import pytest

import jaxdidm as jd
from tests.io.files import contents, write_tu

pytest.importorskip("pooch")


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    folder = write_tu(tmp_path / "source" / "T")
    shutil.make_archive(tmp_path / "T", "zip", folder.parent)
    archive = (tmp_path / "T.zip").read_bytes()
    bodies = {"/T.zip": archive, "/cut.zip": archive, "/login.zip": b"<html>Sign in</html>"}
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            if self.path not in bodies:
                return self.send_error(503 if self.path == "/busy.zip" else 404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(bodies[self.path])))
            self.end_headers()
            self.wfile.write(bodies[self.path][: 100 if self.path == "/cut.zip" else None])

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        monkeypatch.setenv("JAXDIDM_TU_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("JAXDIDM_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield types.SimpleNamespace(
            folder=folder, archive=archive, requests=requests, cache=tmp_path / "cache"
        )
        server.shutdown()
        thread.join()


def test_a_set_is_downloaded_once(site):
    assert contents(jd.io.read("tu:T")) == contents(jd.io.read(site.folder))
    assert jd.io.fetch_tu("T") == site.cache / "T.zip"
    assert site.requests == ["/T.zip"]


def test_a_hash_mends_the_cache_and_refuses_another_file(site, tmp_path):
    jd.io.fetch_tu("T", cache=tmp_path / "other").write_bytes(b"damaged")
    digest = hashlib.sha256(site.archive).hexdigest()
    assert jd.io.fetch_tu("T", cache=tmp_path / "other", sha256=digest).read_bytes() == site.archive
    with pytest.raises(ValueError, match="does not match"):
        jd.io.fetch_tu("T", sha256="0" * 64)
    assert not list(site.cache.iterdir())


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("t", ValueError, "no TU data set 't' .* case-sensitive"),
        ("login", ValueError, "did not give a zip file"),
        ("cut", OSError, "could not download"),
        ("busy", OSError, "could not download .*503"),
        ("data/T", ValueError, "expected the name"),
    ],
)
def test_a_failure_is_named_and_leaves_nothing_in_the_cache(site, name, error, message):
    with pytest.raises(error, match=message):
        jd.io.fetch_tu(name)
    assert not list(site.cache.glob("*"))
