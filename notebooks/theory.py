# %% tags=["install"]
source = ""  # @param {type: "string"}
import importlib.util

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    assert source, "Set `source` to idood's git URL, or upload its wheel and give the file's name."
    package = source if source.endswith(".whl") else f"idood @ git+{source}"
    get_ipython().run_line_magic("pip", f'install --quiet "{package}"')

# %% [markdown]
# # The linear theorem
#
# **How little does it take for ID and OOD performance to move in opposite directions?**
#
# This chapter follows Section 6 of the paper. Its Theorem 1 says that in linear regression, one
# more spurious feature improves a model ID and, if the shift is large enough, harms it OOD. We
# derive exactly how large the shift must be, check the answer by simulation, and then find the best
# trade-off that any linear model can make.

# %% tags=["parameters"]
# `size` is the number of examples in each simulated split, and `repeats` the fits behind a mean.
size = 20_000  # @param {type: "integer"}
repeats = 100  # @param {type: "integer"}
seed = 0  # @param {type: "integer"}

# %% tags=["hide-input"]
import itertools

import numpy as np
import pandas as pd
import sympy as sp

from idood import companion as book
from idood import theory


def show_equations(equations):
    lines = r" \\[6pt] ".join(f"{name} &= {sp.latex(value)}" for name, value in equations.items())
    book.say(f"$$\n\\begin{{aligned}} {lines} \\end{{aligned}}\n$$")


# %% [markdown]
# ## The model
#
# An **invariant** feature $x$ causes the target $y$, in the same way everywhere. A **spurious**
# feature $z$ is a noisy copy of the target, and its noise $n$ is the only thing that shifts:
#
# $$y = \gamma x + e , \qquad z = y + n .$$
#
# Think of $x$ as the shape of the cells, and of $z$ as the colour of the stain. The three sources
# $x$, $e$ and $n$ are independent. The first two have mean zero, and $x$ has unit variance.
#
# | symbol | meaning |
# |---|---|
# | $\gamma$ | the strength of the invariant feature |
# | $s^2$ | the variance of $e$, the part of $y$ that $x$ cannot explain |
# | $v$ | the variance of $n$ ID, where its mean is zero |
# | $u$, $\mu$ | the variance of $n$ OOD, and its mean there, the *offset* |
# | $a$, $b$ | the weights of the prediction $ax + bz$ |
#
# The offset is our addition. The paper allows many features of each kind, but one of each shows the
# whole mechanism. A model's **risk** $L$ is its mean squared error, so lower is better.
#
# ## The spurious feature always helps ID
#
# We first write the prediction error in terms of the three sources. They are independent, so each
# adds its own mean square to the risk, times the square of its coefficient.

# %%
gamma, s, v, u = sp.symbols("gamma s v u", positive=True)
x, e, n, a, b, mu = sp.symbols("x e n a b mu", real=True)
y = gamma * x + e
error = sp.expand(y - a * x - b * (y + n))


def risk(variance, offset=0):
    mean_squares = {x: 1, e: s**2, n: variance + offset**2}
    return sum(error.coeff(source) ** 2 * square for source, square in mean_squares.items())


show_equations({r"\text{error}": sp.collect(error, [x, e, n]), r"L_\text{ID}": risk(v)})

# %% [markdown]
# The weight $a$ appears in only one term, and can always cancel it. The weight $b$ faces a dilemma.
# Since $z$ contains $e$, raising $b$ removes error that $x$ could never explain, but it also lets
# in the noise $n$. Training on unlimited ID data settles the dilemma where both derivatives of the
# ID risk are zero.


# %%
def optimum(loss):
    (solution,) = sp.solve([loss.diff(a), loss.diff(b)], [a, b], dict=True)
    return solution


fitted, without_z = optimum(risk(v)), {a: gamma, b: 0}
change_id = sp.factor(risk(v).subs(fitted) - risk(v).subs(without_z))
show_equations({"a": fitted[a], "b": fitted[b], r"\Delta L_\text{ID}": change_id})

# %% [markdown]
# The fit averages two estimates of the target, $\gamma x$ and $z$, and gives more weight to the
# less noisy one. Here $\Delta L$ is its risk minus that of the model without $z$. ID, this change
# is negative however noisy the feature is, so training always takes the feature up.
#
# ## It hurts OOD once its noise passes a threshold
#
# We now keep those weights, and score them OOD.

# %%
change_ood = sp.factor(risk(u, mu).subs(fitted) - risk(u, mu).subs(without_z))
(threshold,) = sp.solve(change_ood, u)
show_equations({r"\Delta L_\text{OOD}": change_ood})

