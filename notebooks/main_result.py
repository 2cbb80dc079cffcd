# %% tags=["install"]
source = ""  # @param {type: "string"}
import importlib.util

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    assert source, "Set `source` to idood's git URL, or upload its wheel and give the file's name."
    package = f"{source}[train]" if source.endswith(".whl") else f"idood[train] @ git+{source}"
    get_ipython().run_line_magic("pip", f'install --quiet "{package}"')

# %% [markdown]
# # Inverse correlation on tissue
#
# **Among many classifiers on one backbone, are the best ID ones worse OOD?**
#
# This chapter follows Section 3 of the paper, with its Figures 3 and 4, and Appendix A, with
# Figures 8 to 10. The paper trains ERM and diverse heads on ten Camelyon17 backbones. We run the
# same design on [pink and purple patches](tissue.ipynb), which tests whether the finding carries
# over to a related dataset. Training takes hours, so we load saved results. To train on Camelyon17
# itself, [open this notebook in Colab](../book/reference/colab.md), and choose it in the form at
# the top.

# %% tags=["parameters"]
# `study` may also be a run folder. `settings` changes a run, as in {"n_backbones": 2}.
study = "pcam-front"  # @param ["pcam-front", "camelyon17", "camelyon17-front"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
settings = {}  # @param {type: "raw"}

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
import seaborn as sns

from idood import companion as book

form = {"scale": scale, "train": train, "storage": storage}
table, about = book.load_study(study, form, needs=["erm", "diverse"], **settings)
metric = about["splits"]["ood"]["metric"]
name = about["label"]

# %% [markdown]
# ## The experiment
#
# We train ten DenseNet-121s from different seeds, and freeze them. On each backbone we then train
# one ERM head and 24 diverse heads with each of ten seeds, and score every head after each of ten
# epochs. That gives 25,000 models, as in the paper. Heads are trained by SGD with momentum 0.9, a
# learning rate of 0.001 and batches of 32. The paper does not state those three values, so we took
# them from the backbones' recipe. Our backbones see far fewer patches than the paper's, which come
# from the WILDS benchmark, and are weaker.
#
# Besides the two test sets, we have an *OOD validation set* of purple patches from other slides, so
# that a model can be selected without touching the OOD test set. (The folders below are
# PatchCamelyon's own, and share no slides.) Besides accuracy, we report *AUROC*: the probability
# that a tumour patch gets a higher output than a normal one. It measures a head's ranking of the
# patches, whatever its decision threshold.

# %%
book.show_design(about)

# %% [markdown]
# We first explored ten *pilot* DenseNets. A pattern that is found by exploring can be chance, so we
# then fixed three tests, and ran them on ten *fresh* DenseNets, with seeds 10 to 19, and on five
# *ResNets*. Those are ImageNet ResNet-18s, which we fine-tuned for four epochs with AdamW, flips
# and quarter turns, a recipe that we had tried once. Two of these tests are in this chapter, and
# the third is in the next. Every other comparison is exploratory.
#
# Heads that share a backbone are correlated, so we treat each backbone as one sample. Brackets in
# this book are 95% confidence intervals over those samples. All backbones share the same test sets,
# so the intervals leave out the sampling error of the test patches.

# %%
resnets, about_resnets = book.load_study("pcam-front-resnet18")
models = book.stack((table, about), (resnets, about_resnets), book.load_study("pcam"))
scores = [f"{split}_{kind}" for split in ("id", "ood", "ood_val") for kind in ("acc", "auroc")]
models[scores] *= 100

unit = ["network", "backbone"]
erm, diverse = models.query("method == 'erm'"), models.query("method == 'diverse'")

# %% [markdown]
# ## Diverse heads include better OOD models

# %%
backbones = diverse.query("network == @name")["backbone"].unique()


def name_axes(ax, backbone, ood_set="OOD"):
    ax.set(title=f"backbone {backbone}" if backbone.isdigit() else backbone)
    ax.set(xlabel="ID accuracy (%)", ylabel=f"{ood_set} {metric} (%)")
    ax.locator_params(nbins=4, integer=True)


