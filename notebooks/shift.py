# %% tags=["install"]
source = ""  # @param {type: "string"}
import importlib.util

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    assert source, "Set `source` to idood's git URL, or upload its wheel and give the file's name."
    package = f"{source}[train]" if source.endswith(".whl") else f"idood[train] @ git+{source}"
    get_ipython().run_line_magic("pip", f'install --quiet "{package}"')

# %% [markdown]
# # The size of the shift, and the paper's advice
#
# **Are the patterns different kinds of dataset, or stages of one thing?**
#
# This chapter follows Sections 7 to 9 and Figure 7. The paper orders the patterns by the size of
# the shift, as [the theorem](theory.ipynb) suggests: the further the test data moves, the more of
# the features that helped in training become misleading. It calls that ordering informal. We
# measure it in two ways, and then turn to the paper's advice.

# %% tags=["parameters"]
# `study` may also be a run folder with the method "front". `settings` changes a run.
study = "pcam-front"  # @param ["pcam-front", "camelyon17-front"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
settings = {}  # @param {type: "raw"}

# %% tags=["hide-input"]
import functools
import textwrap

import numpy as np
import pandas as pd
import seaborn as sns

from idood import companion as book

form = {"scale": scale, "train": train, "storage": storage}
table, about = book.load_study(study, form, needs=["front"], **settings)
pacs, about_pacs = book.load_study("pacs")
shortcut, about_shortcut = book.load_study("pcam-confounded-front")

# %%
book.show(book.diagram(7), rests_on="diagram", number=7)

# %% [markdown] tags=["caption"]
# **Figure 7. The paper's ordering of the patterns,** from a mild shift on the left to an extreme
# one on the right.

# %% [markdown]
# On the left, it is enough to improve ID accuracy. In the middle two stages the training data does
# not say which features to trust, so the paper recommends adding knowledge of the task, through
# architectures, augmentations or several training domains. The last stage is an open problem.
#
# ## Fitted fronts run from vertical to slanted
#
# A scatter plot shows only the models that somebody trained, so its pattern depends on the training
# methods. [The front](theory.ipynb) depends only on the data and the features. On a backbone's
# frozen features, we fit linear heads to $(1 - \alpha) \times \text{ID loss} + \alpha \times
# \text{OOD loss}$, for $\alpha$ from 0 to 1. Each half of the OOD test set is scored by heads that
# were fitted on the other half. If the front is vertical, some head is as good ID as ERM's and far
# better OOD, which is underspecification. If it is slanted, OOD accuracy has a price, which is
# misspecification.
#
# We compare the stain shift and [the stain shortcut](other_datasets.ipynb) with
# [PACS](../book/reference/data.md), whose images show seven classes in four styles. There we use a
# frozen ImageNet ResNet-18, and either train on sketches and test on photographs, which is the
# paper's own example of underspecification, or train on three styles and test on the fourth.

# %%
name = "stain shift" if about["label"] == "fresh DenseNets" else about["label"]
domains = dict(list(pacs.groupby("held_out")))
studies = {"PACS, sketch to photo": domains.pop("photo from sketch")}
studies |= {f"PACS, {domain.replace('_', ' ')} held out": rows for domain, rows in domains.items()}
studies |= {name: table, "stain shortcut": shortcut}
studies["stain shortcut, mean of groups"] = shortcut.assign(ood_acc=shortcut["ood_average_acc"])
control = shortcut.query("method == 'front-id-labels'")
studies["stain shortcut, with ID labels"] = control.assign(method="front")
fronts = {
    title: 100 * rows.query("method == 'front'").groupby("alpha")[["id_acc", "ood_acc"]].mean()
    for title, rows in studies.items()
}

shown = ["PACS, sketch to photo", name, "PACS, art painting held out", "stain shortcut"]
axes = book.panels(4, columns=4, height=2.7, sharex=True, sharey=True)
for ax, title in zip(axes, shown, strict=True):
    change = fronts[title] - fronts[title].loc[0]
    change["share"] = 100 * change["ood_acc"] / change["ood_acc"].max()
    ax.plot("id_acc", "share", "o-", ms=3, label="front", data=change.query("id_acc > -15"))
    ax.plot(0, 0, "s", color="black", label="α = 0")
    ax.set(title=textwrap.fill(title, 18), xlabel="change in ID accuracy (points)")
    ax.set(ylabel="share of the largest OOD gain (%)", ylim=(-5, 105), xticks=[-10, -5, 0])
ax.set_xlim(-15, ax.get_xlim()[1] + 1)
book.label_marks(ax)
book.show(axes, rests_on=[about_pacs, about, about_shortcut], name="fronts")

# %% [markdown] tags=["caption"]
# **Figure 7, measured: fronts range from vertical to slanted.** Each point is one value of α. Heads
# that lose over 15 points ID are not drawn.

# %% [markdown]
# From sketches to photographs, the front rises straight up. Under the stain shift and for
# paintings, it rises almost as straight, and bends left near its top. Under the stain shortcut it
# leans over most of its height. We chose these four to span the range. The table has all of our
# shifts, averaged over any backbones. We call a gain *free* if it costs under half a point of ID
# accuracy.


# %%
def summary(front):
    cost, gain = front["id_acc"][0] - front["id_acc"], front["ood_acc"] - front["ood_acc"][0]
    return {
        "ID at α = 0": front["id_acc"][0],
        "OOD at α = 0": front["ood_acc"][0],
        "largest gain": gain.max(),
        "free share (%)": 100 * gain[cost < 0.5].max() / gain.max(),
    }


