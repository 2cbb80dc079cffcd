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
# # Many different classifiers
#
# **How can we get classifiers that all fit the data, but in different ways?**
#
# To see a trend, you need models that are spread out along it. Training a linear head again with
# another seed hardly spreads them, since every run makes for the same optimum. So the paper borrows
# a method from [Teney et al. (2022)](https://arxiv.org/abs/2105.05612): train many heads together
# on one frozen backbone, and penalise any two for relying on the same features.

# %% tags=["parameters"]
# `study` may also be a run folder. With `train`, it is trained at `scale`; without, it is loaded.
# In Colab, take the scale `colab`, with /content/drive/MyDrive/idood as `storage` to resume from.
study = "pcam"  # @param ["pcam", "camelyon17"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
backbones = ""  # @param ["", "train", "official"] {allow-input: true}
download_from = ""  # @param ["", "mirror", "official"]
# A setting left as None is the study's own. `models` may replace the backbones, as in
# ["resnet18-probe"]. This chapter needs both of its methods, ERM and diverse heads.
models = None  # @param {type: "raw"}
n_backbones = None  # @param {type: "raw"}
n_seeds = None  # @param {type: "raw"}
epochs = None  # @param {type: "raw"}
learning_rate = None  # @param {type: "raw"}
batch_size = None  # @param {type: "raw"}
n_heads = None  # @param {type: "raw"}
diversity_weight = None  # @param {type: "raw"}

# %% tags=["hide-input"]
import itertools

import pandas as pd
import seaborn as sns

from idood import companion as book

table, about = book.load_study(study, globals())

# %%
book.show(
    book.diagram(4),
    "Heads share a frozen backbone. One loss makes each of them accurate, and the other makes "
    "their input gradients differ.",
    alt="Flow chart from an image through a frozen backbone to n heads, which feed a "
    "classification loss and a diversity loss.",
    rests_on="diagram",
    number=4,
)

# %% [markdown]
# ## The loss
#
# Let $g_i(h)$ be the largest output of head $i$ on the features $h$. Its gradient $\nabla_h g_i$
# says which features the head is listening to. With a weight $\lambda$, we add to the usual loss
#
# $$\lambda \sum_{i<j} \big(\nabla_h g_i \cdot \nabla_h g_j\big)^2 ,$$
#
# which is zero when all the gradients are at right angles. **This is a variant of the paper's
# loss.** Its Eq. 1 has no square, and so [no minimum](gradient.ipynb). Heads that are trained in
# this way are **diverse heads**.

# %%
import torch


def diversity(heads, h):
    h = h.detach().requires_grad_()
    outputs = [head(h).max(dim=1).values.sum() for head in heads]
    gradients = [torch.autograd.grad(output, h, create_graph=True)[0] for output in outputs]
    pairs = itertools.combinations(gradients, 2)
    return sum((a * b).sum(dim=1).square().mean() for a, b in pairs)


# %% [markdown]
# ## On a toy task
#
# Each of 32 simulated features is a weak clue to the label. OOD, the last eight point the wrong
# way.


# %%
def sample(size, ood=False):
    labels, clues = torch.randint(2, (size,)), torch.full((32,), 0.3).double()
    clues[24:] *= -1 if ood else 1
    return (2 * labels[:, None] - 1) * clues + torch.randn(size, 32).double(), labels


def fit(weight, n_heads=8):
    heads = torch.nn.ModuleList(torch.nn.Linear(32, 2) for _ in range(n_heads)).double()
    optimiser = torch.optim.SGD(heads.parameters(), lr=0.003, momentum=0.9)
    for h, labels in (sample(32) for _ in range(300)):
        loss = sum(torch.nn.functional.cross_entropy(head(h), labels) for head in heads)
        optimiser.zero_grad()
        (loss + weight * diversity(heads, h)).backward()
        optimiser.step()
    return heads


# %%
torch.manual_seed(0)
tests = {"ID accuracy (%)": sample(4000), "OOD accuracy (%)": sample(4000, ood=True)}
toy = pd.DataFrame(
    {name: head(h).argmax(1).eq(labels).sum().item() / 40 for name, (h, labels) in tests.items()}
    | {"penalty": f"λ = {weight}"}
    for weight in (0, 10)
    for head in fit(weight)
)
ax = book.panels(height=2.4)
sns.scatterplot(toy, x="ID accuracy (%)", y="OOD accuracy (%)", hue="penalty", ax=ax)
book.label_marks(ax)
book.show(
    ax,
    "Heads on the toy task, with and without the penalty.",
    alt="Scatter plot of OOD against ID accuracy, for heads trained with and without the penalty.",
    rests_on="simulation",
)

# %% [markdown]
# The penalty does not know which features are spurious. It only makes the heads choose differently,
# so that some choose well by luck, and others badly.
#
# ## On real features
#
# Here is the range of accuracy that holds the middle 98% of a backbone's heads, in points.

# %%
accuracies = table.groupby(["method", "backbone"])[["id_acc", "ood_acc"]]
spread = 100 * (accuracies.quantile(0.99) - accuracies.quantile(0.01)).groupby("method").mean()
book.show_table(spread.set_axis(["ID range", "OOD range"], axis=1), "{:.1f}")

# %% [markdown]
# A wider cloud is all that the method promises. [The next chapter](main_result.ipynb) asks what its
# shape means.
