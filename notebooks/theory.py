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
# # The theorem: when one more feature hurts
#
# **How little does it take for ID and OOD performance to move in opposite directions?**
#
# The paper's Theorem 1 answers: linear regression, and one unreliable feature. It shows that a
# large enough shift suffices. Here SymPy derives exactly how large, and NumPy checks the answer.

# %% tags=["parameters"]
# `repeats` is the number of simulated training sets behind the score without the feature.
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
# ## The model
#
# A target $y$ is caused by an **invariant** feature $x$, of variance 1, with a strength $\gamma$. A
# **spurious** feature $z$ is a noisy copy of the target, as colour is of tumour:
#
# $$y = \gamma x + \epsilon , \qquad z = y + n .$$
#
# The noises $\epsilon$ and $n$ are independent of each other and of $x$. Only $n$ changes with the
# shift.
#
# | symbol | meaning |
# |---|---|
# | $s^2$ | the variance of $\epsilon$: what $x$ leaves unexplained |
# | $v$ | the variance of $n$ ID, where its mean is zero |
# | $u$, $\mu$ | its variance and its mean OOD |
# | $\beta_x$, $\beta_z$ | the weights of the prediction $\beta_x x + \beta_z z$ |
#
# A model's **risk** $L$ is its mean squared error, so lower is better. With $x$ alone, it is $s^2$
# in both places. What happens when we let the model use $z$ too, and fit it on unlimited ID data?
#
# ## Deriving it

# %%
gamma, s, v, u = sp.symbols("gamma s v u", positive=True)
x, eps, n, mu, beta_x, beta_z = sp.symbols("x epsilon n mu beta_x beta_z", real=True)
y = gamma * x + eps
error = sp.expand(y - beta_x * x - beta_z * (y + n))


def risk(variance, mean=0):
    squares = {x: 1, eps: s**2, n: variance + mean**2}
    return sum(error.coeff(source) ** 2 * square for source, square in squares.items())


(fitted,) = sp.solve([risk(v).diff(beta_x), risk(v).diff(beta_z)], [beta_x, beta_z], dict=True)
change_id = sp.factor(risk(v).subs(fitted) - s**2)
change_ood = sp.factor(risk(u, mu).subs(fitted) - s**2)
(boundary,) = sp.solve(change_ood, u)
book.say(rf"""
$$
\begin{{aligned}}
\beta_z &= {sp.latex(fitted[beta_z])} \\[6pt]
\Delta L_\text{{ID}} &= {sp.latex(change_id)} \\[6pt]
\Delta L_\text{{OOD}} &= {sp.latex(change_ood)}
\end{{aligned}}
$$
""")

# %% [markdown]
# The ID risk always falls. The OOD risk rises **if and only if**
#
# $$u + \mu^2 > s^2 + 2v .$$
#
# The weight $\beta_z$ shows why. The spurious feature takes over a share of the prediction, and
# that share is set by how reliable it *was*. An offset counts as noise does, so a feature can hurt
# without becoming any noisier, as a new stain does. But a feature that becomes *more* reliable
# never hurts, however large the shift.
#
# ## Checking it
#
# `theory.simulate` knows none of these formulas. It samples data, fits by least squares, and scores
# on fresh samples. We ask it whether the feature hurts, over a grid of $v$ and $u$, with $s = 1$
# and no offset.

# %%
seeds = itertools.count(10_000 * seed)


def ood_risk(id_vars, ood_vars, repeats=1):
    model = {"noise_var": 1, "spurious_var_id": id_vars, "spurious_var_ood": ood_vars}
    sizes = {"n_train": 10_000, "n_test": 50_000, "repeats": repeats}
    return theory.simulate(**model, **sizes, seed=next(seeds))["ood"].mean()


without = ood_risk([], [], repeats)
cells = itertools.product(np.geomspace(0.1, 10, 11), np.geomspace(0.1, 100, 15))
grid = pd.DataFrame(cells, columns=["v", "u"]).round(6)
grid["hurts"] = [ood_risk([cell.v], [cell.u]) > without for cell in grid.itertuples()]
grid["boundary"] = sp.lambdify(v, boundary.subs({s: 1, mu: 0}))(grid["v"])

ax = book.panels()
outcome = grid["hurts"].map({True: "a trade-off", False: "both improve"}).rename(None)
colours = {"a trade-off": book.RED, "both improve": book.BLUE}
sns.scatterplot(grid, x="v", y="u", hue=outcome, palette=colours, s=16, ax=ax)
sns.lineplot(grid, x="v", y="boundary", color="black", label="$u = s^2 + 2v$", ax=ax)
sns.lineplot(grid, x="v", y="v", color=book.GREY, ls=":", label="no shift", ax=ax)
ax.set(xscale="log", yscale="log", xlabel="noise ID, $v$", ylabel="noise OOD, $u$")
book.label_marks(ax)
book.show(
    ax,
    "Does the spurious feature hurt OOD? Each dot is one simulated fit. "
    f"{(grid['hurts'] == (grid['u'] > grid['boundary'])).sum()} of {len(grid)} fall on the side "
    "that the boundary predicts.",
    alt="A grid of simulated outcomes over ID and OOD noise variance, split by the exact boundary.",
    rests_on="simulation",
)

# %% [markdown]
# ## From one feature to a cloud
#
# Real models differ in which features they use. So we draw 300 models, each with its own $s^2$, and
# with up to ten weak spurious features. The numbers are chosen to show the regimes, and fit no
# data.

# %%
rng = np.random.default_rng(seed)
models = list(zip(rng.uniform(1, 1.25, 300), rng.integers(0, 11, 300), strict=True))


def risks(s2, count, shift):
    noise = {"spurious_var_id": [20] * count, "spurious_var_ood": [20 * shift] * count}
    return theory.risks(noise_var=s2, **noise)


shifts = (1, 3, 10)
axes = book.panels(3, columns=3, height=2.1)
for ax, shift in zip(axes, shifts, strict=True):
    cloud = pd.DataFrame([risks(*model, shift) for model in models], columns=["id", "ood"])
    counts = [count for _, count in models]
    sns.scatterplot(cloud.round(6), x="id", y="ood", hue=counts, s=8, lw=0, legend=False, ax=ax)
    ax.set(title=f"$u = {shift}\\,v$", xlabel="ID risk (better →)", ylabel="OOD risk (better →)")
    ax.invert_xaxis()
    ax.invert_yaxis()
book.show(
    axes,
    "One population of models under three shifts. Darker models use more spurious features.",
    alt="Three scatter plots that turn from a rising line, through a cloud, to a falling one.",
    rests_on="simulation",
)

# %% [markdown]
# The models never change. Only the shift does, and it turns a rising line into a falling one. More
# training data would not help, because the ID optimum is itself the problem.
#
# [An appendix](proof.ipynb) proves the result for any number of features and for classification,
# and [another](errata.ipynb) repairs the paper's own proof. You can also [move the
# sliders](../book/explore.md#the-theorem). Now, [how often does real data cross the
# boundary?](other_datasets.ipynb)
