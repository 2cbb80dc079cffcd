# %% tags=["install"]
# @title Install idood from its git URL or a wheel, if it is missing
source = ""  # @param {type: "string"}
import importlib.util
import pathlib
import subprocess
import sys

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    if not source and "google.colab" in sys.modules:
        ((name, content),) = importlib.import_module("google.colab.files").upload().items()
        # Colab saves a second upload as "NAME (1).whl", which pip refuses.
        source = name.removesuffix(".whl").partition(" (")[0] + ".whl"
        pathlib.Path(source).write_bytes(content)
    assert source, "Set `source` to idood's git URL or wheel, and run this cell again."
    url = source.removeprefix("git+").replace(":///", "://localhost/")
    package = source if source.endswith(".whl") else f"idood @ git+{url}"
    pip = subprocess.run([sys.executable, "-m", "pip", "install", package], capture_output=True)
    assert pip.returncode == 0, pip.stderr.decode()

# %% [markdown]
# # The theorem in full
#
# **Does [the one-feature result](theory.ipynb) hold for many features, little data, and
# classification?**
#
# Now there are any number of invariant features $x_\text{inv}$, with strengths $\gamma$, and of
# spurious ones:
#
# $$
# \begin{aligned}
# y &= \gamma^\top x_\text{inv} + \epsilon , \\
# x_{\text{spu},i} &= y + n_i .
# \end{aligned}
# $$
#
# The noises have mean zero, and are independent of each other and of $x_\text{inv}$. Noise $n_i$
# has the variance $v_i$ ID and $u_i$ OOD, and nothing else shifts. A model is a choice of features
# $x$, with weights $\beta$ that are fitted by least squares on unlimited ID data. Its risk $L$ is
# its mean squared error, and $s^2$ is the variance of $y$ that its invariant features leave
# unexplained.

# %% tags=["parameters"]
# `repeats` is the number of simulated training sets behind each interval.
repeats = 100  # @param {type: "integer"}
seed = 0  # @param {type: "integer"}

# %% tags=["hide-input"]
import itertools

import numpy as np
import pandas as pd
import seaborn as sns
import sympy as sp

from idood import companion as book
from idood import theory

seeds = itertools.count(10_000 * seed)  # Every simulation takes the next one.


def equations(*pairs):
    lines = (rf"{name} &= {sp.latex(value)}" for name, value in pairs)
    book.say("$$\n\\begin{aligned}\n" + " \\\\[6pt]\n".join(lines) + "\n\\end{aligned}\n$$")


# %% [markdown]
# ## Any number of features
#
# **Theorem.** With any set of spurious features,
#
# $$
# \begin{aligned}
# L_\text{ID} &= \Big(\frac{1}{s^2} + \sum_i \frac{1}{v_i}\Big)^{-1}, \\
# L_\text{OOD} &= L_\text{ID}^2 \Big(\frac{1}{s^2} + \sum_i \frac{u_i}{v_i^2}\Big).
# \end{aligned}
# $$
#
# Adding a feature $(v, u)$ always lowers $L_\text{ID}$, by $L_\text{ID}^2/(L_\text{ID}+v)$. It
# raises $L_\text{OOD}$ **if and only if**
#
# $$
# u > L_\text{OOD} \Big(1 + \frac{2v}{L_\text{ID}}\Big).
# $$
#
# *Proof.* Let $m$ be the best linear prediction of $y$ from the chosen invariant features, and
# $r = y - m$ the rest, which has variance $s^2$ and is uncorrelated with those features. Spurious
# feature $i$ is $m + r + n_i$, where $n_i$ is its noise. Subtracting $m$ from it does not change
# what a linear model can express, and leaves it uncorrelated with the invariant features. So the
# fit is $m + \sum_i w_i (r + n_i)$, and its error is $w_0\, r - \sum_i w_i n_i$ with
# $w_0 = 1 - \sum_i w_i$. These terms are uncorrelated, so
#
# $$
# \begin{aligned}
# L_\text{ID} &= w_0^2 s^2 + \sum_i w_i^2 v_i , \\
# L_\text{OOD} &= w_0^2 s^2 + \sum_i w_i^2 u_i .
# \end{aligned}
# $$
#
# Weights that sum to one minimise the first when each is inversely proportional to its variance:
# $w_0 = L_\text{ID}/s^2$ and $w_i = L_\text{ID}/v_i$. Substituting gives both risks. A new feature
# then gets the weight $w = L_\text{ID}/(L_\text{ID}+v)$ and scales the others by $1-w$, so the
# risks become $(1-w)^2 L_\text{ID} + w^2 v$ and $(1-w)^2 L_\text{OOD} + w^2 u$. The second exceeds
# $L_\text{OOD}$ exactly when $u > L_\text{OOD}\,(2-w)/w$, which is the stated bound. ∎
#
# ## Checking it in SymPy
#
# A proof in prose can hide a slip. Every variable is a linear function of independent sources, so
# its second moments follow from its coefficients. From those, SymPy solves the full normal
# equations.

