"""The three chapters in which readers run things themselves, on inputs like a reader's own."""

import re

import execute
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import torch
from executed import outputs, stored
from PIL import Image
from scipy import stats
from sklearn.metrics import accuracy_score, recall_score

import idood
from idood.analysis.worlds import simulate_sweep

CLASSES = ["cat", "dog", "fox"]


@pytest.fixture
def run_here(tmp_path, monkeypatch):
    """Runs a chapter up to the text `stop` without starting a kernel, and gives its variables."""
    monkeypatch.chdir(tmp_path)

    def go(name, stop, **form):
        script = (execute.NOTEBOOKS / f"{name}.py").read_text("utf-8").partition(stop)[0]
        with mpl.rc_context():
            exec(script.partition('# %% tags=["hide-input"]')[2], form)
        return form

    return go


def start_of_solutions(lab):
    (start,) = (n for n, cell in enumerate(lab.cells) if "## Solutions\n" in cell.source)
    return start


def test_the_labs_form_changes_the_experiment(run, real_data, pretrained, monkeypatch, tmp_path):
    """It stops at the solutions, and takes a few patches as pink without measuring them all."""
    pretrained("resnet18")
    files = pd.Series(sorted(real_data("pcam").glob("data/train/*/*"))).sample(800, random_state=0)
    labels = [file.parent.name for file in files]
    pd.DataFrame({"file": files, "label": labels, "stain": "pink"}).to_csv(tmp_path / "few.csv")
    lab = execute.read_source("lab")
    del lab.cells[start_of_solutions(lab) :]
    for cell in lab.cells:
        cell.source = cell.source.replace("examples.patches()", "pd.read_csv('few.csv')")
    monkeypatch.setattr(execute, "read_source", lambda name: lab)
    form = {"shift": "pink to pink", "diversity_weight": 0, "n_heads": 3}
    _, table, title, effects = run(
        "lab", "table", "ax.get_title()", "effects(table)", swap=("16_000", "800"), **form
    )
    assert table.groupby("method").size().to_dict() == {"diverse": 150, "erm": 50, "front": 8}
    assert title.startswith("pink to pink, λ = 0,")
    last = table[table["epoch"] == 10].groupby("method")[["id_auroc", "ood_auroc"]].mean()
    assert last.min(axis=None) > 0.8 and np.ptp(last.to_numpy()) < 0.06  # No shift, no penalty.
    erm = table.query("method == 'erm'").pivot(index="seed", columns="epoch", values="ood_auroc")
    change = effects["ERM, last epoch minus first, OOD"]
    assert change.to_numpy() == pytest.approx(100 * (erm[10] - erm[1]))


def test_the_labs_solutions_come_last_and_agree_with_their_numbers():
    lab = stored("lab")
    start = start_of_solutions(lab)
    assert "## Exercises" in lab.cells[start].source
    lab.cells = lab.cells[start:]
    tables = [text for text in outputs(lab) if "points of AUROC" in text]
    # Rows are ERM's change ID and OOD, and then the diverse heads' lead ID and OOD.
    weights, rate, shifts = (
        np.array(re.findall(r"(\S+) \(", text), float).reshape(4, -1) for text in tables
    )
    assert weights[2:] == pytest.approx(np.array([[0, -2], [0, 3]]), abs=0.5)
    assert rate[:2].min() >= 7
    assert shifts[:2, 0].min() > 1 and shifts[:2, 1] == pytest.approx([2, 2], abs=0.5)