def draw_backbones(backbones, ood, columns, height):
    axes = np.ravel(book.panels(len(backbones), columns=columns, height=height))
    for ax, backbone in zip(axes, backbones, strict=True):
        many, few = (
            rows[(rows["network"] == name) & (rows["backbone"] == backbone)]
            for rows in (diverse, erm)
        )
        book.cloud(ax, many["id_acc"], many[ood], book.GREY, "diverse heads")
        ax.scatter(few["id_acc"], few[ood], s=6, color=book.RED, lw=0, label="ERM heads")
        name_axes(ax, backbone, "OOD validation" if ood == "ood_val_acc" else "OOD")
    book.label_marks(ax)
    return axes


axes = draw_backbones(backbones[:4], "ood_acc", columns=2, height=2.1)
book.show(axes, rests_on=about, number=3)

# %% [markdown] tags=["caption"]
# **Figure 3. Diverse heads reach higher OOD accuracy than ERM heads, at lower ID accuracy.** These
# are the first four backbones by seed. Each dot is an ERM head at one epoch, and the shaded regions
# hold 50% and 95% of the diverse heads.

# %% [markdown]
# In each panel, the ERM heads form a short falling line on the right. The diverse heads continue
# that line up and to the left, though their cloud also hangs below it.
#
# The paper claims that the diverse set *includes* models with higher OOD and lower ID accuracy. The
# best of thousands would look good by chance, so we select each method's best checkpoint on OOD
# validation data, and compare the two on the test sets. ERM offers 100 candidates (ten seeds × ten
# epochs), and the diverse method 2,400. For fairness, we select among the 100 checkpoints of the
# first diverse head, then among those of the second, and so on, and average the 24 results.
#
# **First test, fixed in advance:** diverse minus ERM is above zero in OOD accuracy, and below zero
# in ID accuracy.


# %%
def selected(rows, by):
    """Each backbone's scores, for the checkpoint that is best in the column `by`."""
    candidates = [*unit, "head"]
    best = rows[rows[by] == rows.groupby(candidates)[by].transform("max")]
    return best.groupby(candidates, sort=False)[scores].mean().groupby(unit, sort=False).mean()


def lead(by):
    return selected(diverse, by) - selected(erm, by)


by_accuracy = lead("ood_val_acc")
leads = {
    "OOD accuracy": by_accuracy["ood_acc"],
    "ID accuracy": by_accuracy["id_acc"],
    "OOD AUROC": lead("ood_val_auroc")["ood_auroc"],
}
book.show_effects(pd.DataFrame(leads).rename_axis(columns="diverse minus ERM"))

# %% [markdown]
# **The paper's main result carries over to the fresh DenseNets.** Their selected diverse heads gain
# three points of OOD accuracy, and give up two of ID accuracy. The lead vanishes in AUROC, which
# ignores the decision threshold, so these heads have a better threshold for purple patches and not
# a better ranking of them. On the ResNets the test fails: their diverse heads lose ID accuracy and
# gain nothing clear.
#
# ## The diversity loss spreads the heads in both directions

# %%
book.show(book.diagram(4), rests_on="diagram", number=4)

# %% [markdown] tags=["caption"]
# **Figure 4. The heads share a frozen backbone.** One loss makes each head accurate, and the other
# makes their input gradients differ.

# %% [markdown]
# The loss does not know which features are spurious. It only makes the heads choose differently, so
# some choose well and others badly. We compare their spread and their mean with ERM's. We also ask
# how much of their variance is due to the threshold, by regressing a head's OOD accuracy on a
# parabola in the share of patches that it calls tumour. Unrelated quantities would give 0%.

# %%
by_diverse, by_erm = (rows.groupby(unit, sort=False)["ood_acc"] for rows in (diverse, erm))
spread = {
    "OOD standard deviation, ERM": by_erm.std(),
    "OOD standard deviation, diverse": by_diverse.std(),
    "mean OOD accuracy, diverse minus ERM": by_diverse.mean() - by_erm.mean(),
}
book.show_effects(pd.DataFrame(spread).rename_axis(columns="points"), spec="z.1f")
if len(about["classes"]) == 2:
    shares = book.threshold_share(diverse.query("network == @name"), about, "backbone")
    share = book.interval(shares, limits=(0, 1))
    book.say(f"The threshold explains {share:z.0%} of the diverse heads' OOD variance.")