# %%
gamma, s, v, u = sp.symbols("gamma s v u", positive=True)


def second_moments(variables, sources):
    """E[z z'] for the `variables` z, given each independent source's variance."""
    coefficients = sp.Matrix(variables).jacobian(list(sources))
    return (coefficients * sp.diag(*sources.values()) * coefficients.T).expand()


def environment(spurious_vars, invariant=None):
    """The second moments of (features..., y), from the structural equations."""
    x, eps = sp.symbols("x epsilon")
    features, y, sources = invariant or ([x], gamma * x + eps, {x: 1, eps: s**2})
    noises = {sp.Dummy(): variance for variance in spurious_vars}
    return second_moments([*features, *(y + noise for noise in noises), y], sources | noises)


def least_squares(moments):
    """Solve the normal equations E[x x'] beta = E[x y]."""
    beta = sp.symbols(f"beta:{moments.rows - 1}")
    (solution,) = sp.linsolve((moments[:-1, :-1], moments[:-1, -1]), beta)
    return sp.Matrix(solution).applyfunc(sp.factor)


def risk(beta, moments):
    """E[(y - x'beta)^2]."""
    residual = sp.Matrix([*-beta, 1])
    return sp.factor((residual.T * moments * residual)[0])


def both_risks(id_vars, ood_vars, invariant=None):
    inside, outside = environment(id_vars, invariant), environment(ood_vars, invariant)
    beta = least_squares(inside)  # Fitted ID, and used in both places.
    return risk(beta, inside), risk(beta, outside)


# %% [markdown]
# Each entry below is the derived expression minus the theorem's, simplified.


# %%
def stated_risks(s2, id_vars, ood_vars):
    inside = 1 / (1 / s2 + sum(1 / vi for vi in id_vars))
    spread = sum(ui / vi**2 for vi, ui in zip(id_vars, ood_vars, strict=True))
    return inside, inside**2 * (1 / s2 + spread)


def gaps(size):
    vs, us = sp.symbols(f"v:{size}", positive=True), sp.symbols(f"u:{size}", positive=True)
    old_id, old_ood = both_risks(vs, us)
    new_id, new_ood = both_risks([*vs, v], [*us, u])
    stated_id, stated_ood = stated_risks(s**2, [*vs, v], [*us, u])
    differences = {
        "ID risk": new_id - stated_id,
        "OOD risk": new_ood - stated_ood,
        "ID gain": (old_id - new_id) - old_id**2 / (old_id + v),
        "threshold": new_ood.subs(u, old_ood * (1 + 2 * v / old_id)) - old_ood,
    }
    return {name: sp.factor(difference) for name, difference in differences.items()}


checked = pd.DataFrame({size + 1: gaps(size) for size in range(3)}).T
book.show_table(checked.rename_axis("spurious features"), "{}")

# %% [markdown]
# ## Invariant features that are correlated, or left out
#
# Now let $y$ depend on two invariant features with correlation $\rho$, and let the model use only
# the first. Here $\sigma^2$ is the variance of $\epsilon$. The proof says that this changes nothing
# except the value of $s^2$, which is the risk before any spurious feature is added.

# %%
gamma1, gamma2, rho = sp.symbols("gamma_1 gamma_2 rho", real=True)
sigma = sp.Symbol("sigma", positive=True)
x1, fresh, eps = sp.symbols("x_1 z epsilon")
x2 = rho * x1 + fresh
y = gamma1 * x1 + gamma2 * x2 + eps
sources = {x1: 1, fresh: 1 - rho**2, eps: sigma**2}
first_only, both_features = ([x1], y, sources), ([x1, x2], y, sources)

