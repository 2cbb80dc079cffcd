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
# # The best trade-off in the linear model is a parabola
#
# [Theorem 1](theory.ipynb) compares two models. Here we find the **front**: all models whose OOD
# risk cannot fall unless their ID risk rises. Both risks are convex, so we trace it by minimising
# $(1-\alpha) L_\text{ID} + \alpha L_\text{OOD}$ for $\alpha$ from 0 to 1, which is [an old
# idea](../book/reference/bibliography.md) in domain adaptation (Ben-David et al., 2010).

# %% tags=["parameters"]
# `repeats` is the number of simulated data sets, and `size` the number of examples in each split.
repeats = 100  # @param {type: "integer"}
size = 20_000  # @param {type: "integer"}
seed = 0  # @param {type: "integer"}

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
import seaborn as sns
import sympy as sp

from idood import companion as book


def wide_panel():
    ax = book.panels(height=4)
    ax.figure.set_figwidth(7)
    return ax


def show_formulas(formulas):
    rows = [f"| {name} | $\\displaystyle {sp.latex(value)}$ |" for name, value in formulas.items()]
    book.say("\n".join(["| quantity | SymPy finds |", "|---|---|", *rows]))


# %% [markdown]
# ## Any change in the noise creates a trade-off
#
# As in the paper's Section 6, the target is $y = \gamma x + e$, and the spurious feature is
# $z = y + n$. The variance of $x$ is 1, that of $e$ is $s^2$, and that of $n$ is $v$ ID and $u$
# OOD. The prediction $ax + bz$ has the error $(\gamma(1-b)-a)x + (1-b)e - bn$. The **excess
# risks**, $\varepsilon$ ID and $\delta$ OOD, are mean squared errors above each domain's minimum.

# %%
gamma, s, v, u, w, eps = sp.symbols("gamma s v u w varepsilon", positive=True)
a, b, alpha, p, q = sp.symbols("a b alpha p q", real=True)
risk = (gamma * (1 - b) - a) ** 2 + (1 - b) ** 2 * s**2 + b**2 * w
risk_id, risk_ood = risk.subs(w, v), risk.subs(w, u)

mixed = (1 - alpha) * risk_id + alpha * risk_ood
(best,) = sp.solve([mixed.diff(a), mixed.diff(b)], [a, b], dict=True)
id_optimum, ood_optimum = (sp.Dict(best).subs(alpha, end) for end in (0, 1))
above_id, above_ood = risk_id - risk_id.subs(id_optimum), risk_ood - risk_ood.subs(ood_optimum)
excess_id, excess_ood = sp.factor(above_id.subs(best)), sp.factor(above_ood.subs(best))
found = {"$a$": best[a], "$b$": best[b], r"$\varepsilon$": excess_id, r"$\delta$": excess_ood}
show_formulas({name: sp.factor(f.subs(alpha * u, w - v + alpha * v)) for name, f in found.items()})

# %% [markdown]
# Here $w = (1-\alpha)v + \alpha u$ is the mixed noise variance. The invariant weight moves too, as
# $a = \gamma(1-b)$. Both excess risks have the factor $(u-v)^2$, so **there is a trade-off whenever
# $u \ne v$**, even if the feature becomes more reliable.
#
# ## The front is an arc of a parabola
#
# The front's width $P$ is the largest $\varepsilon$, and its height $\Delta$ is the largest
# $\delta$. We set $p = \varepsilon/P$ and $q = \delta/\Delta$, and eliminate $\alpha$.

# %%
price, gap = excess_id.subs(alpha, 1), excess_ood.subs(alpha, 0)
equations = [sp.numer(sp.cancel(side)) for side in (p - excess_id / price, q - excess_ood / gap)]
conic = sp.Poly(sp.resultant(*equations, alpha), p, q).monic()
A, B, C = map(conic.coeff_monomial, (p**2, p * q, q**2))
discriminant = B**2 - 4 * A * C
show_formulas({"conic": conic.as_expr(), "discriminant": discriminant})

# %% [markdown]
# This is a parabola that touches both axes, and the front is the arc between them, where
# $\sqrt{p} + \sqrt{q} = 1$. Theorem 1 compares one end, the ID optimum, with the model that ignores
# $z$. Where does that model lie?

# %%
ignores_z = {a: gamma, b: 0}
point = {
    p: sp.factor(above_id.subs(ignores_z) / price),
    q: sp.factor(above_ood.subs(ignores_z) / gap),
}
off_conic = sp.factor(conic.as_expr().subs(point))
(boundary,) = sp.solve(point[q] - 1, u)
show_formulas({"$p$": point[p], "$q$": point[q], "conic": off_conic, "$u$ for $q=1$": boundary})

# %% [markdown]
# It beats the ID optimum OOD when $q<1$, which gives $u > s^2 + 2v$ again. It lies on the parabola,
# but **never on the front**: $p>1$ or $q>1$, so one end of the arc is better in both domains.
#
# ## A small ID cost buys its square root OOD
#
# In any smooth model, move the weights by $d$ from the ID optimum. The ID loss is flat there, so it
# rises by about $d^\top H d/2$, for a positive definite Hessian $H$. The OOD loss falls by about
# $-g^\top d$, where $g$ is its gradient. The best step is along $-H^{-1}g$, and gains
#
# $$G \approx \sqrt{2 \varepsilon\, g^\top H^{-1} g} .$$
#
# Unless $g=0$, the front therefore starts vertically. SymPy checks this law for two weights, and
# finds its correction in the linear model.

