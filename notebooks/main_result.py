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
# # What is real, and what is noise
#
# **Among thousands of classifiers, which of the differences OOD are a trade-off?**
#
# This is the paper's main experiment. On Camelyon17, it finds that ERM heads lie on a short falling
# line, and that [diverse heads](method.ipynb) extend that line: worse ID, and better OOD. Our
# record has the same design on [pink and purple patches](tissue.ipynb). It tests whether the
# finding carries over, and cannot confirm or refute the paper's own numbers.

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
import numpy as np
import pandas as pd
import seaborn as sns

import idood
from idood import companion as book

table, about = book.load_study(study, globals())

# %% [markdown]
# ## The cloud
#
# Every head, at every epoch, counts as a model. Like the paper, we begin with their accuracy.


# %%
def by_backbone(rows, columns, height, ood="ood_acc"):
    axes = book.panels(rows["backbone"].nunique(), columns=columns, height=height)
    return idood.plot(rows, ood=ood, facet="backbone", legend=False, ax=axes)


first_four = table[table["backbone"].isin(table["backbone"].unique()[:4])]
axes = by_backbone(first_four, columns=2, height=2.1)
book.label_marks(axes[0])
book.show(
    axes,
    "OOD against ID accuracy on the first backbones, taken by number and not by looks. Each dot "
    "is one head at one epoch.",
    alt="Scatter plots of OOD test accuracy against ID accuracy, with ERM heads in orange and "
    "diverse heads in grey.",
    rests_on=about,
    number=3,
)

# %% [markdown]
# Some grey dots lie far above ERM's. But the best of thousands would do so by luck. So we compare
# averages: the better half of the diverse heads, by ID accuracy, minus the ERM heads.

# %%
erm, diverse = table[table["method"] == "erm"], table[table["method"] == "diverse"]
median = diverse.groupby("backbone")["id_acc"].transform("median")
better_half = diverse[diverse["id_acc"] >= median]

scores = ["id_acc", "ood_acc", "id_auroc", "ood_auroc"]
names = ["ID accuracy", "OOD accuracy", "ID AUROC", "OOD AUROC"]
lead = better_half.groupby("backbone")[scores].mean() - erm.groupby("backbone")[scores].mean()
book.show_effects(100 * lead.set_axis(pd.Index(names, name="lead, in points"), axis=1))

# %% [markdown]
# Backbones are our independent repeats, so each interval is over them. We quote each claim that
# we test, be it the paper's or ours. It **agrees** with our runs if its interval shows the
# effect. It **differs** if the interval rules out an effect of one point, or a correlation of
# 0.1. Otherwise it is **inconclusive**. Every chapter judges in this way.

# %%
book.judge_figure(3, table, about)

# %% [markdown]
# ## The noise: a wandering threshold
#
# A head calls a patch tumour when its output passes a threshold. If all outputs slide up or down
# together, accuracy changes, though the head has learned nothing. We can see that in the share of
# OOD patches that it calls tumour.

# %%
first = table[table["backbone"] == table["backbone"].min()]
called = (first["ood_acc_tumour"] + 1 - first["ood_acc_normal"]) / 2

ax = book.panels(height=2.6)
sns.scatterplot(
    x=100 * called, y=100 * first["ood_acc"], color=book.GREY, s=6, lw=0, alpha=0.5, ax=ax
)
ax.axhline(50, color=book.GREY, ls=":", label="chance")
ax.axvline(50, color=book.BLUE, ls="--", lw=1, label="the true share")
ax.set(xlabel="OOD patches that it calls tumour (%)", ylabel="a head's OOD accuracy (%)")
book.label_marks(ax)
book.show(
    ax,
    "The heads of the first backbone, by where their threshold happens to lie.",
    alt="Scatter plot of OOD accuracy against the share of patches called tumour.",
    rests_on=about,
)

# %%
explained = book.threshold_share(diverse, about, "backbone")
share = book.interval(explained, limits=(0, 1))
book.say(
    f"A parabola in that share explains {share:z.0%} of the variance of the "
    "diverse heads' OOD accuracy. If the two were unrelated, it would explain 0%."
)