with_one, with_two = both_risks([], [], first_only), both_risks([], [], both_features)
invariant_gains = tuple(sp.factor(a - b) for a, b in zip(with_one, with_two, strict=True))
invariant_gaps = tuple(
    sp.factor(derived - stated)
    for chosen, (s2, _) in ((first_only, with_one), (both_features, with_two))
    for derived, stated in zip(
        both_risks([v], [u], chosen), stated_risks(s2, [v], [u]), strict=True
    )
)
equations(
    (r"s^2 \text{ with } x_1", sp.collect(sp.expand(with_one[0]), gamma2)),
    (r"s^2 \text{ with } x_1, x_2", with_two[0]),
    (r"\text{fall in } L_\text{ID} \text{ from adding } x_2", invariant_gains[0]),
    (r"\text{fall in } L_\text{OOD} \text{ from adding } x_2", invariant_gains[1]),
    (r"\text{derived minus theorem}", invariant_gaps),
)

# %% [markdown]
# The last line checks both risks of both models once a spurious feature is added. The two lines
# above it show the contrast that gives the features their names. In a model with no spurious
# features, **an invariant feature lowers both risks, by the same amount**: $\gamma_2^2(1-\rho^2)$,
# which is positive unless the feature is irrelevant or redundant.

# %% [markdown]
# ## Checking it by simulation
#
# With $s^2 = 1$, take three first features $(v, u)$. Case A, $(1, 4)$, is a trade-off. Case B,
# $(1, 3)$, sits on the boundary. Case C, $(100, 0.01)$, has by far the largest shift and no
# trade-off, since its feature becomes more reliable. The derivation used only second moments, so
# the shape of the noise should not matter, even for Laplace noise, whose tails are heavier than the
# paper allows.

# %%
cases = {"A": (1, 4), "B": (1, 3), "C": (100, 0.01)}


def model(id_var, ood_var, count=1):
    variances = {"spurious_var_id": [id_var] * count, "spurious_var_ood": [ood_var] * count}
    return {"noise_var": 1} | variances


def simulate(spec, **options):
    return theory.simulate(**spec, **{"repeats": repeats, "seed": next(seeds), **options}).round(8)


covered = {}
for (name, case), noise in itertools.product(
    cases.items(), ("gaussian", "uniform", "rademacher", "laplace")
):
    simulated = simulate(model(*case), noise=noise)
    for side, exact in zip(simulated, theory.risks(**model(*case)), strict=True):
        low, high = book.interval(simulated[side])
        covered[name, noise, side] = low <= exact <= high
book.say(
    f"Of {len(covered)} intervals, each from {repeats} training sets of 5,000 examples, "
    f"{sum(covered.values())} cover the exact risk. Chance alone leads us to expect "
    f"{0.95 * len(covered):.0f}."
)

# %% [markdown]
# ## Adding features one by one
#
# The OOD risk does not rise for ever. Once a model leans mostly on spurious features, another one
# helps to average out their independent noise.

