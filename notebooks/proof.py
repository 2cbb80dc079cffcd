# %% tags=["install"]
source = ""  # @param {type: "string"}
import importlib.util

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    assert source, "Set `source` to idood's git URL, or upload its wheel and give the file's name."
    package = source if source.endswith(".whl") else f"idood @ git+{source}"
    get_ipython().run_line_magic("pip", f'install --quiet "{package}"')

# %% [markdown]
# # Proof and errata
#
# **Does Theorem 1 hold for many features, for finite data and for classification?**
#
# This appendix follows Appendix C of the paper. We first prove [the linear theorem](theory.ipynb)
# in full, by a shorter route that gives an exact threshold. We then go through the paper's own
# proof, in which a few formulas need correcting. Its conclusion stands for any large enough
# increase in a feature's noise.

# %% tags=["parameters"]
# `repeats` sets how many simulated training sets are behind each interval.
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

# %% [markdown]
# ## The threshold is exact for any number of features
#
# The target now depends on a vector of invariant features $x_\text{inv}$, with strengths $\gamma$,
# and there are any number of spurious features $z_i$:
#
# $$y = \gamma^\top x_\text{inv} + e , \qquad z_i = y + n_i .$$
#
# The noises $e$ and $n_i$ have mean zero, and are independent of each other and of $x_\text{inv}$.
# The variance of $n_i$ is $v_i$ ID and $u_i$ OOD, and nothing else shifts. A model uses some of
# these features, $x$, with weights $\beta$ that are fitted by least squares on unlimited ID data.
# Its risk $L$ is its mean squared error, and $s^2$ is the variance of $y$ that its invariant
# features leave unexplained.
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
# One more, with the variances $v$ and $u$, lowers $L_\text{ID}$ by $L_\text{ID}^2/(L_\text{ID}+v)$.
# It raises $L_\text{OOD}$ **if and only if**
#
# $$u > L_\text{OOD} \Big(1 + \frac{2v}{L_\text{ID}}\Big).$$
#
# *Proof.* Split $y$ into its best linear prediction $m$ from the model's invariant features, and a
# residual $r$, which has variance $s^2$ and is uncorrelated with them. The model can already
# express $m$, so we may replace each $z_i$ by $z_i - m = r + n_i$, which is uncorrelated with them
# too. The fit is then $m + \sum_i w_i (r + n_i)$ for some weights $w_i$. Its error is $w_0\, r -
# \sum_i w_i n_i$, where $w_0 = 1 - \sum_i w_i$. These terms are uncorrelated, so
#
# $$
# \begin{aligned}
# L_\text{ID} &= w_0^2 s^2 + \sum_i w_i^2 v_i , \\
# L_\text{OOD} &= w_0^2 s^2 + \sum_i w_i^2 u_i .
# \end{aligned}
# $$
#
# Weights that sum to one minimise the first line when each is inversely proportional to its
# variance: $w_0 = L_\text{ID}/s^2$ and $w_i = L_\text{ID}/v_i$. Substituting them gives both risks.
# A new feature gets the weight $w = L_\text{ID}/(L_\text{ID}+v)$, and scales the other weights by
# $1-w$. The risks become $(1-w)^2 L_\text{ID} + w^2 v$ and $(1-w)^2 L_\text{OOD} + w^2 u$. The
# second exceeds $L_\text{OOD}$ exactly when $u > L_\text{OOD}\,(2-w)/w$, which is the stated bound.
# ∎
#
# ### The normal equations give the same formulas
#
# As an independent check, SymPy builds the second moments from the structural equations, and solves
# the normal equations $\mathbb{E}[x x^\top] \beta = \mathbb{E}[x y]$. Each entry of the table is
# its result minus the theorem's, so all should be zero.

# %%
gamma, s, v, u = sp.symbols("gamma s v u", positive=True)
x, e = sp.symbols("x e")


def moments(noise_vars, invariant=(x,), y=gamma * x + e, sources=None):
    """The second moments of (invariant features, spurious features, y)."""
    noises = {sp.Dummy(): variance for variance in noise_vars}
    variances = (sources or {x: 1, e: s**2}) | noises
    mixing = sp.Matrix([*invariant, *(y + noise for noise in noises), y]).jacobian(list(variances))
    return (mixing * sp.diag(*variances.values()) * mixing.T).expand()


