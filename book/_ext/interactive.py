"""A Sphinx extension that gives the page `explore` its scripts and data."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
from sphinx.application import Sphinx

import idood
from idood.analysis.selection import BEST_ID, last_checkpoints
from idood.companion.display import source_of
from idood.plots.labels import METHOD_COLOURS, METHOD_LABELS
from idood.results.schema import without_oracle
from idood.results.store import recorded_studies

COLUMNS = ["method", "seed", "head", "epoch", "id_acc", "ood_acc", "last", "winner", "last_winner"]
SCRIPTS = ("canvas.js", "explore.js")
RUN = ["backbone", "method", "seed"]


def _with_picks(table: pd.DataFrame) -> pd.DataFrame:
    """Mark with 1 the rows that each filter of the page keeps, and that both do in turn."""
    last = last_checkpoints(table, RUN)
    kept = {
        "last": last,
        "winner": BEST_ID.first_picks(table, RUN),
        "last_winner": BEST_ID.first_picks(last, RUN),
    }
    return table.assign(
        **{name: table.index.isin(rows.index).astype(int) for name, rows in kept.items()}
    )


def recorded_models() -> dict[str, Any]:
    studies = {}
    for study in sorted(recorded_studies(), key=lambda name: name != "pcam"):
        metadata = idood.load_metadata(study)
        if "experiment" in metadata["settings"] or "held_out" in metadata:
            continue  # Its rows make sense only with its own columns, which the explorer lacks.
        table = _with_picks(without_oracle(idood.load_results(study))).round(6)
        caption = f"Rests on: {metadata['basis']} ({source_of(metadata)})."
        studies[study] = {
            "caption": caption.replace("`", ""),
            "metrics": [metadata["splits"][side]["metric"] for side in ("id", "ood")],
            "backbones": {
                str(backbone): rows[COLUMNS].to_numpy(object).tolist()
                for backbone, rows in table.groupby("backbone")
            },
        }
    return studies


def write_files(app: Sphinx) -> None:
    static = Path(app.outdir, "_static")
    static.mkdir(parents=True, exist_ok=True)
    # They are not in _static/, because Jupyter Book loads every script there on every page.
    for name in SCRIPTS:
        (static / name).write_bytes(Path(__file__).with_name(name).read_bytes())
    # A script and not JSON, so that the page also works when opened as a file.
    data = json.dumps(recorded_models(), separators=(",", ":"))
    methods = {
        name: {"label": label.replace("\n", " "), "colour": METHOD_COLOURS[name]}
        for name, label in METHOD_LABELS.items()
    }
    script = f"const RECORDED = {data};\nconst METHODS = {json.dumps(methods)};\n"
    (static / "recorded.js").write_text(script, "utf-8")


def add_scripts(app: Sphinx, page: str, *_: Any) -> None:
    if page == "explore":
        for name in ("recorded.js", *SCRIPTS):
            app.add_js_file(name, loading_method="defer")


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", write_files)
    app.connect("html-page-context", add_scripts)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
