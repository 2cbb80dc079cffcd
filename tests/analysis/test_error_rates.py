"""The verdict on simulated sweeps. The published rates use more sweeps, and other seeds."""

import numpy as np
import pandas as pd
import pytest

import idood
from idood.analysis.calibration import SIZES, count_verdicts
from idood.analysis.checks import seed_checks
from idood.analysis.coverage import coverage
from idood.analysis.scores import Scores
from idood.analysis.worlds import WORLDS, simulate_sweep

SWEEPS = 40
UNSIZED = "one OOD test set of 500, size not given"
HARD = [
    "60 final models, 35 stalled at any level",
    "top of the range, reached by a third of runs",
    "200 models, top of the range, ID test set of 200",
]


def answers(kind):
    return count_verdicts(kind, SIZES[0], range(SWEEPS))


def test_wrong_yeses_stay_within_five_percent():
    kinds = [kind for kind, world in WORLDS.items() if not world.has_tradeoff and kind != UNSIZED]
    wrong = [answers(kind)["yes"] for kind in kinds]
    assert sum(wrong) <= 0.05 * SWEEPS * len(kinds)
    assert max(wrong) <= 5  # At a rate of 5%, more has a chance of 1.4%.


@pytest.mark.parametrize("kind", [kind for kind, world in WORLDS.items() if world.has_tradeoff])
def test_tradeoffs_are_found_and_never_denied(kind):
    found = answers(kind)
    assert found["no"] <= 0.05 * SWEEPS
    assert found["yes"] >= (0.4 if kind in HARD else 0.85) * SWEEPS


@pytest.mark.parametrize("kind", [kind for kind, world in WORLDS.items() if world.seeds == 2])
def test_few_repeated_seeds_seldom_give_a_wrong_yes(kind):
    assert count_verdicts(kind, SIZES[0], range(200))["yes"] <= 0.05 * 200


def test_the_check_among_seeds_is_never_surer_than_least_squares_with_an_intercept_for_each():
    for seed in range(30):
        table = simulate_sweep("3 settings run twice, 6 run once", seed=seed)
        design = pd.get_dummies(table["setting"], dtype=float).assign(x=table["id_acc"]).to_numpy()
        fitted, (squares,), rank, _ = np.linalg.lstsq(design, table["ood_acc"])
        error = np.sqrt(squares / (12 - rank) * np.linalg.inv(design.T @ design)[-1, -1])
        for check in seed_checks(Scores.from_table(table)):
            assert check.n_units <= 6 and check.drop.degrees_of_freedom <= 12 - rank
            assert 0 < -check.drop.mean / check.drop.error / (fitted[-1] / error) <= 1 + 1e-6
    assert check
    assert not list(seed_checks(Scores.from_table(table.iloc[2:])))


def test_a_dozen_runs_on_a_rising_line_get_no():
    assert answers("a dozen final models on a rising line")["no"] >= 0.8 * SWEEPS


def test_a_wrong_yes_from_an_unsized_test_set_is_flagged_and_its_size_settles_it():
    tables = [simulate_sweep(UNSIZED, seed=seed) for seed in range(20)]
    reports = [(table, idood.audit(table).to_dict()) for table in tables]
    fooled = [(table, found) for table, found in reports if found["tradeoff"] == "yes"]
    assert fooled
    for table, found in fooled:
        assert found["n_ood_to_explain"] >= 500 and "n_ood=500" in " ".join(found["warnings"])
        assert idood.audit(table, n_ood=500).to_dict()["obstacle"] == "small OOD test set"


def test_intervals_cover():
    kinds = ["unrelated random walks", "12 settings × 3 seeds × 10 epochs, likewise"]
    counts = pd.concat([coverage(kind, range(60)) for kind in kinds]).groupby("family").sum()
    assert len(counts) == 11 and (counts["covered"] / counts["given"]).min() > 0.88


@pytest.mark.parametrize("kind", WORLDS)
def test_the_rates_are_those_of_the_public_audit(kind):
    world = WORLDS[kind]
    sizes = {"n_id": 5000, "n_ood": world.n_ood or 5000} if world.sizes_given else {}
    for seed in range(2):
        table = simulate_sweep(kind, seed=seed)
        if world.seeds > 1:
            table = table.rename(columns={"setting": "method", "run": "seed"})
            table["seed"] %= world.seeds
        (answer,) = count_verdicts(kind, SIZES[0], range(seed, seed + 1))
        assert idood.audit(table, **sizes).to_dict()["tradeoff"] == answer