summaries = pd.DataFrame({title: summary(front) for title, front in fronts.items()}).T
book.show_table(summaries.rename_axis("shift"), "{:.0f}")

# %% [markdown]
# For every natural shift here, most of the attainable gain is free. Only under the shortcut does
# most of it cost ID accuracy, about 14 points for the whole gain. PACS and the shortcut each rest
# on one backbone. The start from sketches is so low partly because we standardise the features on
# the training set, which magnifies those that hardly vary among sketches, and partly because
# sketches and photographs differ in their class shares.
#
# The shortcut needs three remarks. Its OOD score is the worst group's accuracy, but the slant
# remains in the mean of the groups. Its converged head at α = 0 is worse on that group than the ERM
# probes of Figure 12, which stop after ten epochs, so part of its gain only recovers that
# difference. And the last row, which fits further ID examples in the place of OOD ones, gains too,
# because this study's ID set has equally many patches of each group.
#
# ## Across methods, a growing shift turns the correlation negative
#
# Those datasets differ in more than their shift. In the shortcut study we can change the shift
# alone, because each model has an accuracy on four groups, label × stain. Weighting the groups as
# in training gives a test set with no shift. Swapping the two stains within each label gives a full
# reversal, and mixing the two weightings gives everything between.

# %%
methods, about_methods = book.load_study("pcam-confounded")
methods = methods.query("method != 'label-shift-oracle'")
sizes = pd.Series(about_methods["splits"]["train"]["groups"])
as_trained = (sizes / sizes.sum()).to_numpy()


def correlations(rows, shift):
    """Spearman's correlation between ID accuracy and shifted accuracy, for each seed."""
    weights = (1 - shift) * as_trained + shift * as_trained[[1, 0, 3, 2]]
    shifted = rows["ood_acc_" + sizes.index] @ weights
    return shifted.groupby(rows["seed"]).corr(rows["id_acc"], method="spearman")


titles = {"resnet50-probe": "ResNet-50 probes", "resnet18": "fine-tuned ResNet-18"}
axes, reversed_ = book.panels(2, height=2.5, sharey=True), {}
band = functools.partial(book.interval, limits=(-1, 1))
for ax, (model, title) in zip(axes, titles.items(), strict=True):
    rows = methods[methods["backbone"] == model]
    for label, part in (("all methods", rows), ("ERM alone", rows.query("method == 'erm'"))):
        curve = pd.DataFrame({shift: correlations(part, shift) for shift in np.linspace(0, 1, 11)})
        sns.lineplot(curve.melt(), x="variable", y="value", errorbar=band, label=label, ax=ax)
        reversed_[title, label] = curve[1]
    ax.axhline(0, color="black", lw=0.6)
    ax.set(title=title, xlabel="shift, from none (0) to a full reversal (1)")
    ax.set(ylabel="Spearman's correlation")
book.label_marks(ax)
book.show(axes, rests_on=about_methods)

# %% [markdown] tags=["caption"]
# **Across methods, the ID/OOD correlation falls steadily as the shift grows.** Bands are 95%
# confidence intervals over seeds.

# %%
reversed_ = pd.concat(reversed_, axis=1, names=["model", "Spearman under a full reversal"])
book.show_effects(reversed_, spec="+.2f", limits=(-1, 1))

# %% [markdown]
# With no shift, both axes measure the same thing, so the correlation must start high. It passes
# through zero and ends slightly negative, which are the paper's first three stages. The decline is
# between methods: a study of ERM alone would see a positive correlation throughout. The fourth
# stage is beyond this experiment, because reweighting leaves the true signal as good as it was.
#
# ## The paper's advice
#
# Earlier studies recommend tracking a single metric, and improving ID accuracy as the way to OOD
# accuracy. Both are right on an increasing line, and Section 8 disputes both in general.
#
# - **One metric is not enough.** A correlation that holds on one benchmark says little about the
#   next, so track performance on several distributions.
# - **More ID accuracy is not always the way to more OOD accuracy.** After about one epoch, [our
#   DenseNets' heads](main_result.ipynb) gain ID and lose OOD.
#
# It adds that a benchmark which discards every model with less than the best ID accuracy cannot
# find a method that trades a little of it away, and so cannot check its own assumption. Our fronts
# support that, and qualify it. Where the front is vertical, nothing needs to be traded, but ID
# accuracy still cannot tell the good models from the bad.
#
# ## What remains open
#
# Section 9 asks how common inverse correlations are. A few examples show only that they happen, and
# ours include a shortcut that we built on purpose. The paper expects that more training data will
# not cure them, since a larger sample has the same bias, and [in the linear model](proof.ipynb)
# that is so. It also asks whether whole networks behave like linear heads when they are trained to
# differ, which we have not tried. The next three chapters take up its other questions: [what the
# best trade-off is](front.ipynb), [what the models rely on](stain.ipynb), and [how to select
# one](choosing.ipynb).
#
# ## The answer
#
# Within one dataset, a growing shift does move the pattern along the paper's spectrum. Among the
# natural shifts, the slant of the front does not follow the drop in accuracy: the largest drop,
# from sketches to photographs, is almost free to undo. The one slanted front is the shortcut's,
# where a feature that gives the label away in training stops doing so.
