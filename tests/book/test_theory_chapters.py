"""The chapters `theory`, `proof` and `gradient`, against closed forms and the saved results."""

import numpy as np
import pytest
import sympy as sp
from executed import outputs, stored
from scipy import stats

import idood

gamma, s, v, u = sp.symbols("gamma s v u", positive=True)
mu, t, alpha, gamma2, rho = sp.symbols("mu t alpha gamma_2 rho", real=True)


def variables(names):
    return f"{{name: globals()[name] for name in {names.split()}}}"


def test_theory(run):
    names = "threshold threshold_again change_id grid clouds progress excess_id excess_ood "
    names += "steepness exact_over_law fits"
    executed, found, has_torch = run("theory", variables(names), "'torch' in sys.modules")
    assert not has_torch
    assert sp.expand(found["threshold"]) == s**2 + 2 * v - mu**2
    assert found["threshold_again"] == s**2 + 2 * v
    assert sp.cancel(found["change_id"] + s**4 / (s**2 + v)) == 0
    for _, rows in found["grid"].groupby(found["grid"]["mu"] > 0):
        assert (rows["hurts"] == (rows["u"] + rows["mu"] ** 2 > 1 + 2 * rows["v"])).mean() > 0.97
    rising, spread, falling = (rows["id"].corr(rows["ood"]) for rows in found["clouds"].values())
    assert rising == pytest.approx(1) and abs(spread) < 0.4 and falling < -0.7

    excess_id, excess_ood = found["excess_id"], found["excess_ood"]
    p, q = excess_id / excess_id.subs(t, 1), excess_ood / excess_ood.subs(t, 0)
    assert sp.expand((p - q) ** 2 - 2 * (p + q) + 1) == 0  # The parabola √p + √q = 1.
    ratio, within_a_tenth = found["exact_over_law"], {t: sp.Rational(2, 11)}
    assert (ratio.subs(t, 0), 1 / ratio.subs(within_a_tenth), 1 / ratio.subs(t, 1)) == (
        (1, sp.Rational(11, 10), 2)
    )
    shares = [float(share.subs(within_a_tenth)) for share in (p, 1 - q)]
    assert shares == pytest.approx([1 / 30, 1 / 3], rel=0.01)
    model = {s: 1, v: 1, u: 4}
    assert found["steepness"].subs(model) == sp.Rational(9, 4)  # A slope of 3, a curvature of 4.

    def risks(weight):
        """Fitting the mixture is fitting one domain with the mixed noise variance."""
        fitted = {"noise_var": 1, "spurious_var_id": [1 + 3 * weight]}
        return np.array([idood.theory.risks(**fitted, spurious_var_ood=[w]).ood for w in (1, 4)])

    fits = found["fits"].set_index(["alpha", "repeat"])
    for weight in fits.index.unique("alpha"):
        at = model | {alpha: weight}
        derived = [float(f.subs(found["progress"]).subs(at)) for f in (excess_id, excess_ood)]
        assert derived == pytest.approx(risks(weight) - [risks(0)[0], risks(1)[1]])
        scores, changes = fits.loc[weight], fits.loc[weight] - fits.loc[0]
        for simulated, exact in ((scores, risks(weight)), (changes, risks(weight) - risks(0))):
            assert (abs(simulated.mean() - exact) <= 4 * simulated.sem()).all()
    assert outputs(executed) == outputs(stored("theory"))


