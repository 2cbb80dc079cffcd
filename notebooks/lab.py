# %% tags=["install"]
source = ""  # @param {type: "string"}
import importlib.util

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    assert source, "Set `source` to idood's git URL, or upload its wheel and give the file's name."
    package = f"{source}[train]" if source.endswith(".whl") else f"idood[train] @ git+{source}"
    get_ipython().run_line_magic("pip", f'install --quiet "{package}"')

# %% [markdown]
# # The lab
#
# **What happens to the trade-off when you change λ, the learning rate or the shift?**
#
# This chapter reruns [the experiment](main_result.ipynb) of the paper's Section 3 live, so that you
# can predict the effect of a change and then try it. To save hours of training, the backbone is a
# frozen ResNet-18 that was trained on ImageNet. The notebook takes a few minutes on a CPU, and
# downloads 120 MB of patches and 47 MB of weights. Open it in Jupyter or
# [Colab](../book/reference/colab.md), where its first cell installs idood.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import timm
import torch
from tqdm import tqdm

import idood
from idood import companion as book
from idood import examples

# %% [markdown]
# ## The features are computed only once
#
# We pass a sample of the [pink and purple patches](tissue.ipynb) through the backbone. This is the
# slow step. Every experiment after it takes seconds.

# %% tags=["download"]
patches = examples.patches().query("stain != 'unclear'")
patches = patches.sample(16_000, random_state=0, ignore_index=True)
backbone = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
mean, std = (torch.tensor(backbone.pretrained_cfg[name]) for name in ("mean", "std"))


@torch.no_grad()
def embed(files):
    pixels = torch.tensor(np.stack([plt.imread(file) for file in files])) / 255
    return backbone(((pixels - mean) / std).permute(0, 3, 1, 2))


