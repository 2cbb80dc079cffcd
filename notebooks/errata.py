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
# # Errata in the paper's proof
#
# **Which formulas in the proof of Theorem 1 need repair, and does its conclusion stand?**
#
# It stands. We use the symbols of [the theorem in full](proof.ipynb): features $x$, a target $y$,
# weights $\beta$, and a spurious feature whose noise has the variance $v$ ID and $u$ OOD.

# %% tags=["parameters"]
# The shift of the case that shows the eigenvectors turning.
v = 1  # @param {type: "number"}
u = 4  # @param {type: "number"}

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

from idood import companion as book

# %% [markdown]
# ## Slips of notation
#
# Appendix C splits the OOD risk in two: $\xi_2$, the risk of the best model fitted on OOD data,
# and $\xi_1$, the extra cost of having fitted on ID data instead. A new feature can only lower
# $\xi_2$, so the argument is that it can raise $\xi_1$ by more. That plan is sound. Five slips
# in the statement are only typographical, and our derivation has already read through them:
#
# | place | as printed | what is meant |
# |---|---|---|
# | $\beta$ in Section 6; Eqs. 4 and 5 | no matrix inverse; no square | Both are needed. |
# | Theorem 1, ID line | old risk minus new risk, called negative | New minus old. |
# | Theorem 1, OOD line | that order, and $\beta$ fitted OOD | $\beta$ fitted ID, as in Eq. 5. |
# | Assumption 1 | on $\mathbb{E}[x]$, so false at mean zero | Presumably on $\mathbb{E}[xy]$. |
# | Eq. 12, left side | a term minus itself | The change in $\xi_1$. |
#
# The third matters most: with $\beta$ fitted OOD, the risk is $\xi_2$, which never rises.
#
# ## Eqs. 10 and 11
#
# With $\lambda_i$ for the eigenvalues of $\mathbb{E}[x x^\top]$, $e_i$
# for its OOD eigenvectors, and $b = \mathbb{E}[x y]$, Eq. 10 says
#
# $$
# \xi_1 = \sum_i (b^\top e_i)^2\, \lambda_i^\text{OOD}
# \Big(\frac{1}{\lambda_i^\text{ID}} - \frac{1}{\lambda_i^\text{OOD}}\Big)^2 ,
# $$
#
# where in truth
#
# $$
# \xi_1 = \sum_i \lambda_i^\text{OOD} \big(e_i^\top (\beta^\text{ID} - \beta^\text{OOD})\big)^2 .
# $$
#
# The change in OOD risk is then written $Q_1 + Q_2 + Q_3$: the part from $\xi_2$, from the old
# terms of this sum, and from its new last term. For the last, Eq. 11 replaces
# $\lambda^\text{ID} - \lambda^\text{OOD}$ by $v - u$.
#
# The paper does not say how eigenvalues are ordered. **We sort them in ascending order** in each
# environment, so the largest counts as the new one. We take one invariant feature of strength
# $\gamma = 1$, with $s = 1$, and where $Q_2$ multiplies vectors of unequal length, we
# follow Eq. 12.


# %%
def moments(noise_vars, invariant):
    """E[z z'] for z = (any invariant feature, any spurious one, y)."""
    size = invariant + len(noise_vars) + 1
    found = np.full((size, size), 1.0 + invariant)
    found[:invariant] = found[:, :invariant] = 1
    return found + np.diag([0] * invariant + noise_vars + [0])


def decompose(id_vars, ood_vars, invariant):
    inside, outside = moments(id_vars, invariant), moments(ood_vars, invariant)
    b, id_moments, ood_moments = inside[:-1, -1], inside[:-1, :-1], outside[:-1, :-1]
    beta_id, beta_ood = np.linalg.solve(id_moments, b), np.linalg.solve(ood_moments, b)
    lam_id, (lam_ood, e) = np.linalg.eigvalsh(id_moments), np.linalg.eigh(ood_moments)
    return {
        "xi2": outside[-1, -1] - b @ beta_ood,
        "printed": (b @ e) ** 2 * lam_ood * (1 / lam_id - 1 / lam_ood) ** 2,
        "true": lam_ood * ((beta_id - beta_ood) @ e) ** 2,
        "gap": lam_id - lam_ood,
        "Q3 factor": (b @ e) ** 2 / (lam_id**2 * lam_ood),
    }


def appendix_c(id_var, ood_var, invariant=1):
    """Each quantity as printed, and its true value, when the first spurious feature is added."""
    old, new = decompose([], [], invariant), decompose([id_var], [ood_var], invariant)
    printed_q = [
        old["xi2"] - new["xi2"],
        old["printed"].sum() - new["printed"][:-1].sum(),
        new["Q3 factor"][-1] * (id_var - ood_var) ** 2,
    ]
    true_q = [new["xi2"] - old["xi2"], new["true"][:-1].sum() - old["true"].sum(), new["true"][-1]]
    names = ["ξ₁", "ξ₂", "last eigenvalue gap", "Q₁", "Q₂", "Q₃", "Q₁ + Q₂ + Q₃"]
    printed = [new["printed"].sum(), new["xi2"], id_var - ood_var, *printed_q, sum(printed_q)]
    true = [new["true"].sum(), new["xi2"], new["gap"][-1], *true_q, sum(true_q)]
    return pd.DataFrame({"printed": printed, "true": true}, names).rename_axis("quantity")


appendix = {
    "no shift": appendix_c(1, 1),
    "one feature": appendix_c(v, u, invariant=0),
    "two features": appendix_c(v, u),
    "more reliable": appendix_c(100, 0.01),
}
for name, quantities in appendix.items():
    book.show_table(quantities.round(9).rename_axis(name) + 0.0, "{:.3f}")

# %% [markdown]
# Each table is the smallest example of one point.
#
# - **No shift** ($v = u = 1$) isolates a sign. Eq. 10 rightly gives $\xi_1 = 0$, but the printed
#   $Q_1$ subtracts new from old. So does $Q_2$. This is harmless to the final condition, which uses
#   only $|Q_1 + Q_2|$.
# - **One feature**, with no invariant one, is where Eqs. 10 and 11 are exact. They need the ID and
#   OOD moments to share eigenvectors, and 1×1 matrices always do.
# - With **two features**, a shift turns the eigenvectors. Eq. 10 then misses $\xi_1$, and the last
#   eigenvalues do not differ by $v - u$, as Eq. 11 has it. Only the sum of all their differences
#   does.
# - A feature that becomes **more reliable** ($v = 100$, $u = 0.01$) shows that this matters. As
#   printed, it meets the paper's sufficient condition, $Q_3 > |Q_1 + Q_2|$, and yet the OOD risk
#   falls. With the true values the condition fails, as it should. So the fault is not the
#   condition, but the shared eigenvectors.
#
# With the true values, the paper's condition for a first feature should be [ours](theory.ipynb),
# $u > s^2 + 2v$. We compare the two on random cases.

# %%
cases = pd.DataFrame(10 ** np.random.default_rng(0).uniform(-2, 2, (500, 2)), columns=["v", "u"])
true = pd.DataFrame([appendix_c(*case)["true"] for case in cases.to_numpy()], cases.index)
theirs, ours = true["Q₃"] > (true["Q₁"] + true["Q₂"]).abs(), cases.eval("u > 1 + 2 * v")
book.say(
    f"Ours holds in {ours.sum()} of {len(cases)} cases. The two disagree in "
    f"{(ours != theirs).sum()}."
)

# %% [markdown]
# None of this touches the message. For every model and every new spurious feature there is [a
# finite threshold](theory.ipynb), so a large enough *increase* in its noise always gives a
# trade-off.