def test_proof_and_errata(run):
    names = "checked invariant_gains covered by_size class_threshold errors appendix "
    executed, found = run("proof", variables(names + "condition above"))
    assert found["checked"].to_numpy().ravel().tolist() == [0] * 20
    assert found["invariant_gains"] == [sp.expand(gamma2**2 * (1 - rho**2))] * 2
    assert np.mean(found["covered"]) > 0.8
    gaps = found["by_size"].eval("gap = ood - exact").groupby(["case", "size"])["gap"]
    assert (gaps.mean().abs() < 4 * gaps.sem()).all()
    noisier = found["by_size"].query("case == 'noisier'")["exact"]
    assert 0.25 < noisier.min() < 0.2501  # With unlimited data, the risk goes from 1 to 1.25.
    assert sp.expand(found["class_threshold"]) == s**2 + 2 * v + s**4 / gamma**2
    below, on, above = found["errors"].mean()
    assert below < -1 and abs(on) < 0.2 and above > 1

    assert 0 < found["above"].mean() < 1 and (found["condition"] == found["above"]).all()
    _, single, pair, reliable = found["appendix"].values()
    exact_rows = single.loc[["ξ₁", "eigenvalue gap", "Q₃"]]
    np.testing.assert_allclose(exact_rows["printed"], exact_rows["exact"])
    assert pair.loc["ξ₁"].tolist() == pytest.approx([0.56, 0.45], abs=5e-4)
    changes = (pair["exact"].iloc[-1], reliable["exact"].iloc[-1])
    assert changes == pytest.approx((0.25, -0.019703), abs=1e-6)
    condition = reliable.loc["Q₃"] > abs(reliable.loc["Q₁"] + reliable.loc["Q₂"])
    assert condition.to_dict() == {"printed": True, "exact": False}
    assert outputs(executed) == outputs(stored("proof"))


def test_gradient(run):
    executed, found = run("gradient", variables("ranges leads half_leads outside toy agreement"))
    assert list(found["agreement"].values()) == [True] * 3
    toy = found["toy"]
    largest, spread = toy["weight"].max(), toy[["ID", "OOD"]].std()
    assert largest["signed, λ = 10"] > 1000 > 2 > largest["squared, λ = 10"]
    assert (spread.loc["squared, λ = 10"] > 2 * spread.loc["none"]).all()
    assert (toy["OOD"].max() < toy["ID"].min()).drop("signed, λ = 10").all()

    signed = idood.load_results("pcam-front").query("method == 'signed-0.3' and seed == 0")
    lowest = [np.percentile(100 * rows["id_acc"], 2) for _, rows in signed.groupby("backbone")]
    row = found["ranges"].loc["fresh DenseNets", "signed, λ = 0.3"]
    assert row["ID from"] == pytest.approx(np.mean(lowest))
    gap = found["ranges"]["OOD, selected"].unstack()
    assert (abs(gap["signed, λ = 0.3"] - gap["squared, λ = 10"]) < 1).all()

    def best(candidates):
        return 100 * candidates.nlargest(1, "ood_val_acc", keep="all")["ood_acc"].mean()

    runs = dict(list(idood.load_results("pcam-settings").groupby(["method", "backbone"])))
    for setting, method, baseline in (
        ("default", "diverse", "erm"),
        ("batch 128", "diverse-batch_size=128", "erm-batch_size=128"),
        ("λ = 1", "diverse-diversity_weight=1.0", "erm"),
    ):
        heads = [best(rows) for _, rows in runs[method, 7].groupby("head")]
        expected = np.mean(heads) - best(runs[baseline, 7])
        assert found["leads"]["OOD accuracy"].at[7, setting] == pytest.approx(expected)
        halves = [
            runs[method, k].nlargest(240, "id_acc", keep="all")["ood_acc"].mean()
            - runs[baseline, k]["ood_acc"].mean()
            for k in range(10)
        ]
        low, high = stats.ttest_1samp(100 * np.array(halves), 0).confidence_interval()
        text = f"{100 * np.mean(halves):+z.1f} ({low:+z.1f} to {high:+z.1f})"
        assert found["half_leads"]["OOD accuracy"][setting] == text
    assert (found["outside"]["default"] > found["outside"]["λ = 0"]).all()
    assert outputs(executed) == outputs(stored("gradient"))


def test_gradient_works_on_a_partial_run_of_one_backbone(run):
    """One setting has no ERM heads yet, and must not be compared with another setting's."""
    cut = "table = table.query('backbone == 0 and method != \"erm-batch_size=8\"').copy()\nwords = "
    _, leads = run("gradient", "leads", swap=("words = ", cut))
    lead = leads["OOD accuracy"]
    assert lead.shape == (1, 12) and lead.columns[lead.isna().any()].tolist() == ["batch 8"]