def least_squares(matrix):
    (beta,) = sp.linsolve((matrix[:-1, :-1], matrix[:-1, -1]))
    return sp.Matrix(beta).applyfunc(sp.factor)


def derived_risks(id_vars, ood_vars, **world):
    inside, outside = moments(id_vars, **world), moments(ood_vars, **world)
    residual = sp.Matrix([*-least_squares(inside), 1])
    return [sp.factor(residual.dot(matrix * residual)) for matrix in (inside, outside)]


def stated_risks(s2, id_vars, ood_vars):
    inside = 1 / (1 / s2 + sum(1 / vi for vi in id_vars))
    spread = sum(ui / vi**2 for vi, ui in zip(id_vars, ood_vars, strict=True))
    return inside, inside**2 * (1 / s2 + spread)


def differences(count, **world):
    vs, us = (sp.symbols(f"{letter}:{count - 1}", positive=True) for letter in "vu")
    s2, _ = derived_risks([], [], **world)
    old_id, old_ood = derived_risks(vs, us, **world)
    new_id, new_ood = derived_risks([*vs, v], [*us, u], **world)
    stated_id, stated_ood = stated_risks(s2, [*vs, v], [*us, u])
    return {
        "ID risk": sp.factor(new_id - stated_id),
        "OOD risk": sp.factor(new_ood - stated_ood),
        "ID gain": sp.factor(old_id - new_id - old_id**2 / (old_id + v)),
        "threshold": sp.factor(new_ood.subs(u, old_ood * (1 + 2 * v / old_id)) - old_ood),
    }


# %% [markdown]
# We also try a target with a second invariant feature $x_2$, of strength $\gamma_2$, whose
# correlation with the first is $\rho$. Whether the model uses it or leaves it out should change
# nothing but $s^2$.

# %%
gamma2, rho, fresh = sp.symbols("gamma_2 rho fresh", real=True)
x2 = rho * x + fresh
correlated = {"y": gamma * x + gamma2 * x2 + e, "sources": {x: 1, fresh: 1 - rho**2, e: s**2}}
checked = {f"{count} spurious": differences(count) for count in (1, 2, 3)}
checked["1 spurious, x₂ left out"] = differences(1, **correlated)
checked["1 spurious, x₂ used"] = differences(1, invariant=(x, x2), **correlated)
checked = pd.DataFrame(checked).T.rename_axis("features")
book.show_table(checked, "{}")

before, after = (derived_risks([], [], invariant=used, **correlated) for used in ([x], [x, x2]))
invariant_gains = [sp.expand(old - new) for old, new in zip(before, after, strict=True)]
id_gain, ood_gain = (sp.latex(sp.collect(gain, gamma2)) for gain in invariant_gains)
book.say(f"Adding $x_2$ lowers the ID risk by ${id_gain}$, and the OOD risk by ${ood_gain}$.")

# %% [markdown]
# That is the contrast between the two kinds of feature. In a model with no spurious features, an
# invariant one lowers both risks by the same amount, unless it is irrelevant or redundant.
#
# ### The shape of the noise does not matter
#
# The proof uses only second moments. `theory.simulate` samples, fits and scores without using our
# formulas, so we run it with four kinds of noise. One is Laplace noise, whose tails are heavier
# than the paper allows. With $\gamma = s = 1$, the threshold for a first feature is $u = 1 + 2v$.
# We take one case above it, one on it, and one with a very large shift that makes the feature more
# reliable.

# %%
cases = {"noisier": (1, 4), "on the threshold": (1, 3), "more reliable": (100, 0.01)}
seeds = itertools.count(10_000 * seed)


def model(id_var, ood_var, count=1):
    variances = {"spurious_var_id": [id_var] * count, "spurious_var_ood": [ood_var] * count}
    return {"noise_var": 1, **variances}


def simulate(spec, repeats=repeats, **options):
    return theory.simulate(**spec, repeats=repeats, seed=next(seeds), **options)


covered, noises = [], ("gaussian", "uniform", "rademacher", "laplace")
for case, noise in itertools.product(cases.values(), noises):
    simulated = simulate(model(*case), noise=noise)
    for side, exact in zip(simulated, theory.risks(**model(*case)), strict=True):
        low, high = book.interval(simulated[side])
        covered.append(low <= exact <= high)
book.say(
    f"The 95% interval covers the exact risk in {sum(covered)} of {len(covered)} tests. If the "
    f"formulas are right, we expect about {0.95 * len(covered):.0f}."
)