# %% [markdown]
# Only the bracket in the numerator can change sign. So the OOD risk rises **if and only if**
#
# $$u + \mu^2 > s^2 + 2v .$$
#
# This is Theorem 1 with an exact threshold. The model trusts $z$ according to how reliable it
# *was*, so the features that help most ID need the smallest shift to hurt. With no offset, the
# noise variance must more than double, and a feature that becomes more reliable never hurts. An
# offset counts as noise does, so a feature can also hurt without becoming noisier, as when a new
# stain tints every slide.
#
# ## Simulated fits change sides at the threshold
#
# The simulation uses none of these formulas. With $\gamma = s = 1$, it samples ID data, fits by
# least squares with and without $z$, and scores both fits on a fresh OOD sample.

# %%
rng = np.random.default_rng(seed)


def sample(variance, offset=0):
    invariant, residual, noise = rng.standard_normal((3, size))
    target = invariant + residual
    return np.column_stack([invariant, target + offset + np.sqrt(variance) * noise]), target


def hurts(id_var, ood_var, offset):
    (X, target), (X_ood, target_ood) = sample(id_var), sample(ood_var, offset)
    fits = [np.linalg.lstsq(X[:, :count], target, rcond=None)[0] for count in (1, 2)]
    before, after = (np.mean((target_ood - X_ood[:, : len(fit)] @ fit) ** 2) for fit in fits)
    return after > before


id_vars = np.geomspace(0.1, 10, 11)
noisier = itertools.product(id_vars, np.geomspace(0.1, 100, 13), [0])
tinted = ((var, var, offset) for var in id_vars for offset in np.linspace(0.3, 3.9, 13))
grid = pd.DataFrame([*noisier, *tinted], columns=["v", "u", "mu"])
grid["hurts"] = [hurts(*case) for case in grid.to_numpy()]
agrees = grid["hurts"] == grid.eval("u + mu**2 > 1 + 2 * v")
book.say(f"The threshold predicts the outcome of {agrees.sum()} of {len(grid)} simulations.")

# %%
axes, line = book.panels(2, height=2.8), np.geomspace(0.1, 10)
for (has_offset, is_hurt), rows in grid.groupby([grid["mu"] > 0, "hurts"]):
    color, marker, label = (book.RED, "x", "hurts") if is_hurt else (book.BLUE, ".", "helps")
    shift = rows["mu" if has_offset else "u"]
    axes[int(has_offset)].scatter(rows["v"], shift, 18, color, marker=marker, label=f"{label} OOD")
axes[0].plot(line, 1 + 2 * line, color="black", label="$u + \\mu^2 = s^2 + 2v$")
axes[1].plot(line, np.sqrt(1 + line), color="black")
axes[0].set(title="the noise changes ($\\mu = 0$)", yscale="log", ylabel="OOD noise variance, $u$")
axes[1].set(title="only the offset changes ($u = v$)", ylabel="offset, $\\mu$")
for ax in axes:
    ax.set(xscale="log", xlabel="ID noise variance, $v$")
book.label_marks(ax)
book.show(axes, rests_on="simulation")

# %% [markdown] tags=["caption"]
# **The spurious feature hurts above the derived threshold, and helps below it.** Each mark compares
# one pair of fits, with and without the feature.

# %% [markdown]
# In both panels the line separates the crosses from the dots. It rises to the right, because a
# feature that was already noisy gets a small weight, and so needs a larger shift to do harm.

# %% [markdown] tags=["widget-theorem"]
# *The book's site has sliders here, for moving $s^2$, $v$, $u$ and $\mu$ across the threshold.*

# %% [markdown]
# ## A larger shift turns a rising line into a falling one
#
# The paper's plots show many models, which differ in the features that they use. To imitate that,
# we draw 300 models, each with its own $s^2$ and with up to ten weak spurious features.
# `theory.risks` gives their exact risks. We chose the numbers to show the three regimes, and did
# not fit them to any data.

# %%
residual_vars, counts = rng.uniform(1, 1.25, 300), rng.integers(0, 11, 300)
axes, clouds = book.panels(3, columns=3, height=2.4), {}
for ax, factor in zip(axes, (1, 3, 10), strict=True):
    clouds[factor] = pd.DataFrame(
        theory.risks(noise_var=s2, spurious_var_id=[20] * k, spurious_var_ood=[20 * factor] * k)
        for s2, k in zip(residual_vars, counts, strict=True)
    )
    dots = ax.scatter("id", "ood", s=8, c=counts, cmap="crest", lw=0, data=clouds[factor])
    title = f"$u = {factor}\\,v$" if factor > 1 else "no shift"
    ax.set(title=title, xlabel="ID risk (better →)", ylabel="OOD risk (better →)")
    ax.invert_xaxis()
    ax.invert_yaxis()
