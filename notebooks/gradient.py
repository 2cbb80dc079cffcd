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
    package = f"{source}[train]" if source.endswith(".whl") else f"idood[train] @ git+{url}"
    pip = subprocess.run([sys.executable, "-m", "pip", "install", package], capture_output=True)
    assert pip.returncode == 0, pip.stderr.decode()

# %% [markdown]
# # The diversity loss in detail
#
# **Why do we square the paper's loss, and how can it be trained without autograd?**
#
# With $g_i(h)$ for the largest output of head $i$ on the features $h$, the paper's Eq. 1 is
#
# $$\mathcal{L}_\text{diversity} = \sum_h \sum_{i<j} \nabla_h g_i(h) \cdot \nabla_h g_j(h).$$
#
# [Our version](method.ipynb) squares each product, and averages over the batch, so that its weight
# $\lambda$ does not depend on the batch size. We found no code released with the paper.

# %% tags=["parameters"]
n_heads = 6  # @param {type: "integer"}
diversity_weight = 10.0  # @param {type: "number"}

# %% tags=["hide-input"]
import pandas as pd
import seaborn as sns
import torch

import idood
from idood import companion as book

# %% [markdown]
# ## As printed, it has no minimum
#
# Write $v_i$ for the gradients on one example. Then
#
# $$
# \sum_{i<j} v_i \cdot v_j = \tfrac12 \Big\lVert \sum_i v_i \Big\rVert^2
# - \tfrac12 \sum_i \lVert v_i \rVert^2 .
# $$
#
# Gradients that cancel each other make the first term zero, and the second then rewards making them
# ever longer. We can watch that on a simulated task, of 32 weak clues to the label.


# %%
def sample(size):
    labels = torch.randint(2, (size,))
    return 0.4 * (2 * labels[:, None] - 1) + torch.randn(size, 32).double(), labels


def fit(similarity, weight):
    torch.manual_seed(1)
    heads = torch.nn.ModuleList(torch.nn.Linear(32, 2) for _ in range(n_heads)).double()
    optimiser = torch.optim.SGD(heads.parameters(), lr=1e-3, momentum=0.9)
    for step in range(301):
        h, labels = sample(32)
        loss = sum(torch.nn.functional.cross_entropy(head(h), labels) for head in heads)
        optimiser.zero_grad()
        (loss + weight * idood.diversity_loss(heads, h, similarity=similarity)).backward()
        optimiser.step()
        yield step, round(max(head.weight.abs().max().item() for head in heads), 3)


losses = {"as printed": "signed", "squared": "squared"}
history = pd.DataFrame(
    {"loss": name, "step": step, "largest weight": largest}
    for name, similarity in losses.items()
    for step, largest in fit(similarity, diversity_weight)
)
ax = book.panels(height=2.3)
sns.lineplot(history, x="step", y="largest weight", hue="loss", ax=ax).set(yscale="log")
book.label_marks(ax)
book.show(
    ax,
    f"The largest weight of {n_heads} heads, with λ = {diversity_weight:g}.",
    alt="Two lines of the largest weight against the training step, on a logarithmic scale.",
    rests_on="simulation",
)

# %% [markdown]
# Under the square, the best that a pair can do is to be at right angles. The printed form remains
# available as `signed`, and `idood run` stops with an error when it diverges.
#
# ## The same loss without autograd
#
# For a linear head, $\nabla_h g_i$ is simply the weight row $w_{i,c}$ of the class $c$ that it
# predicts. An example therefore matters only through which rows it picks. Let $N_{rs}$ be the share
# of the batch on which rows $r$ and $s$, of two different heads, are both picked. With all rows
# stacked in $W$, and $\circ$ for the element-wise product,
#
# $$
# \begin{aligned}
# \mathcal{L}_\text{diversity} &= \tfrac12 \sum_{r,s} N_{rs}\, (w_r \cdot w_s)^2 , \\
# \nabla_W \mathcal{L}_\text{diversity} &= 2\, \big(N \circ W W^\top\big)\, W .
# \end{aligned}
# $$
#
# That is three small matrix products, and no gradient of a gradient. The package trains this way,
# with all heads and seeds at once, [much faster](../book/reference/speed.md). Let us check both
# formulas against autograd.

# %%
heads = [torch.nn.Linear(32, 2).double() for _ in range(n_heads)]
h = sample(64)[0]

W = torch.cat([head.weight for head in heads]).detach()
picked = torch.cat([torch.eye(2).double()[head(h).argmax(dim=1)] for head in heads], 1)
same_head = torch.block_diag(*[torch.ones(2, 2)] * n_heads)
N = (picked.T @ picked) / len(h) * (1 - same_head)

loss = idood.diversity_loss(heads, h)
gradient = torch.cat(torch.autograd.grad(loss, [head.weight for head in heads]))
agreement = {
    "loss": torch.allclose((N * (W @ W.T) ** 2).sum() / 2, loss),
    "gradient": torch.allclose(2 * (N * (W @ W.T)) @ W, gradient),
}
agreement