# %% [markdown]
# ## Further spurious features eventually help again

# %%
ax, counts = book.panels(), range(9)
for ood_var, color in ((6, book.BLUE), (12, book.GREEN), (30, book.RED)):
    specs = [model(4, ood_var, count) for count in counts]
    exact = pd.DataFrame(theory.risks(**spec) for spec in specs)
    simulated = [simulate(spec, max(2, repeats // 5))["ood"].mean() for spec in specs]
    ax.plot(counts, exact["ood"], color=color, label=f"OOD, $u = {ood_var}$")
    ax.plot(counts, simulated, "o", color=color, ms=4)
ax.plot(counts, exact["id"], color="black", label="ID")
ax.axhline(1, color=book.GREY, lw=0.6)
ax.set(xlabel="spurious features used", ylabel="risk")
book.label_marks(ax)
book.show(ax, rests_on="simulation")

# %% [markdown] tags=["caption"]
# **The OOD risk does not rise for ever.** Equal spurious features are added one by one, with $s^2 =
# 1$ and $v = 4$. Lines are exact, and dots are simulated.

# %% [markdown]
# The ID risk falls with every feature, and under the mildest shift so does the OOD risk. Under the
# larger shifts it rises, peaks and then declines. Once a model relies mostly on spurious features,
# another one helps to average out their noise. That depends on the noises being independent, which
# they are not if one stain tints them all.
#
# ## More data does not remove the trade-off
#
# The paper's discussion argues that more ID data does not remove a bias, and this model lets us
# check. With $N$ Gaussian examples and $d$ features, the fitted weights scatter around the ID
# optimum with the covariance $L_\text{ID}\, \Sigma_\text{ID}^{-1} / (N-d-1)$, where $\Sigma =
# \mathbb{E}[x x^\top]$. That adds $L_\text{ID} \operatorname{tr}(\Sigma_\text{ID}^{-1}
# \Sigma_\text{OOD}) / (N-d-1)$ to the expected OOD risk.


# %%
def numeric_moments(noise_vars, **world):
    return np.array(moments(noise_vars, **world).subs({gamma: 1, s: 1}), float)


def expected_ood_risk(spec, size):
    inside, outside = (numeric_moments(spec[f"spurious_var_{side}"]) for side in ("id", "ood"))
    trace = np.trace(np.linalg.solve(inside[:-1, :-1], outside[:-1, :-1]))
    risks, n_features = theory.risks(**spec), len(inside) - 1
    return risks.ood + risks.id * trace / (size - n_features - 1)


def effect_of_feature(name, size):
    spec, without = model(*cases[name]), model(1, 1, count=0)
    options = {"n_train": size, "n_test": 1000, "repeats": repeats * (8 if size < 100 else 2)}
    change = simulate(spec, **options) - simulate(without, **options)
    exact = expected_ood_risk(spec, size) - expected_ood_risk(without, size)
    return change.assign(case=name, size=size, exact=exact)


sizes = itertools.product(cases, (8, 12, 20, 50, 200, 1000, 10_000))
by_size = pd.concat(itertools.starmap(effect_of_feature, sizes), ignore_index=True)
ax, lines = book.panels(), {"x": "size", "hue": "case"}
sns.lineplot(by_size, y="exact", errorbar=None, **lines, ax=ax)
dots = {"errorbar": book.interval, "err_style": "bars", "marker": "o", "ls": "none"}
sns.lineplot(by_size, y="ood", legend=False, **dots, **lines, ax=ax)
ax.axhline(0, color=book.GREY, lw=0.6)
ax.set(xscale="log", xlabel="training examples, $N$", ylabel="change in OOD risk")
book.label_marks(ax)
book.show(ax, rests_on="simulation")

# %% [markdown] tags=["caption"]
# **A feature above the threshold hurts at every size of training set.** The change is the OOD risk
# with the feature minus the risk without it. Lines are exact, and dots are simulated, with 95%
# confidence intervals.

# %% [markdown]
# The top curve levels off above zero. More data removes the error in estimating the ID optimum, but
# that optimum is itself the problem. With little data, every extra weight has a cost of its own, so
# even the feature on the threshold hurts.
#
# ## Classification has a higher threshold
#
# Section 6 remarks that the result carries over to classification. Let the class be the sign of
# $y$, and let the model predict the sign of its fit $\hat y$. For Gaussian data, least squares on
# the ±1 labels finds the same direction as before. The error rate is $\arccos(c)/\pi$, where $c$ is
# the correlation between $y$ and $\hat y$, so we ask when a first spurious feature lowers $c$.


# %%
def squared_correlation(id_vars, scored_vars):
    beta, scored = least_squares(moments(id_vars)), moments(scored_vars)
    return beta.dot(scored[:-1, -1]) ** 2 / (beta.dot(scored[:-1, :-1] * beta) * scored[-1, -1])


without = squared_correlation([], [])
correlation_gain = sp.factor(squared_correlation([v], [v]) - without)
(class_threshold,) = sp.solve(sp.factor(squared_correlation([v], [u]) - without), u)
book.say(
    f"ID, the feature raises $c^2$ by ${sp.latex(correlation_gain)}$. OOD, it lowers $c^2$ when "
    f"$u > {sp.latex(sp.expand(class_threshold))}$."
)

options = {"task": "classification", "n_test": 20_000}
baseline = simulate(model(1, 1, count=0), **options)["ood"]
errors = {f"u = {var}": simulate(model(1, var), **options)["ood"] - baseline for var in (3, 4, 5)}
errors = 100 * pd.DataFrame(errors).rename_axis(columns="change in OOD error (points)")
book.show_effects(errors, spec="+z.2f")

# %% [markdown]
# The remark is right, and the threshold is higher by $s^4/\gamma^2$. A classifier ignores the scale
# of its score, so it tolerates some extra noise. With $\gamma = s = v = 1$ the threshold is $u =
# 4$, and the simulated change in error crosses zero there.
#
# ## Five slips in the paper are typographical
#
# Appendix C splits the OOD risk into $\xi_2$, the risk of the best model fitted on OOD data, and
# $\xi_1$, the extra cost of having fitted on ID data. A new feature can only lower $\xi_2$, so the
# proof sets out to show that it can raise $\xi_1$ by more. That plan is sound. We read five
# formulas as follows.
#
# | place | as printed | our reading |
# |---|---|---|
# | $\beta$ in Section 6; Eqs. 4 and 5 | no matrix inverse; no square | with both |
# | Theorem 1, ID line | old risk minus new risk, said to be negative | new minus old |
# | Theorem 1, OOD line | that order, and $\beta$ fitted OOD | new minus old; $\beta$ fitted ID |
# | Assumption 1 | on $\mathbb{E}[x]$, so false at mean zero | presumably on $\mathbb{E}[xy]$ |
# | Eq. 12, left side | a term minus itself | the change in $\xi_1$ |
#
# The third matters most, because with $\beta$ fitted OOD the risk is $\xi_2$, which never rises.
# Eq. 5 rightly uses the weights that were fitted ID.
#
# ## Eqs. 10 and 11 need an extra assumption
#
# Let $\lambda_i$ be the eigenvalues of $\Sigma$, and $\phi_i$ its OOD eigenvectors. Eq. 10 states
# that
#
# $$
# \xi_1 = \sum_i \big(\phi_i^\top \mathbb{E}[xy]\big)^2\, \lambda_i^\text{OOD}
# \Big(\frac{1}{\lambda_i^\text{ID}} - \frac{1}{\lambda_i^\text{OOD}}\Big)^2 .
# $$
#
# That holds if the ID and OOD moments share their eigenvectors. In general,
#
# $$
# \xi_1 = \sum_i \lambda_i^\text{OOD} \big(\phi_i^\top (\beta^\text{ID} - \beta^\text{OOD})\big)^2 .
# $$
#
# The paper then writes the change in OOD risk as $Q_1 + Q_2 + Q_3$. These are the changes in
# $\xi_2$ and in the old terms of the sum, and the sum's new last term. In $Q_3$, Eq. 11 replaces
# the last eigenvalue gap, $\lambda^\text{ID} - \lambda^\text{OOD}$, by $v - u$.
#
# We compute each quantity as printed and exactly, for a first spurious feature, with $\gamma = s =
# 1$. The paper does not order the eigenvalues, so **we sort them in ascending order**, and count
# the largest as the new one. Where the printed $Q_2$ multiplies vectors of unequal length, we
# follow Eq. 12.


# %%
def decompose(inside, outside):
    xy, id_moments, ood_moments = inside[:-1, -1], inside[:-1, :-1], outside[:-1, :-1]
    beta_id, beta_ood = np.linalg.solve(id_moments, xy), np.linalg.solve(ood_moments, xy)
    lam_id, (lam_ood, phi) = np.linalg.eigvalsh(id_moments), np.linalg.eigh(ood_moments)
    return {
        "xi2": outside[-1, -1] - xy @ beta_ood,
        "printed": (xy @ phi) ** 2 * lam_ood * (1 / lam_id - 1 / lam_ood) ** 2,
        "exact": lam_ood * ((beta_id - beta_ood) @ phi) ** 2,
        "gap": lam_id - lam_ood,
        "Q3 factor": (xy @ phi) ** 2 / (lam_id**2 * lam_ood),
    }


def appendix_c(id_var, ood_var, old_moments, new_moments):
    old = decompose(old_moments, old_moments)
    new = decompose(new_moments(id_var), new_moments(ood_var))
    q1, terms = new["xi2"] - old["xi2"], new["exact"]
    exact = [q1, terms[:-1].sum() - old["exact"].sum(), terms[-1]]
    q2 = old["printed"].sum() - new["printed"][:-1].sum()
    printed = [-q1, q2, new["Q3 factor"][-1] * (id_var - ood_var) ** 2]
    columns = {
        "printed": [new["printed"].sum(), id_var - ood_var, *printed, sum(printed)],
        "exact": [terms.sum(), new["gap"][-1], *exact, sum(exact)],
    }
    return pd.DataFrame(columns, ["ξ₁", "eigenvalue gap", "Q₁", "Q₂", "Q₃", "Q₁ + Q₂ + Q₃"])


with_x, without_x = (
    (numeric_moments([], **world), sp.lambdify(v, moments([v], **world).subs({gamma: 1, s: 1})))
    for world in ({}, {"invariant": (), "y": e})
)
appendix = {
    "no shift": appendix_c(1, 1, *with_x),
    "one feature": appendix_c(1, 4, *without_x),
    "two features": appendix_c(1, 4, *with_x),
    "more reliable": appendix_c(100, 0.01, *with_x),
}
pair = "{printed:z.2f} / {exact:z.2f}".format_map
texts = pd.DataFrame({name: rows.apply(pair, axis=1) for name, rows in appendix.items()})
book.show_table(texts.rename_axis("printed / exact"), "{}")

# %% [markdown]
# Each column is the smallest example of one point. The exact sum in the last row is the true change
# in OOD risk.
#
# - **No shift** ($v = u = 1$) isolates a sign. The printed $Q_1$ subtracts new from old, as does
#   $Q_2$. This does not affect the paper's final condition, $Q_3 > |Q_1 + Q_2|$.
# - With **one feature** ($v = 1$, $u = 4$, and no invariant feature), Eqs. 10 and 11 are exact,
#   since 1 × 1 matrices always share their eigenvectors.
# - With **two features**, the same shift rotates the eigenvectors. Eq. 10 then misses $\xi_1$, and
#   the last eigenvalue gap is not $v - u$. Only the sum of all the gaps is.
# - A feature that becomes **more reliable** ($v = 100$, $u = 0.01$) shows that this matters. With
#   the printed values it meets the paper's condition, and yet the OOD risk falls. With the exact
#   values it fails the condition, as it should.
#
# So the difficulty lies in Eqs. 10 and 11, and not in the condition. With exact values, the
# condition should agree with our threshold for a first feature, $u > s^2 + 2v$. We compare them on
# random variances.

# %%
id_vars, ood_vars = 10 ** np.random.default_rng(seed).uniform(-2, 2, (2, 500))
terms = pd.DataFrame(appendix_c(*case, *with_x)["exact"] for case in np.c_[id_vars, ood_vars])
condition, above = terms["Q₃"] > abs(terms["Q₁"] + terms["Q₂"]), ood_vars > 1 + 2 * id_vars
book.say(
    f"Of {len(above)} cases, {above.sum()} are above the threshold. The paper's condition gives "
    f"the same answer in {(condition == above).sum()} of the {len(above)}."
)

# %% [markdown]
# ## The answer
#
# Theorem 1's conclusion holds. Every model and every new spurious feature have a finite threshold,
# above which the feature helps ID and hurts OOD. More data does not remove the trade-off, and
# classification only raises the threshold. The one correction of substance is that a large change
# in the feature's noise is not enough. Its OOD noise must exceed the threshold, which for a first
# feature means an increase.
