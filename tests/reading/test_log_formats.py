"""Log folders, in the layouts that each tool's own code writes."""

import json

import numpy as np
import pandas as pd
import pytest

import idood
from idood.errors import InputError

BIRDS = [0.99, 0.8, 0.5, 0.9]
BIRDS_ID = (3498 * 0.99 + 184 * 0.8 + 56 * 0.5 + 1057 * 0.9) / 4795


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        content if isinstance(content, str) else pd.DataFrame(content).to_csv(index=False)
    )


def choices(path, **options):
    found = idood.audit(path, **options).to_dict()
    return found, {choice["rule"]: choice for choice in found["selection"]["across_runs"]}


@pytest.fixture
def camelyon(tmp_path):
    scores = {"id_val": [0.9, 0.95, 0.93], "val": [0.86, 0.8, 0.82], "test": [0.7, 0.6, 0.75]}
    for seed in (0, 1):
        write(tmp_path / f"seed{seed}/log.txt", "Dataset: camelyon17\nAlgorithm: ERM\n")
        for split, values in scores.items():
            columns = {"epoch": [0, 1, 2], "acc_avg": np.array(values) - seed / 100, "acc_wg": 0.1}
            write(tmp_path / f"seed{seed}/{split}_eval.csv", columns)
    return tmp_path


def test_wilds_camelyon_val_is_ood(camelyon):
    found, rules = choices(camelyon)
    assert (found["n_models"], found["n_runs"]) == (6, 2)
    assert (rules["best ID"]["id"], rules["best ID"]["ood"]) == (0.95, 0.6)
    assert rules["best OOD validation"]["chosen"] == ["dataset camelyon17, run seed0, epoch 0"]
    assert "`val` is out of distribution" in choices(camelyon, id="val_acc_avg")[0]["warnings"][0]


@pytest.mark.parametrize(
    ("dataset", "metric"),
    [("fmow", "acc_worst_region"), ("poverty", "r_wg"), ("amazon", "10th_percentile_acc")],
)
def test_wilds_datasets_keep_their_own_metrics(camelyon, dataset, metric):
    write(camelyon / "other/log.txt", f"Dataset: {dataset}\nWeight decay: 0.1\n\nEpoch: 0\n")
    for split, value in (("id_val", 0.4), ("val", 0.35), ("test", 0.3)):
        row = {"epoch": 0, "acc_avg": 0.9, "r_all": 0.8, metric: value}
        write(camelyon / f"other/{split}_eval.csv", [row])
    best = choices(camelyon / "other", group="weight_decay")[1]["best ID"]
    assert (best["id"], best["ood"]) == (0.4, 0.3)
    panels = {panel["group"]: panel["best_ood"] for panel in choices(camelyon)[0]["panels"]}
    assert panels == {"dataset camelyon17": 0.75, f"dataset {dataset}": 0.3}


def test_wilds_names_the_id_split_that_it_used(camelyon):
    for path in camelyon.glob("*/id_val_eval.csv"):
        path.rename(path.with_name("id_test_eval.csv"))
    assert "The ID split is `id_test`" in str(choices(camelyon)[0]["notes"])


def test_wilds_without_an_id_split_is_refused(camelyon):
    for path in camelyon.glob("*/id_val_eval.csv"):
        path.unlink()
    with pytest.raises(InputError, match="no id_val_eval.csv.*out of distribution.*for id"):
        idood.audit(camelyon)


def test_wilds_restarts_and_runs_in_progress_are_counted(camelyon):
    with (camelyon / "seed1/id_val_eval.csv").open("a") as log:
        log.write("2,0.99,0.1\n3,0.5,0.1\n")
    write(camelyon / "seed2/val_eval.csv", "")
    found, rules = choices(camelyon)
    assert rules["best ID"]["id"] == 0.99
    assert found["left_out"] == {"step logged again after a restart": 1, "no 'test_acc_avg'": 1}
    assert "A run was left out" in found["warnings"][0]


def test_wilds_waterbirds_is_weighted_as_in_training(tmp_path):
    names = [f"acc_y:{y}bird_background:{b}" for y in ("land", "water") for b in ("land", "water")]
    for split, worst in (("val", 0.5), ("test", 0.4)):
        row = {"epoch": 0, "acc_avg": 0.85, **dict(zip(names, BIRDS, strict=True)), "acc_wg": worst}
        write(tmp_path / f"{split}_eval.csv", [row])
    best = choices(tmp_path)[1]["best ID"]
    assert (best["id"], best["ood"]) == pytest.approx((BIRDS_ID, 0.4))
    assert "plain average" in choices(tmp_path, id="val_acc_avg")[0]["warnings"][0]


@pytest.mark.parametrize(
    ("dataset", "expected"), [("Waterbirds", BIRDS_ID), ("CelebA", 0.85), ("NICOpp", 0.85)]
)
def test_subpopbench(tmp_path, dataset, expected):
    groups = {f"y={g // 2},a={g % 2}": {"accuracy": value} for g, value in enumerate(BIRDS)}
    record = {"epoch": 0.5, "args": {"dataset": dataset}, "va": {"per_group": groups}}
    record |= {"va_avg_acc": 0.85, "va_worst_acc": 0.5, "te_avg_acc": 0.8, "te_worst_acc": 0.4}
    for run, steps in (("long", [0, 300]), ("short", [0])):
        lines = "".join(json.dumps(record | {"step": step}) + "\n" for step in steps)
        write(tmp_path / run / "results.json", lines)
    found, rules = choices(tmp_path)
    assert (found["n_models"], found["n_runs"]) == (3, 2)
    assert (rules["best ID"]["id"], rules["best ID"]["ood"]) == pytest.approx((expected, 0.4))
    assert ("balances the groups" in str(found["warnings"])) == (dataset == "NICOpp")