ax.figure.colorbar(dots, ax=axes, label="spurious features used")
book.show(axes, rests_on="simulation")

# %% [markdown] tags=["caption"]
# **The same models correlate positively or inversely, depending on the shift.** Each dot is a
# model. The axes are reversed, so that better models lie up and to the right, as in the accuracy
# plots.

# %% [markdown]
# With no shift, the models lie on a rising line. A moderate shift spreads them into a cloud. Under
# a large one, the darker models, which use more spurious features, are the best ID and among the
# worst OOD. All of them were fitted on unlimited data, so more ID data would not help.
#
# ## The best trade-offs form an arc of a parabola
#
# Theorem 1 compares only two models. We can go further, and find the Pareto **front**: the models
# whose OOD risk cannot fall unless their ID risk rises. Both risks are convex, so we trace the
# front by minimising
#
# $$(1-\alpha)\, L_\text{ID} + \alpha\, L_\text{OOD}$$
#
# for a weight $\alpha$ from 0 to 1. (The paper uses that letter for the scale of the noise.)
# Weighting a source and a target loss is [an old idea](../book/reference/bibliography.md) in domain
# adaptation (Ben-David et al., 2010), which we borrow to measure the trade-off.
#
# From here on there is no offset. The risk is linear in the noise variance, so the weighted risk is
# that of a single domain with the variance $(1-\alpha)v + \alpha u$. As $\alpha$ grows, the weights
# therefore slide along a straight line, from the ID optimum to the OOD optimum. Let $t$ be the
# fraction of the way that they have gone. SymPy finds how far each risk is above its own minimum:
# $\varepsilon$ ID, and $\delta$ OOD.

# %%
t, alpha = sp.symbols("t alpha", real=True)
mixed, ideal = optimum((1 - alpha) * risk(v) + alpha * risk(u)), optimum(risk(u))
path = {weight: (1 - t) * fitted[weight] + t * ideal[weight] for weight in (a, b)}
(progress,) = sp.solve([path[weight] - mixed[weight] for weight in (a, b)], t, dict=True)
excess_id = sp.factor(risk(v).subs(path) - risk(v).subs(fitted))
excess_ood = sp.factor(risk(u).subs(path) - risk(u).subs(ideal))
show_equations({"t": sp.factor(progress[t]), r"\varepsilon": excess_id, r"\delta": excess_ood})

# %% [markdown]
# One excess grows as $t^2$ while the other shrinks as $(1-t)^2$. Dividing each by its largest value
# on the front gives
#
# $$\sqrt{\varepsilon / \varepsilon_\text{max}} + \sqrt{\delta / \delta_\text{max}} = 1 ,$$
#
# which is an arc of a parabola. Both excesses have the factor $(u-v)^2$, so **any change in the
# noise variance creates a trade-off**, even one that makes the feature more reliable. Such a
# feature does no harm, but the best OOD model would trust it more than the best ID model does.
#
# One of Theorem 1's models is the ID optimum, at $t = 0$. The other ignores $z$, so has $b = 0$,
# and we can look for it on the same line. It beats the ID optimum OOD if $(1-t)^2 < 1$, so the
# threshold should be at $t = 2$.

# %%
(dropped,) = sp.solve([path[weight] - without_z[weight] for weight in (a, b)], t, dict=True)
(threshold_again,) = sp.solve(dropped[t] - 2, u)
show_equations({r"t_{b = 0}": dropped[t], r"u_{t = 2}": threshold_again})

# %% [markdown]
# The threshold is the same as before, so Theorem 1 compares two points of this parabola. But the
# second has $t > 1$ or $t < 0$, and is never on the front. To check the curve, we fit by weighted
# least squares on samples from both domains, with $v = 1$ and $u = 4$.


# %%
def fit_front():
    (X_id, y_id), (X_ood, y_ood) = sample(1), sample(4)
    tests = {"id": sample(1), "ood": sample(4)}
    for share in (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.6, 1):
        gram = (1 - share) * X_id.T @ X_id + share * X_ood.T @ X_ood
        weights = np.linalg.solve(gram, (1 - share) * y_id @ X_id + share * y_ood @ X_ood)
        scores = {name: np.mean((target - X @ weights) ** 2) for name, (X, target) in tests.items()}
        yield {"alpha": share, **scores}