# %% [markdown]
# The diverse heads vary two to three times as much OOD as ERM heads do, and mostly in where they
# put the threshold. Their *mean* is ahead of ERM's on the fresh DenseNets, level with it on the
# pilots, and behind it on the ResNets. So the method offers a wider choice, and is no remedy by
# itself. Our loss squares each product of gradients, because the paper's Eq. 1 has no minimum; [an
# appendix](gradient.ipynb) compares the two, and finds no clear lead when the heads are trained
# more slowly.
#
# ## The falling line recurs on every fresh backbone, and on other slides

# %%
axes = draw_backbones(backbones, "ood_acc", columns=5, height=1.6)
book.show(axes, rests_on=about, number=8)

# %% [markdown] tags=["caption"]
# **Figure 8. The falling line recurs on all ten backbones.** This is Figure 3 for every backbone.
# Each panel has its own axes.

# %%
if "ood_val_acc" in table:
    axes = draw_backbones(backbones, "ood_val_acc", columns=5, height=1.6)
    book.show(axes, rests_on=about, number=9)
else:
    book.say("Your run has no OOD validation set, which Figure 9 and the first test need.")

# %% [markdown] tags=["caption"]
# **Figure 9. The clouds keep their shapes on other slides.** This is Figure 8 with the OOD
# validation set on the vertical axis.

# %% [markdown]
# The panels have nearly the same ID range, while their OOD ranges lie up to twenty points apart.
# Within each, the ERM heads again occupy the lower right of the cloud, on both OOD sets.
#
# In the paper, the diverse heads first rise with ID accuracy, and then fall. To test that, we split
# them at their median ID accuracy, and take Spearman's rank correlation between ID and OOD accuracy
# in each half. To test Figure 9, we swap the roles of the two OOD sets, selecting on the test set
# and scoring on the validation set.


# %%
def spearman(rows):
    pairs = rows.groupby(unit, sort=False)[["id_acc", "ood_acc"]]
    return pairs.corr("spearman")["ood_acc"].xs("id_acc", level=-1)


is_upper = diverse["id_acc"] >= diverse.groupby(unit)["id_acc"].transform("median")
halves = {"lower half": spearman(diverse[~is_upper]), "upper half": spearman(diverse[is_upper])}
halves = pd.DataFrame(halves).rename_axis(columns="Spearman, diverse heads")
book.show_effects(halves, spec="+z.2f", limits=(-1, 1))

swapped = lead("ood_acc")["ood_val_acc"].to_frame("accuracy on the second OOD set")
book.show_effects(swapped.rename_axis(columns="diverse minus ERM"))

# %% [markdown]
# On the fresh DenseNets, both halves fall. With our squared loss we do not see the paper's rising
# stretch on any network, and the heads span only a few points of ID accuracy. [The loss as
# printed](gradient.ipynb), at its largest weight, does give a long rising tail. On the second OOD
# set the diverse heads' lead is smaller, and not significant.
#
# ## Longer training raises ID accuracy and lowers OOD accuracy

# %%
axes = np.ravel(book.panels(len(backbones), columns=5, height=1.6))
for ax, backbone in zip(axes, backbones, strict=True):
    rows = erm.query("network == @name and backbone == @backbone")
    path = rows.groupby("epoch")[["id_acc", "ood_acc"]].mean()
    ax.scatter(rows["id_acc"], rows["ood_acc"], s=6, color=book.RED, lw=0, label="ERM heads")
    ax.plot(*path.iloc[[0, -1]].to_numpy().T, color="black", label="mean, first epoch to last")
    name_axes(ax, backbone)
    book.add_arrows(ax)
book.label_marks(ax)
book.show(axes, rests_on=about, number=10)

# %% [markdown] tags=["caption"]
# **Figure 10. ERM heads move right and down as they train.** This is Figure 8, zoomed in on the ERM
# heads.