# %%
ax, counts = book.panels(), range(9)
for ood_var, colour in ((6, book.BLUE), (12, "#009E73"), (30, book.RED)):
    specs = [model(4, ood_var, count) for count in counts]
    exact = [round(theory.risks(**spec)[1], 8) for spec in specs]
    simulated = [simulate(spec, repeats=max(2, repeats // 5))["ood"].mean() for spec in specs]
    sns.lineplot(x=counts, y=exact, color=colour, label=f"OOD, $u = {ood_var}$", ax=ax)
    sns.scatterplot(x=counts, y=simulated, color=colour, ax=ax)
ax.plot(counts, [theory.risks(**spec)[0] for spec in specs], color="black", label="ID")
ax.axhline(1, color=book.GREY, ls=":", label="with none")
ax.set(xlabel="spurious features used", ylabel="risk")
book.label_marks(ax)
book.show(
    ax,
    "Both risks as equal spurious features are added, with $s^2 = 1$ and $v = 4$. Lines are exact, "
    "and dots simulated.",
    alt="ID risk falls with every feature. OOD risk falls under a mild shift, and under larger "
    "ones first rises and then falls.",
    rests_on="simulation",
)

# %% [markdown]
# ## Does more data help? Does less?
#
# The paper argues that more training data will not remove a trade-off. With $n$ Gaussian examples
# and $p$ features, the fitted weights scatter around the ideal ones with covariance
# $L_\text{ID}\, \Sigma_\text{ID}^{-1} / (n-p-1)$, where $\Sigma = \mathbb{E}[x x^\top]$. That adds
# $L_\text{ID} \operatorname{tr}(\Sigma_\text{ID}^{-1} \Sigma) / (n-p-1)$ to the expected risk in an
# environment with moments $\Sigma$.


# %%
def expected_ood_risk(spec, n):
    inside, outside = (
        np.array(environment(spec[name]).subs({gamma: 1, s: 1}), float)[:-1, :-1]
        for name in ("spurious_var_id", "spurious_var_ood")
    )
    id_risk, ood_risk = theory.risks(**spec)
    return ood_risk + id_risk * np.trace(np.linalg.solve(inside, outside)) / (n - len(inside) - 1)


def effect_of_feature(name, n):
    spec, without = model(*cases[name]), model(1, 1, count=0)
    options = {"n_train": n, "n_test": 1000, "repeats": repeats * (8 if n < 100 else 2)}
    change = simulate(spec, **options) - simulate(without, **options)
    exact = expected_ood_risk(spec, n) - expected_ood_risk(without, n)
    return change.assign(case=f"case {name}", n=n, exact=round(exact, 8))


sizes = itertools.product(cases, (8, 12, 20, 50, 200, 1000, 10_000))
by_size = pd.concat(itertools.starmap(effect_of_feature, sizes), ignore_index=True)
ax, lines = book.panels(), {"x": "n", "hue": "case"}
sns.lineplot(by_size, y="exact", errorbar=None, **lines, ax=ax)
dots = {"errorbar": book.interval, "err_style": "bars", "marker": "o", "ls": "none"}
sns.lineplot(by_size, y="ood", legend=False, **dots, **lines, ax=ax)
ax.axhline(0, color=book.GREY, ls=":")
ax.set(xscale="log", xlabel="training examples", ylabel="change in OOD risk")
book.label_marks(ax)
book.show(
    ax,
    "What the spurious feature does to the OOD risk, by size of training set. Lines are exact, and "
    "dots simulated, with 95% intervals.",
    alt="The change in OOD risk against training-set size, for cases A, B and C.",
    rests_on="simulation",
)

# %% [markdown]
# More data does not remove case A's trade-off. It removes the error in estimating the ID optimum,
# and that optimum is the problem. Little data moves the boundary, since each weight then has a cost
# of its own.

# %% [markdown]
# ## Classification
#
# The paper remarks that the result also holds for classification. Let the class be the sign of
# $y$, and predict the sign of the fit $\hat y$. For Gaussian data, least squares on the ±1 labels
# finds the same direction as before, and the error rate is $\arccos(c)/\pi$, where $c$ is the
# correlation of $y$ with $\hat y$. So we ask SymPy when that correlation falls.


# %%
def squared_correlation(id_vars, scored_vars):
    beta, moments = least_squares(environment(id_vars)), environment(scored_vars)
    covariance, variance = (beta.T * moments[:-1, -1])[0], (beta.T * moments[:-1, :-1] * beta)[0]
    return sp.factor(covariance**2 / (variance * moments[-1, -1]))


without = squared_correlation([], [])
correlation_gain = sp.factor(squared_correlation([v], [v]) - without)
(class_threshold,) = sp.solve(squared_correlation([v], [u]) - without, u)
equations(
    (r"\Delta c^2_\text{ID}", correlation_gain),
    (r"\Delta c^2_\text{OOD} = 0 \text{ at } u", sp.expand(class_threshold)),
)

# %% [markdown]
# The remark is right, with one refinement: **the threshold is higher**, by $s^4/\gamma^2$. A
# classifier ignores the scale of its score, so it forgives some extra noise. Case A lies exactly on
# this boundary. The simulator should find a lower error below it, and a higher one above.

# %%
sizes = {"task": "classification", "n_test": 20_000}
baseline = simulate(model(1, 1, count=0), **sizes)["ood"]
errors = {
    f"u = {noise}": simulate(model(1, noise), **sizes)["ood"] - baseline for noise in (3, 4, 5)
}
errors = 100 * pd.DataFrame(errors).rename_axis(columns="change in OOD error, in points")
book.show_effects(errors, spec="+z.2f")