def test_group_dro_takes_training_counts_from_its_log(tmp_path):
    for split, accuracies in (("val", (0.9, 0.5)), ("test", (0.8, 0.3))):
        row = {"epoch": 0, "batch": 9}
        for group, value in enumerate(accuracies):
            row |= {f"avg_acc_group:{group}": value, f"processed_data_count_group:{group}": 50}
        write(tmp_path / f"{split}.csv", [row])
    found, rules = choices(tmp_path)
    assert rules["best ID"]["id"] == pytest.approx(0.7)
    assert "no training counts" in found["warnings"][0]
    counts = "Training Data...\n y = 0: n = 90\n y = 1: n = 10\nValidation Data...\n y = 0: n = 5\n"
    write(tmp_path / "log.txt", counts)
    best = choices(tmp_path)[1]["best ID"]
    assert (best["id"], best["ood"]) == pytest.approx((0.86, 0.3))


def test_real_group_dro_logs(real_data):
    found, _ = choices(real_data("groupdro-logs"))
    assert (found["n_models"], found["n_runs"], found["run_lengths"]) == (1163, 4, [263, 300])
    assert (found["pearson"], found["spearman"]) == pytest.approx((-0.047, -0.517), abs=5e-4)
    assert found["pattern"] == "rising then falling"


def test_real_domainbed_sweep(real_data):
    folder = real_data("domainbed-sweep")
    pairs = []
    for path in folder.rglob("results.jsonl"):
        for record in map(json.loads, path.read_text().splitlines()):
            if record["args"]["test_envs"] == [2]:
                inside = np.mean([record[f"env{env}_out_acc"] for env in (0, 1, 3)])
                pairs.append((inside, record["env2_in_acc"], record["env2_out_acc"]))
    found, _ = choices(folder)
    assert (found["n_models"], found["n_runs"], len(found["panels"])) == (200, 40, 10)
    (panel,) = (panel for panel in found["panels"] if panel["group"].endswith("held_out 2"))
    assert panel["pearson"] == pytest.approx(np.corrcoef(np.transpose(pairs))[0, 1])
    assert panel["selection"]["across_runs"][2]["ood"] == max(pairs, key=lambda p: p[2])[1]


# The layout of Lightning 2.6's CSVLogger: two validations an epoch, a score logged when the epoch
# ends, training rows in between, and a test row at the end.
LIGHTNING = """acc/dataloader_idx_0,acc/dataloader_idx_1,epoch,ood_acc,step,test_acc,train_loss
0.53,0.28,0,,1,,
,,0,,2,,0.69
0.56,0.31,0,,3,,
,,0,0.75,3,,0.69
,,1,,5,,0.69
0.59,0.34,1,,5,,
0.62,0.37,1,,7,,
,,1,0.68,7,,0.69
,,2,,8,0.5,
"""


def test_lightning_rows_of_one_epoch_are_merged(tmp_path):
    for version in (0, 1):
        log = LIGHTNING.replace("0.28", f"0.2{version}")
        write(tmp_path / f"lightning_logs/version_{version}/metrics.csv", log)
    found, rules = choices(tmp_path, id="acc/dataloader_idx_0")
    assert (found["n_models"], found["n_runs"]) == (4, 2)
    assert (rules["best ID"]["id"], rules["best ID"]["ood"]) == (0.62, 0.68)
    assert (rules["oracle"]["id"], rules["oracle"]["ood"]) == (0.56, 0.75)
    assert found["left_out"] == {"no ID or OOD score": 6, "no 'ood_acc'": 4}
    found, rules = choices(tmp_path, id="acc/dataloader_idx_0", ood="acc/dataloader_idx_1")
    assert found["n_models"] == 8
    with pytest.raises(InputError, match="No checkpoint has both"):
        idood.audit(tmp_path, id="acc/dataloader_idx_0", ood="test_acc", step="train_loss")


def test_one_lightning_file_is_one_run(tmp_path):
    write(tmp_path / "metrics.csv", LIGHTNING)
    found, _ = choices(tmp_path / "metrics.csv", id="acc/dataloader_idx_0")
    assert (found["n_models"], found["n_runs"]) == (2, 1)


def test_wandb_runs_table(tmp_path):
    write(
        tmp_path / "wandb_export.csv",
        '"Name","State","Notes","Tags","ID","seed","epoch","val/id_acc","val/ood_acc"\n'
        '"calm-1","finished","-","a, b","x1","42","9","0.9","0.6"\n'
        '"calm-1","finished","two\nlines","","x2","42","9","0.8","0.7"\n'
        '"bold-3","crashed","-","","x3","42","","",""\n',
    )
    found, _ = choices(tmp_path / "wandb_export.csv")
    assert (found["n_models"], found["n_runs"], found["regret"]) == (2, 2, pytest.approx(0.1))
    assert found["left_out"] == {"no ID or OOD score": 1}


def test_folders_that_cannot_be_read(tmp_path, camelyon):
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="Found no logs.*val_eval.csv"):
        idood.audit(tmp_path / "empty")
    write(camelyon / "other/metrics.csv", LIGHTNING)
    with pytest.raises(InputError, match="WILDS and Lightning"):
        idood.audit(camelyon)