# %%
by_epoch = erm.groupby([*unit, "epoch"], sort=False)[scores].mean().groupby(unit, sort=False)
change = by_epoch.last() - by_epoch.first()
labels = {"id_acc": "ID accuracy", "ood_acc": "OOD accuracy", "ood_auroc": "OOD AUROC"}
labels["ood_val_auroc"] = "AUROC, second OOD set"
change = change[list(labels)].rename(columns=labels)
book.show_effects(change.rename_axis(columns="last epoch minus first"))
falling = spearman(erm).to_frame("ID against OOD accuracy")
book.show_effects(falling.rename_axis(columns="Spearman, ERM heads"), spec="+z.2f", limits=(-1, 1))

# %% [markdown]
# All ten arrows point right and down. From the first epoch to the last, the fresh DenseNets' heads
# gain one point of ID accuracy and lose two of OOD accuracy. They also lose OOD AUROC, on both OOD
# sets, so this loss is more than a drifting threshold. The pilots change in the same direction,
# though their line is less consistent. The ResNets' heads hardly change.
#
# ### Ten epochs see only one stretch of a longer curve
#
# SGD moves further with more epochs, a higher learning rate or smaller batches. We call $T =
# \text{epochs} \times \text{learning rate} / \text{batch size}$ the training time, in units of one
# default epoch. ERM heads under six settings together cover more than three decades of $T$. We
# average each backbone's checkpoints in an early window ($T \le 0.15$), a middle one ($0.5 \le T
# \le 1$) and a late one ($T \ge 10$).
#
# **Second test, fixed in advance:** OOD AUROC is higher in the middle than early, and higher in the
# middle than late, while ID AUROC is higher late than in the middle.

# %%
timed = models.query("kind == 'erm'")
timed = timed.assign(T=timed.eval("epoch * learning_rate / batch_size * 32 / 0.001").round(6))
early, middle, late = (
    timed.query(window).groupby(unit, sort=False)[["id_auroc", "ood_auroc"]].mean()
    for window in ("T <= 0.15", "0.5 <= T <= 1", "T >= 10")
)
windows = {
    "OOD, early to middle": (middle - early)["ood_auroc"],
    "OOD, middle to late": (late - middle)["ood_auroc"],
    "ID, middle to late": (late - middle)["id_auroc"],
}
book.show_effects(pd.DataFrame(windows).rename_axis(columns="change in AUROC"))

# %%
binned = timed.assign(T=10 ** (np.round(2 * np.log10(timed["T"])) / 2))
curves = binned.groupby([*unit, "T"], sort=False)[["id_auroc", "ood_auroc"]].mean()
curves = curves.sub(middle).reindex(middle.index.unique("network"), level=0).reset_index()

axes = np.ravel(book.panels(curves["network"].nunique(), height=2.6, sharey=True))
for ax, (network, rows) in zip(axes, curves.groupby("network", sort=False), strict=True):
    for score, label in (("id_auroc", "ID"), ("ood_auroc", "OOD")):
        sns.lineplot(rows, x="T", y=score, errorbar=book.interval, label=label, ax=ax)
    ax.axhline(0, color="black", lw=0.6)
    ax.set(title=network, xscale="log", xlabel="training time T (default epochs)")
    ax.set(ylabel="change in AUROC (points)")
book.label_marks(ax)
book.show(axes, rests_on=[about, about_resnets] if "kind" in table else about_resnets)

# %% [markdown] tags=["caption"]
# **On the DenseNets, ID and OOD AUROC part after about one epoch.** Changes are from the middle
# window, and each point averages the ERM checkpoints in half a decade of training time. Bands are
# 95% confidence intervals over backbones.

# %% [markdown]
# On the DenseNets, the two scores rise together until about one default epoch. Then ID gains
# another point, while OOD falls by two. The fall is clear and the rise before it is not
# significant, so this test as a whole fails. The ResNets rise and then stay flat. Probably their
# backbones were already fitted so closely to the training set that longer training has no ID
# accuracy left to gain. Whether a ten-epoch study sees a rise, a fall or neither thus depends on
# its learning rate and batch size.
#
# ## The answer
#
# On the DenseNets, ID and OOD performance are inversely correlated in both of the paper's senses:
# longer training trades OOD for ID performance, and diverse heads include models that make the
# opposite trade. Both effects are a few points in size, and we detect neither on the five ResNets,
# whose intervals leave room for a point or so. [The next chapter](selection.ipynb) asks why earlier
# studies did not see them.