# %% [markdown]
# ## The signal: longer training
#
# The paper puts ERM's falling line down to the number of epochs. To draw all backbones together,
# we subtract each one's mean. *Spearman's* rank correlation measures such a line, from −1 for a
# perfect fall to +1 for a perfect rise.

# %%
centred = 100 * (erm[scores] - erm.groupby("backbone")[scores].transform("mean"))
centred["epoch"] = erm["epoch"]

axes = book.panels(2, height=2.5, sharey=True)
for ax, metric, name in zip(axes, ("acc", "auroc"), ("accuracy", "AUROC"), strict=True):
    plane = {"x": f"id_{metric}", "y": f"ood_{metric}", "ax": ax}
    sns.scatterplot(centred, hue="epoch", palette="flare", s=7, lw=0, legend=False, **plane)
    path = centred.groupby("epoch").mean()
    sns.lineplot(path, sort=False, color="black", label="mean, first\nepoch to last", **plane)
    ax.set(title=name, xlabel="ID, in points from the backbone's mean", ylabel="OOD, likewise")
    book.add_arrows(ax)
    book.label_marks(ax)
book.show(
    axes,
    "The ERM heads alone, on every backbone, coloured by epoch, from light to dark.",
    alt="Two scatter plots of the ERM heads, in accuracy and in AUROC, each with an arrow through "
    "the mean of each epoch.",
    rests_on=about,
    number=10,
)

# %%
book.judge_figure(10, table, about)

# %% [markdown]
# AUROC ignores the threshold, so a fall there is a real loss of information. Is there anything
# more to the falling line in accuracy? We take its correlation again within epochs, and again at
# one threshold.


# %%
def correlations(rows):
    rows = rows.assign(called=(rows["ood_acc_tumour"] + 1 - rows["ood_acc_normal"]) / 2)
    raw = rows[["id_acc", "ood_acc", "called"]]
    within = raw - raw.groupby(rows["epoch"]).transform("mean")
    powers = np.vander(within["called"], 3)
    rest = within - powers @ np.linalg.lstsq(powers, within, rcond=None)[0]
    views = {"as it is": raw, "within an epoch": within, "and at one threshold": rest}
    return pd.Series({name: one.corr("spearman").iloc[0, 1] for name, one in views.items()})


spearman = pd.DataFrame({name: correlations(rows) for name, rows in erm.groupby("backbone")}).T
book.show_effects(spearman.rename_axis(columns="Spearman's correlation"), spec="+.2f")

# %% [markdown]
# So in our record, the trade-off that survives its controls is the slow one, along training. The
# tall clouds are mostly thresholds. The rest of this chapter is for the record, and you may go on
# to [where the slow one comes from](ridge.ipynb).
#
# ## Every backbone, and a second OOD set
#
# The paper also finds that diverse heads rise and then fall, and that the patterns recur on a
# second OOD set. We split the diverse heads at their median ID accuracy to test the first.

# %%
axes = by_backbone(table, columns=3, height=1.4)
book.show(
    axes,
    "The same as Figure 3 for every backbone, with ERM heads in orange.",
    alt="One scatter plot of OOD test accuracy against ID accuracy for each backbone.",
    rests_on=about,
    number=8,
)
book.judge_figure(8, table, about)

# %%
axes = by_backbone(table, columns=3, height=1.4, ood="ood_val_acc")
book.show(
    axes,
    "As Figure 8, scored on the OOD validation set.",
    alt="One scatter plot of OOD validation accuracy against ID accuracy for each backbone.",
    rests_on=about,
    number=9,
)
book.judge_figure(9, table, about)

# %% [markdown]
# ## The recipe
#
# All backbones are scored on the same patches, so they share the luck of those samples. The
# recorded ones are also weaker than the paper's, having seen far fewer patches. [An
# appendix](settings.ipynb) varies the settings that the paper leaves open.

# %%
book.show_design(about)