# %%
d, g = sp.Matrix(sp.symbols("d:2")), sp.Matrix(sp.symbols("g:2"))
H = sp.Matrix(2, 2, lambda i, j: sp.Symbol(f"h{i + j}"))
cost, gain = d.dot(H * d) / 2, -g.dot(d)
step = sp.solve(((1 - alpha) * cost - alpha * gain).diff(d), list(d))
law_error = sp.cancel((gain**2 - 2 * cost * g.dot(H.inv() * g)).subs(step))

gradient = sp.Matrix([risk_ood]).jacobian([a, b]).subs(id_optimum)
steepness = sp.factor((gradient * sp.hessian(risk_id, [a, b]).inv() * gradient.T)[0])
law = sp.sqrt(2 * eps * steepness)
exact_gain = gap * (1 - (1 - sp.sqrt(eps / price)) ** 2)
correction = sp.simplify(exact_gain - law)
show_formulas({"error at leading order": law_error, "correction": correction})

# %% [markdown]
# The exact gain is the law times $1-\sqrt{p}/2$. So **the law is within 10% while
# $\varepsilon < 0.033P$**, by which point a third of $\Delta$ is gained. At the OOD optimum it is
# twice the true gain.
#
# ## Weighted least squares lands on both curves
#
# We now fit on samples, and score on fresh ones, with $\gamma=s=v=1$ and $u=4$.

# %%
rng = np.random.default_rng(seed)
values = {gamma: 1, s: 1, v: 1, u: 4}


def sample(noise_var):
    x, e, n = rng.standard_normal((3, size))
    y = values[gamma] * x + values[s] * e
    return np.column_stack([x, y + np.sqrt(noise_var) * n]), y


def simulate():
    (X_id, y_id), (X_ood, y_ood) = sample(values[v]), sample(values[u])
    tests = {"id": sample(values[v]), "ood": sample(values[u])}
    rows = []
    for share in (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.6, 1):
        gram = (1 - share) * X_id.T @ X_id + share * X_ood.T @ X_ood
        weights = np.linalg.solve(gram, (1 - share) * y_id @ X_id + share * y_ood @ X_ood)
        scores = {name: np.mean((y - X @ weights) ** 2) for name, (X, y) in tests.items()}
        rows.append({"alpha": share, **scores})
    table = pd.DataFrame(rows)
    return table.assign(cost=table["id"] - table["id"][0], gain=table["ood"][0] - table["ood"])


fits = pd.concat([simulate() for _ in range(repeats)], ignore_index=True)
means = fits.groupby("alpha").mean().round(8)

# %%
risks = sp.lambdify(b, [f.subs(a, gamma * (1 - b)).subs(values) for f in (risk_id, risk_ood)])
b_id, b_ood = (float(optimum[b].subs(values)) for optimum in (id_optimum, ood_optimum))

ax = wide_panel()
ax.plot(*risks(np.linspace(-0.03, 0.62)), color=book.GREY, ls="--", label="the parabola")
ax.plot(*risks(np.linspace(b_id, b_ood)), color=book.BLUE, lw=2.5, label="the front")
sns.scatterplot(means, x="id", y="ood", color="black", zorder=3, label="simulated fits", ax=ax)
rings = {"ls": "none", "marker": "o", "ms": 12, "mfc": "none", "mew": 1.5, "color": book.RED}
ax.plot(*risks(np.array([0, b_id])), **rings, label="the two models of Theorem 1")
ax.set(xlabel="ID risk (better →)", ylabel="OOD risk (better →)")
ax.invert_xaxis()
ax.invert_yaxis()
ax.legend(loc="lower left")
book.show(
    ax,
    f"The front of the linear model. Lines are exact, and each dot is the mean of {repeats} fits "
    f"on {size:,} examples from each domain.",
    alt="Simulated fits lie on an arc of a parabola. One of the theorem's models is at the foot of "
    "the arc, and the other is on the parabola beyond its top.",
    rests_on="simulation",
)

# %% [markdown]
# The front rises vertically from the ID optimum on the right, and levels off at the OOD optimum.
# Dropping the spurious feature, on the left, goes too far.

# %%
predicted = sp.lambdify(eps, [law.subs(values), exact_gain.subs(values)])
moved = means.drop(0)
costs = np.geomspace(float(excess_id.subs(values).subs(alpha, 0.008)), float(price.subs(values)))
by_law, exactly = predicted(costs)
overshoot = 100 * (predicted(moved["cost"])[0] / moved["gain"] - 1)
intervals = fits.groupby("alpha")["cost"].apply(book.interval).drop(0)
low, high = np.round(intervals.tolist(), 8).T

ax = wide_panel()
ax.plot(costs, by_law, color=book.RED, ls="--", label="the square-root law")
ax.plot(costs, exactly, color=book.BLUE, lw=2.5, label="the law with its correction")
sns.scatterplot(moved, x="cost", y="gain", color="black", zorder=3, label="simulated fits", ax=ax)
ax.hlines(moved["gain"], low, high, color="black", lw=1)
ax.set(xscale="log", yscale="log", xlabel="ID cost, $\\varepsilon$", ylabel="OOD gain, $G$")
ax.legend(loc="upper left")
book.show(
    ax,
    "What an ID cost buys in the same fits, with 95% confidence intervals for the cost. The law "
    f"exceeds the measured gain by {overshoot[0.2]:.0f}% at α = 0.2, and by {overshoot[1]:.0f}% at "
    "α = 1.",
    alt="OOD gain against ID cost on logarithmic axes. The simulated fits follow a line of slope "
    "one half at small costs, and then fall below it along the corrected curve.",
    rests_on="simulation",
)

# %% [markdown]
# The fits follow the square-root law at small costs, and then bend away as the correction predicts.
# Only the law is general, and it concerns losses, not accuracies. With [several spurious
# features](proof.ipynb), the front need not be a parabola.
