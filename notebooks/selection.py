# %% tags=["install"]
source = ""  # @param {type: "string"}
import importlib.util

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    assert source, "Set `source` to idood's git URL, or upload its wheel and give the file's name."
    package = f"{source}[train]" if source.endswith(".whl") else f"idood[train] @ git+{source}"
    get_ipython().run_line_magic("pip", f'install --quiet "{package}"')

# %% [markdown]
# # Why earlier studies missed it
#
# **If inverse correlations exist, why did studies of thousands of models not see them?**
#
# This chapter follows Section 4 and Figure 5. The paper's answer is that a study sees only the
# models that it keeps. It is usual to train with ERM alone, to keep one checkpoint of each run, and
# to pool all runs in one plot. We can test that without training anything, by discarding from [the
# last chapter's results](main_result.ipynb) what such a study would never have had.

# %% tags=["parameters"]
# `study` may also be a run folder. `settings` changes a run, as in {"n_backbones": 2}.
study = "pcam-front"  # @param ["pcam-front", "camelyon17"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
settings = {}  # @param {type: "raw"}

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
from scipy import stats

import idood
from idood import companion as book

form = {"scale": scale, "train": train, "storage": storage}
table, about = book.load_study(study, form, needs=["erm"], **settings)
metric = about["splits"]["ood"]["metric"]
name = about["label"]

studies = [(table, about), book.load_study("pcam-front-resnet18"), book.load_study("pcam")]
models = book.stack(*studies).query("method in ['erm', 'diverse']")
unit, plane = ["network", "backbone"], ["id_acc", "ood_acc"]

# %% [markdown]
# ## The last epochs form a vertical line

# %%
erm = models.query("method == 'erm'")
last = erm[erm["epoch"] == erm.groupby(unit)["epoch"].transform("max")]
kept = last.query("network == @name")
first = erm.query("network == @name and backbone == @kept.backbone.iloc[0]")

left, right = book.panels(2, height=3.1)
left.scatter(*100 * kept[plane].T.to_numpy(), s=10, color=book.BLUE, lw=0, label="last epoch")
left.set_aspect("equal", adjustable="datalim")
left.set(title="all backbones, last epoch")
for rows, colour, label in (
    (first.drop(kept.index, errors="ignore"), book.RED, "earlier epochs"),
    (first.filter(kept.index, axis=0), book.BLUE, "last epoch"),
):
    right.scatter(*100 * rows[plane].T.to_numpy(), s=10, color=colour, lw=0, label=label)
right.set(title="the first backbone, every epoch")
for ax in (left, right):
    ax.set(xlabel="ID accuracy (%)", ylabel=f"OOD {metric} (%)")
book.label_marks(left)
book.show(left, rests_on=about, number=5)

# %% [markdown] tags=["caption"]
# **Figure 5. Pooled at their last epoch, ERM heads form a vertical line.** Both axes of the left
# panel have the same scale. The right panel zooms in on one backbone, and restores its earlier
# epochs.

# %% [markdown]
# On the left, ID accuracy hardly varies, while OOD accuracy spans nearly twenty points. A reader
# would diagnose underspecification, and conclude that ID accuracy says nothing. The falling line on
# the right is in the same data, but is too short to see at that scale.
#
# To test that the line is vertical, we compare the standard deviations of the backbones' mean OOD
# and ID accuracies. Accuracies near 100% have less room to vary, so we take them on the probit
# scale, which is the inverse of the normal distribution function. If backbones differed equally on
# both test sets, the ratio would be 1.
#
# **Third test, fixed in advance:** the ratio of OOD to ID standard deviation is above 1. Its
# interval comes from the F distribution, which is conservative when the two scores are correlated.

# %%
probits = last.groupby(unit, sort=False)[plane].mean().apply(stats.norm.ppf)
by_network = probits.groupby("network", sort=False)
ratio, freedom = by_network.std().eval("ood_acc / id_acc"), by_network.size() - 1
ends = {
    end: ratio * np.sqrt(stats.f.ppf(level, freedom, freedom))
    for end, level in (("95% CI from", 0.025), ("to", 0.975))
}
book.show_table(pd.DataFrame({"OOD ÷ ID deviation": ratio, **ends}), "{:.1f}")

# %% [markdown]
# **The test confirms the vertical line on both networks.** On the fresh DenseNets, OOD accuracy
# varies nearly eight times as much as ID accuracy.
#
# ## Pooling the backbones hides the falling line
#
# The paper's Figure 5 changes two things at once. We separate them by taking Spearman's correlation
# of ID and OOD accuracy among ERM heads, both within each backbone and over all backbones together.


# %%
def spearman(rows, groups, score="acc"):
    pairs = rows.groupby(groups, sort=False)[[f"id_{score}", f"ood_{score}"]]
    return pairs.corr("spearman")[f"ood_{score}"].xs(f"id_{score}", level=-1)