fits = pd.DataFrame({"repeat": k, **row} for k in range(repeats) for row in fit_front())
values = {gamma: 1, s: 1, v: 1, u: 4}
risks = sp.lambdify(t, [risk(variance).subs(path).subs(values) for variance in (v, u)])
theorem_models = np.array([0, float(dropped[t].subs(values))])

ax = book.panels(height=3.6)
ax.plot(*risks(np.linspace(-0.3, 1.75)), color=book.GREY, ls="--", label="the parabola")
ax.plot(*risks(np.linspace(0, 1)), color=book.BLUE, lw=2.5, label="the front")
means = fits.groupby("alpha").mean()
ax.plot(means["id"], means["ood"], "o", color="black", ms=4, label="simulated fits")
ax.plot(*risks(theorem_models), "o", color=book.RED, ms=12, mfc="none", label="Theorem 1's models")
ax.set(xlabel="ID risk (better →)", ylabel="OOD risk (better →)")
ax.invert_xaxis()
ax.invert_yaxis()
book.label_marks(ax)
book.show(ax, rests_on="simulation")

# %% [markdown] tags=["caption"]
# **The front is an arc of the parabola through both of Theorem 1's models.** Lines are exact. Each
# dot is the mean of the simulated fits at one value of α.

# %% [markdown]
# The front rises vertically from the ID optimum, the ring on the right, and levels off at the OOD
# optimum. Dropping the spurious feature, the ring on the left, goes too far: a model that keeps a
# little of it is better in both domains.
#
# ## A small ID cost buys its square root OOD
#
# The vertical foot is not special to this model. In any smooth one, move the weights by a small
# step $d$ from the ID optimum. The ID loss is flat there, so it rises only by $\varepsilon \approx
# d^\top H d/2$, where $H$ is its Hessian, which we take to be positive definite. The OOD loss is
# not flat, and falls by $G \approx -g^\top d$, where $g$ is its gradient. The best step is along
# $-H^{-1}g$, and gains
#
# $$G \approx \sqrt{2 \varepsilon\, g^\top H^{-1} g} .$$
#
# Unless $g = 0$, the first OOD gains are thus almost free. In the linear model we can compare this
# law with the exact gain.

# %%
g = sp.Matrix([risk(u).diff(a), risk(u).diff(b)]).subs(fitted)
steepness = sp.factor(g.dot(sp.hessian(risk(v), [a, b]).inv() * g))
gain = excess_ood.subs(t, 0) - excess_ood
exact_over_law = sp.sqrt(sp.factor(gain**2 / (2 * excess_id * steepness)))
show_equations({r"G_\text{exact} / G_\text{law}": exact_over_law})

# %%
start = fits.groupby("repeat").transform("first")
moved = fits.assign(cost=fits["id"] - start["id"], gain=start["ood"] - fits["ood"])
moved = moved.query("alpha > 0").groupby("alpha")
costs, gains = sp.lambdify(t, [excess_id.subs(values), gain.subs(values)])(np.geomspace(0.02, 1))

ax = book.panels(height=3)
law = np.sqrt(2 * costs * float(steepness.subs(values)))
ax.plot(costs, law, color=book.RED, ls="--", label="the square-root law")
ax.plot(costs, gains, color=book.BLUE, lw=2.5, label="the front")
ax.plot(moved["cost"].mean(), moved["gain"].mean(), "ko", ms=4, label="simulated fits (95% CI)")
ax.hlines(moved["gain"].mean(), *zip(*moved["cost"].apply(book.interval), strict=True), "black")
ax.set(xscale="log", yscale="log", xlabel="ID cost, $\\varepsilon$", ylabel="OOD gain, $G$")
book.label_marks(ax)
book.show(ax, rests_on="simulation")

# %% [markdown] tags=["caption"]
# **The OOD gain grows as the square root of a small ID cost.** These are the same fits, measured
# from the ID optimum. Bars are 95% confidence intervals for the cost.

# %% [markdown]
# The fits follow a line of slope one half, and then bend away. The law is within a tenth of the
# truth until about a third of the possible gain is won, at a thirtieth of the full cost. At the OOD
# optimum it promises twice the true gain. The law is general, but concerns losses and not
# accuracies. The parabola belongs to this model, and need not hold with several spurious features.
#
# ## The answer
#
# Linear regression and one spurious feature are enough. The feature always lowers the ID risk, and
# raises the OOD risk exactly when $u + \mu^2 > s^2 + 2v$. Dropping it is never the best remedy,
# since the front offers better models, and its first gains cost almost nothing ID. [An
# appendix](proof.ipynb) extends the threshold to many features and to classification, and [the next
# chapter](shift.ipynb) measures the front on real features.