batches = np.array_split(patches["file"].to_numpy(), len(patches) // 100)
features = torch.cat([embed(files) for files in tqdm(batches)]).numpy()

# %% [markdown]
# A shift such as "pink to purple" names a source stain and a target stain. We cut the patches at
# random into four quarters. Source patches in the first two quarters are for training, and those in
# the third are the ID test set. Target patches in the last quarter are the OOD test set.
#
# One experiment trains an ERM head and the diverse heads for ten epochs, with each of five seeds.
# It also traces [the attainable front](front.ipynb), by fitting heads to (1 − α) × ID loss + α ×
# OOD loss for α from 0 to 0.7.


# %%
def experiment(shift="pink to purple", **settings):
    source, target = (patches["stain"] == stain for stain in shift.split(" to "))
    quarter = patches.index % 4
    masks = {
        "train": source & (quarter < 2),
        "id": source & (quarter == 2),
        "ood": target & (quarter == 3),
    }
    splits = {name: (features[mask], patches["label"][mask]) for name, mask in masks.items()}
    heads = idood.train_heads(**splits, **settings, n_seeds=5, standardise=True, progress=False)
    alphas = [0, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7]
    front = idood.trace_front(**splits, alphas=alphas, progress=False)
    table = pd.concat([heads, front], ignore_index=True)
    return table.assign(ID=100 * table["id_auroc"], OOD=100 * table["ood_auroc"])


# %% [markdown]
# ## With the default settings, longer training costs OOD AUROC
#
# The next cell is the form that you will change, in which `diversity_weight` is λ. After each
# change, run it and the three code cells that follow.

# %% tags=["parameters"]
shift = "pink to purple"  # @param ["pink to purple", "purple to pink", "pink to pink"]
diversity_weight = 10.0  # @param {type: "number"}
learning_rate = 0.001  # @param {type: "number"}
n_heads = 24  # @param {type: "integer"}

# %%
table = experiment(
    shift, diversity_weight=diversity_weight, learning_rate=learning_rate, n_heads=n_heads
)


# %%
def draw(table, title, ax):
    erm, diverse, front = (table[table["method"] == name] for name in ("erm", "diverse", "front"))
    book.cloud(ax, diverse["ID"], diverse["OOD"], book.GREY, "diverse heads")
    path = erm.groupby("epoch")[["ID", "OOD"]].mean()
    ax.plot(path["ID"], path["OOD"], color=book.RED, label="ERM, epochs 1 to 10")
    book.add_arrows(ax)
    ax.plot(front["ID"], front["OOD"], ".-", color="black", lw=1, label="attainable front")
    ax.set(title=title, xlabel="ID AUROC (%)", ylabel="OOD AUROC (%)")
    book.label_marks(ax)


ax = book.panels(height=3.5)
draw(table, f"{shift}, λ = {diversity_weight:g}, learning rate {learning_rate:g}", ax)
source = "PatchCamelyon under an ImageNet ResNet-18, trained in this notebook"
book.show(ax, rests_on="related real data", source=source)

# %% [markdown] tags=["caption"]
# **With the default settings, ERM moves right and down, far below the top of the front.** The arrow
# is ERM's mean over seeds, and the shaded regions hold 50% and 95% of the diverse heads. The front
# runs from α = 0, at its lower right, to α = 0.7.


# %%
def effects(table):
    """A row for each seed, in points of AUROC."""
    means = table.groupby(["method", "epoch", "seed"])[["ID", "OOD"]].mean()
    change = means.loc["erm", 10] - means.loc["erm", 1]
    lead = means.loc["diverse", 10] - means.loc["erm", 10]
    change = change.add_prefix("ERM, last epoch minus first, ")
    lead = lead.add_prefix("diverse minus ERM, last epoch, ")
    return change.join(lead).rename_axis(columns="points of AUROC")


book.show_effects(effects(table))

# %% [markdown]
# From its first epoch to its last, ERM gains more than a point ID and loses nearly three OOD. The
# average diverse head ends five points behind ERM on ID data, and no better OOD. The front rises
# almost vertically before it turns left, so these features allow about five more points OOD at
# almost no ID cost, if one has OOD labels to fit.
#
# The intervals in this chapter are over seeds, with one backbone and one sample of patches, so they
# understate the uncertainty. Patches of one slide can also fall in different quarters, which
# flatters the ID scores and the front.
#
# ## Exercises
#
# For each exercise, write down your prediction, and then change that one field of the form. Restore
# it before the next. The solutions are at the end of the notebook.
#
# 1. **Set λ to 0, and then to 1.** Predict where the grey cloud will lie each time. Will the cloud
#    at λ = 1 lie on the straight line between those at 0 and at 10?
# 2. **Make the learning rate ten times smaller.** Predict the direction of ERM's arrow, and where
#    it will end.
# 3. **Choose "pink to pink".** Predict the direction of the arrow, and the height of the front. Why
#    is this experiment worth running?
# 4. **Choose "purple to pink".** The two stains are as far apart as before. Predict whether the
#    arrow and the front keep their shapes.
#
# To go further, give `timm.create_model` another backbone, or pass `similarity="cosine"` to
# `experiment` to try [another diversity loss](gradient.ipynb). To change the dataset, continue with
# [your own data](your_data.ipynb).
#
# ## Solutions
#
# Stop here until you have made your predictions. The cell below runs each exercise with the other
# settings at their defaults.

# %%
exercises = {
    "λ = 0": {"diversity_weight": 0},
    "λ = 1": {"diversity_weight": 1},
    "learning rate 0.0001": {"learning_rate": 0.0001},
    "pink to pink": {"shift": "pink to pink"},
    "purple to pink": {"shift": "purple to pink"},
}
solutions = {title: experiment(**change) for title, change in exercises.items()}


def effects_of(*titles):
    return pd.concat({title: effects(solutions[title]) for title in titles})


def side_by_side(*titles):
    axes = book.panels(len(titles), height=2.8, sharex=True, sharey=True)
    for ax, title in zip(axes, titles, strict=True):
        draw(solutions[title], title, ax)
    return axes


# %% [markdown]
# ### Solution 1

# %%
axes = side_by_side("λ = 0", "λ = 1")
book.show(axes, rests_on="related real data", source=source)

# %% [markdown] tags=["caption"]
# **A weak diversity loss lifts the heads above ERM's last epoch.** The arrow and the front do not
# depend on λ.

# %%
book.show_effects(effects_of("λ = 0", "λ = 1"))

# %% [markdown]
# With λ = 0, a diverse head is just another ERM head, so the cloud collapses onto ERM's path. With
# λ = 1, the average diverse head gives up about two points ID and gains three OOD, which is the
# trade that the paper describes. At λ = 10 that gain was gone, so the cloud moves along an arc and
# not a line. The heads at λ = 1 lie near ERM's first epoch, however, so stopping early would have
# gained about as much.
#
# ### Solution 2

# %%
book.show_effects(effects_of("learning rate 0.0001"))

# %% [markdown]
# Both scores now rise, by seven points or more. Ten epochs at this rate go about as far as one did
# before, so if you make this change in the form, the new arrow ends where the old one began. The
# two are stretches of one curve that rises and then falls, and a study finds a trade-off only if it
# trains past the peak.
#
# ### Solutions 3 and 4

# %%
axes = side_by_side("pink to pink", "purple to pink")
book.show(axes, rests_on="related real data", source=source)

# %% [markdown] tags=["caption"]
# **Without a shift the front has no height, and with the reverse shift ERM improves on both
# scores.** In the left panel, the "OOD" test set is a second sample of pink patches.

# %%
book.show_effects(effects_of("pink to pink", "purple to pink"))

# %% [markdown]
# From pink to pink, both axes measure the same thing, so they rise together. The front gains almost
# nothing, and at large α it slips on both axes, because it then rests mainly on the few patches of
# the "OOD" set. This is the control: it shows that the procedure does not produce a trade-off by
# itself. The two pink test sets differ by more than a point of AUROC, which shows how large their
# sampling error is.
#
# From purple to pink, ERM gains about two points on both scores, so the trade-off along training is
# gone, although the two stains are the same. There are only about half as many purple patches to
# train on, so ten epochs are also fewer steps, and this run may not have reached its peak. The
# front keeps its shape: it rises steeply, and then turns left.
#
# ## The answer
#
# On one set of features, ID and OOD AUROC move together or apart depending on λ, the learning rate
# and the direction of the shift. The front is steadier. In both directions, it shows that several
# points of OOD AUROC are nearly free, and that any further gain costs ID AUROC.
