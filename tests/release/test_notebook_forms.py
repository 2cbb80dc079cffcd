"""The file names and parameters of the notebooks of release 237c650. tests/book runs them."""

import ast
from pathlib import Path

import papermill
import pytest

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
TRAINING = {"scale": "book", "train": False, "storage": ""}
STUDIES = {
    **dict.fromkeys(["idea", "method", "main_result", "selection", "practice"], "pcam"),
    **dict.fromkeys(["shortcut", "shift"], "pcam-confounded"),
    "titles": "arxiv-archive",
    "rare_groups": "imdb-counterfactual",
    "records": "diabetes130",
    "drift": "pcam-drift",
}
COLUMNS = [f"{role}_column" for role in ("id", "ood", "run", "step", "ood_val")]
PARAMETERS = {
    **{name: {"study": study, **TRAINING} for name, study in STUDIES.items()},
    "other_datasets": {"text_study": "arxiv-archive", "image_study": "pcam-confounded", **TRAINING},
    "published": {},
    "scorecard": {"instead": {}},
    "theory": {"repeats": 100, "seed": 0},
    "your_runs": {"path": "", "upload": False, **dict.fromkeys([*COLUMNS, "n_id", "n_ood"])},
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_file_names_and_parameters_stay(name):
    assert (NOTEBOOKS / f"{name}.py").is_file()
    found = papermill.inspect_notebook(NOTEBOOKS / f"{name}.ipynb")
    defaults = {key: ast.literal_eval(found[key]["default"]) for key in PARAMETERS[name]}
    assert defaults == PARAMETERS[name]
