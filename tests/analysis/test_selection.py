import numpy as np
import pandas as pd
import pytest

import idood
from idood.analysis import recommendation, selection
from idood.analysis.calibration import simulate_sweep
from idood.analysis.selection import BEST_ID, BEST_OOD_VALIDATION

TABLE = pd.DataFrame(
    [
        ("b", 1, 0.9, 0.6, np.nan),
        ("b", 2, 0.9, 0.4, np.nan),
        ("a", 1, 0.7, 0.8, 0.5),
        ("a", 2, 0.8, 0.3, np.nan),
    ],
    columns=["run", "epoch", "id_acc", "ood_acc", "ood_val_acc"],
)


def test_ties_are_all_picked_and_averaged_unless_one_checkpoint_is_needed():
    assert BEST_ID.picks(TABLE).index.tolist() == [0, 1]
    assert BEST_ID.mean_of_picks(TABLE, ["run"])["ood_acc"].to_dict() == {"a": 0.3, "b": 0.5}
    assert BEST_ID.first_picks(TABLE, ["run"]).index.tolist() == [3, 0]


def test_a_missing_merit_is_never_picked():
    assert BEST_OOD_VALIDATION.picks(TABLE, ["run"]).index.tolist() == [2]


def test_a_rule_added_to_the_list_is_in_the_audit(monkeypatch):
    table = simulate_sweep("within runs")
    worst = selection.Rule("worst ID", lambda rows, groups: -rows["id_acc"])
    monkeypatch.setattr(recommendation, "RULES", [*selection.RULES, worst])
    added = idood.audit(table).to_dict()["selection"]["within_runs"][-1]
    lowest = table["id_acc"] == table.groupby("run")["id_acc"].transform("min")
    assert added["rule"] == "worst ID"
    assert added["ood"] == pytest.approx(table[lowest].groupby("run")["ood_acc"].mean().mean())
