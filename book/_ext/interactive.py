"""A Sphinx extension that gives each widget its scripts, on the page that shows it and no other."""

import json
import shutil
from pathlib import Path
from typing import Any

from explorer_data import METHODS, studies
from sphinx.application import Sphinx

# They are not in _static/, because Jupyter Book loads every script there on every page. They are
# plain scripts, and not modules or JSON, so that a page also works when opened as a file.
SCRIPTS = {
    "theorem": ("address.js", "canvas.js", "theorem.js"),
    "explorer": (
        *("address.js", "canvas.js", "catalogue.js", "studies.js"),
        *("correlation.js", "pointer.js", "explorer.js"),
    ),
}


def write_files(app: Sphinx) -> None:
    folder = Path(app.outdir, "_static/widgets")
    (folder / "studies").mkdir(parents=True, exist_ok=True)
    for script in Path(__file__).with_name("widgets").glob("*.js"):
        shutil.copyfile(script, folder / script.name)
    titles = {}
    for key, title, study in studies():
        titles[key] = title
        text = f'LOADED["{key}"] = {json.dumps(study, separators=(",", ":"), allow_nan=False)};\n'
        (folder / f"studies/{key}.js").write_text(text, "utf-8")
    catalogue = f"const TITLES = {json.dumps(titles)};\nconst METHODS = {json.dumps(METHODS)};\n"
    (folder / "catalogue.js").write_text(catalogue, "utf-8")


def add_scripts(app: Sphinx, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    for widget, scripts in SCRIPTS.items():
        if f'id="widget-{widget}"' in context.get("body", ""):
            for name in scripts:
                app.add_js_file(f"widgets/{name}", loading_method="defer")


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", write_files)
    app.connect("html-page-context", add_scripts)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
