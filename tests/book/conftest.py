import functools
import http.server
import os
import pickle
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import execute
import nbformat
import pytest
from filelock import FileLock
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path):
    """Executes a notebook in an empty folder. Gives it back, with the values of `expressions`.

    `swap` replaces text in its code. Without `downloads`, it stops where `idood figures` does.
    """

    def go(name, *expressions, swap=("", ""), downloads=True, **parameters):
        notebook = execute.read_source(name)
        for position, cell in enumerate(notebook.cells):
            cell.source = cell.source.replace(*swap)
            if not downloads and cell.metadata.get("tags") == ["download"]:
                del notebook.cells[position:]
        code = (
            f"import pickle, sys\nopen('out', 'wb').write(pickle.dumps([{', '.join(expressions)}]))"
        )
        notebook.cells.append(nbformat.v4.new_code_cell(code))
        executed = execute.execute(notebook, cwd=tmp_path, parameters=parameters)
        executed.cells.pop()
        return executed, *pickle.loads((tmp_path / "out").read_bytes())

    return go


def build(clone):
    """From the stored notebooks alone, as in a fresh clone, under a placeholder address."""
    skipped = shutil.ignore_patterns("_build", "notebooks", "runs", ".with-data")
    for folder in ("book", "notebooks"):
        shutil.copytree(ROOT / folder, clone / folder, ignore=skipped, dirs_exist_ok=True)
    done = subprocess.run(
        [shutil.which("jupyter-book", path=Path(sys.executable).parent), "build", "-W", "book"],
        cwd=clone,
        env=os.environ | {"IDOOD_REPOSITORY": "OWNER/NAME"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Built once, by whichever of the parallel workers asks first."""
    base = tmp_path_factory.getbasetemp()
    clone = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "clone"
    with FileLock(clone.with_suffix(".lock")):
        if not (clone / "built").exists():
            build(clone)
            (clone / "built").touch()
    html = clone / "book/_build/html"
    sources = [
        *clone.glob("book/*.md"),
        *clone.glob("book/reference/*.md"),
        *clone.glob("book/notebooks/*.*"),
    ]
    pages = [
        html / path.relative_to(clone / "book").with_suffix(".html") for path in sorted(sources)
    ]
    return SimpleNamespace(clone=clone, html=html, pages=pages)


@pytest.fixture(scope="session")
def visit(site):
    """Opens a page. Any console error, or any request to another host, fails the tests."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site.html)
    program, errors = shutil.which("chromium") or shutil.which("google-chrome"), []
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd,
        sync_playwright() as playwright,
    ):
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        page = playwright.chromium.launch(executable_path=program).new_page(reduced_motion="reduce")
        page.on(
            "console",
            lambda note: note.type == "error" and errors.append((note.text, note.location)),
        )
        page.on("pageerror", lambda error: errors.append((str(error), page.url)))
        page.route("**/favicon.ico", lambda route: route.fulfill(status=204))
        page.route(re.compile(r"^http(?!://127\.0\.0\.1)"), lambda route: route.abort())

        def go(name, width=390):
            page.set_viewport_size({"width": width, "height": 844})
            page.goto(f"http://127.0.0.1:{httpd.server_port}/{name}")
            page.evaluate("window.MathJax?.startup?.promise")
            assert errors == []
            return page

        yield go
        httpd.shutdown()
    assert errors == []