def test_your_data_on_a_folder_with_stray_files(run, pretrained, tmp_path):
    pretrained("resnet18")
    rng, folder = np.random.default_rng(0), tmp_path / "pets"
    for split in ("train", "id", "ood"):
        for channel, name in enumerate(CLASSES):
            (place := folder / split / name).mkdir(parents=True)
            for number in range(12):
                pixels = rng.integers(0, 200, (32, 32, 3)) + 55 * np.eye(3, dtype=int)[channel]
                Image.fromarray(pixels.astype(np.uint8)).save(place / f"{number}.png")
                (place / f"._{number}.png").write_text("a resource fork")
            for stray in (place / ".DS_Store", place / "notes.txt", place.parent / ".DS_Store"):
                stray.write_text("no image")
    settings = {"image_size": 32, "models": "resnet18-probe", "n_seeds": 1, "workers": 1}
    executed, table, chosen, answer = run(
        "your_data",
        *("table", "chosen", "panels[0]['tradeoff']"),
        path="pets",
        storage="drive",
        settings=settings,
    )
    stored_run = (
        tmp_path / "drive/runs/pets-book-resnet18-probe-n_seeds=1"
    )  # As `idood run` has it.
    assert len(table) == 250 and answer == idood.audit(stored_run).to_dict()["tradeoff"]
    assert f"The classifier is saved as `{stored_run / 'classifier.pt'}`." in outputs(executed)
    files = sorted(folder.glob("ood/*/[0-9]*.png"))
    predicted = torch.load(stored_run / "classifier.pt", weights_only=False).predict(files)
    accuracy = accuracy_score([file.parent.name for file in files], predicted)
    assert accuracy == pytest.approx(chosen["ood_acc"], abs=0.03)  # Features may be in bfloat16.


def test_your_data_on_a_table(run_here, tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(450) % 3
    rows = pd.DataFrame(rng.normal(2 * np.eye(3)[labels]), columns=["size", "weight", "age"])
    rows = rows.assign(pet=np.take(CLASSES, labels), part=np.repeat(["train", "id", "ood"], 150))
    rows.to_csv(tmp_path / "pets.csv", index=False)
    settings = {"label": "pet", "split": "part", "methods": ["erm", "front"], "n_seeds": 1}
    form = {"path": "pets.csv", "storage": "", "settings": settings | {"workers": 1}}
    by_class = run_here("your_data", "## The answer", **form)["by_class"]
    (saved,) = tmp_path.glob("runs/pets-book*/classifier.pt")
    ood = rows.query("part == 'ood'")
    recall = recall_score(
        ood["pet"], torch.load(saved, weights_only=False).predict(ood), average=None
    )
    assert list(by_class) == ["id accuracy", "ood accuracy"]
    assert by_class["ood accuracy"].to_numpy() == pytest.approx(recall)


def test_your_runs(run):
    executed, logged, found, compared, rates = run(
        "your_runs", "logged", "report.to_dict()", "comparison.to_dict()", "rates"
    )
    # The first feature alone, at 1.5 with a deviation of 2, gives the best possible OOD accuracy.
    assert logged["ood_acc"].max() == pytest.approx(stats.norm.cdf(1.5 / 2), abs=0.01)
    assert found["tradeoff"] == "yes" and found["recommendation"]["rule"] == "best OOD validation"
    assert [entry["answer"] for entry in compared["comparisons"]] == ["level"]
    (pooled_false, audit_false), (pooled_found, audit_found) = rates.to_numpy()
    assert audit_false <= 0.05 < pooled_false and pooled_found < 0.1 and audit_found >= 0.9
    assert outputs(executed) == outputs(stored("your_runs"))


def test_your_runs_on_a_table_without_methods(run_here, tmp_path):
    mine = simulate_sweep("saturating positive line", runs=9).rename(columns={"id_acc": "Val"})
    mine.to_csv(tmp_path / "mine.csv", sep=";", decimal=",")
    chapter = run_here("your_runs", "## A pooled", path="mine.csv", options={"id": "val"})
    found = chapter["report"].to_dict()
    assert found["n_runs"] == 9
    assert found["pearson"] == pytest.approx(np.corrcoef(mine["Val"], mine["ood_acc"])[0, 1])
    assert chapter["comparison"].startswith("Nothing was compared.")