correlations = {}
for epochs, rows in (("every epoch", erm), ("last epoch", last)):
    within = spearman(rows, unit).groupby("network", sort=False).mean()
    correlations[f"{epochs}, mean within backbones"] = within
    correlations[f"{epochs}, pooled"] = spearman(rows, "network")
    in_auroc = spearman(rows, unit, "auroc").groupby("network", sort=False).mean()
    correlations[f"{epochs}, mean within backbones, AUROC"] = in_auroc
book.show_table(pd.DataFrame(correlations).T.rename_axis("Spearman"), "{:+z.2f}")

# %% [markdown]
# On the fresh DenseNets, the correlation within a backbone is strongly negative, and pooling takes
# it to about zero. So it is mainly the pooling that hides the pattern. At the last epoch alone, the
# seeds still lie along the line in accuracy, but not in AUROC. They differ only in their
# thresholds, and the loss in ranking comes from the epochs, as in the paper. Pooling can also
# mislead the other way: the ResNets have no correlation within a backbone, and a negative one when
# five are pooled.
#
# ## Selecting by ID accuracy picks a worse OOD model
#
# A hidden pattern matters if it changes which model we ship. On each backbone, we pick the
# checkpoint that is best ID, and the one that is best on OOD validation data.

# %%
heads = models.query("network == @name and backbone == @first.backbone.iloc[0]")

ax = book.panels(height=3.2)
for label, colour in (("diverse", book.GREY), ("ERM", book.RED)):
    if len(rows := heads[heads["method"] == label.lower()]):
        book.cloud(ax, 100 * rows["id_acc"], 100 * rows["ood_acc"], colour, f"{label} heads")
for column, marker, size, label in (
    ("id_acc", "s", 9, "best ID"),
    ("ood_val_acc", "*", 15, "best on OOD validation data"),
):
    if len(best := heads[heads[column] == heads[column].max()]):
        ax.plot(*100 * best[plane].mean(), marker, color="black", ms=size, label=label)
ax.set(xlabel="ID accuracy (%)", ylabel=f"OOD {metric} (%)")
book.label_marks(ax)
book.show(ax, rests_on=about, name="finding")

# %% [markdown] tags=["caption"]
# **The best ID head lies at the bottom of a falling line.** This is the first backbone. The shaded
# regions hold 50% and 95% of its diverse heads.

# %% [markdown]
# The square lies at the lower right end of the ERM heads, and the star far above it, among the
# diverse heads. The height between them is the *cost of choosing by ID*. It is tempting to call
# that the trade-off, but the cost is positive whenever OOD scores vary. The control is to shuffle
# the ID scores, which makes the ID pick a random one. Barely trained models drag a random pick
# down, so a stricter control draws it from the better half by ID. A trade-off makes the last two
# rows negative.

# %%
costs = pd.concat(
    {
        network: book.choosing_costs(rows, "backbone")
        for network, rows in models.groupby("network", sort=False)
    }
)
book.show_effects(costs)
if "ood_val_auroc" in table:
    in_auroc = book.choosing_costs(models.query("network == @name"), "backbone", auroc=True)
    book.show_effects(pd.concat({name: in_auroc}))

# %% [markdown]
# On the fresh DenseNets, choosing by ID costs over eight points, and half of that is due to the
# trade-off: the best ID head is clearly worse OOD than a head picked at random. That half is less
# secure than the cost itself. It shrinks to half a point in AUROC, and is not significant on the
# pilots. On the ResNets, the best ID head is slightly better than a random one.
#
# `idood.audit` runs a more general check on any table of checkpoints. It is not told where to look,
# so it searches for a falling stretch within and between runs, and corrects for that search. It
# answers "yes" if it finds one, "no" if it can rule out a loss of two points, and otherwise
# "inconclusive".

# %%
answers = {
    metadata["label"]: idood.audit(rows.query("method in ['erm', 'diverse']")).to_dict()["tradeoff"]
    for rows, metadata in studies
}
book.show_table(pd.DataFrame([answers], ["Is there a trade-off?"]).rename_axis(" "), {})

# %% [markdown]
# The audit finds the trade-off within the fresh DenseNets, and cannot settle it on the pilots. On
# the ResNets it finds one between backbones, where the better ones ID are the worse ones OOD, but
# that rests on five points. [A later chapter](your_runs.ipynb) runs it on your own logs.
#
# ## Explore the models
#
# Apply the filters yourself. To get Figure 5, keep ERM's last epoch, and tick *equal scales*. Then
# untick that box, and step through the backbones.

# %% [markdown] tags=["widget-explorer"]
# The explorer is interactive, and appears here on the book's site.

# %% [markdown]
# ## The answer
#
# The usual reporting turns the falling lines into a vertical one, as the paper says. A study that
# also selects by ID accuracy before it plots has assumed the answer. To see a trade-off, score
# every epoch on both distributions, look within each backbone or run, and select afterwards. [The
# next chapter](other_datasets.ipynb) does so on five more datasets.
