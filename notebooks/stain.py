# %% tags=["install"]
source = ""  # @param {type: "string"}
import importlib.util

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    assert source, "Set `source` to idood's git URL, or upload its wheel and give the file's name."
    package = f"{source}[train]" if source.endswith(".whl") else f"idood[train] @ git+{source}"
    get_ipython().run_line_magic("pip", f'install --quiet "{package}"')

# %% [markdown]
# # The spurious feature is the stain
#
# **Do the heads rely on colour, and do they generalise better if they cannot?**
#
# The paper attributes inverse correlations to spurious features, and leaves it to future work to
# see what the models rely on (Section 9). We made [our shift](tissue.ipynb) from colour, so we have
# a suspect, and can intervene on it. We do so twice: on the images, and on the features. The
# experiment uses the pilot DenseNets. We designed it after trials on backbones 0 to 3, so the
# tables also show the other six alone.

# %% tags=["parameters"]
# `study` may also be a run folder. `settings` changes a run, as in {"n_backbones": 2}.
study = "pcam-stain"  # @param ["pcam-stain", "camelyon17-stain"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
settings = {}  # @param {type: "raw"}

# %% tags=["hide-input"]
import pandas as pd
import seaborn as sns

from idood import companion as book

form = {"scale": scale, "train": train, "storage": storage}
table, about = book.load_study(study, form, needs=["ridge-without-16-stain"], **settings)

# %% [markdown]
# ## Recolouring alone reproduces the OOD drop
#
# We recolour held-out pink patches towards purple, by degrees, with a colour map that is fitted to
# unlabelled purple patches. The tissue stays as it is, so any change in a head's output is its
# response to colour.

# %%
erm = table.query("method == 'erm'")
columns = {degree: f"recoloured_{degree}_auroc" for degree in (0, 33, 67, 100)}
scores = 100 * erm.groupby(["backbone", "epoch"])[[*columns.values(), "ood_auroc"]].mean()
lost = scores.rsub(scores["recoloured_0_auroc"], axis=0).set_axis([*columns, "real"], axis=1)
first, last = lost.groupby("backbone").first(), lost.groupby("backbone").last()

ax = book.panels(height=2.6)
line = {"errorbar": book.interval, "marker": "o", "label": "recoloured pink patches"}
sns.lineplot(last[list(columns)].melt(), x="variable", y="value", **line, ax=ax)
ax.axhline(last["real"].mean(), color=book.RED, ls="--", label="real purple patches")
ax.set(xlabel="recolouring towards purple (%)", ylabel="AUROC lost (points)")
book.label_marks(ax)
book.show(ax, rests_on=about)

# %% [markdown] tags=["caption"]
# **Recoloured patches cost ERM heads as much AUROC as real purple patches do.** The heads are at
# their last epoch, and the band is a 95% confidence interval over backbones.

# %% [markdown]
# The loss grows with the degree of recolouring, and at full strength it meets the loss on the real
# OOD set. If longer training hurts because it uses colour more, the last epoch should also lose
# more to recolouring than the first.

# %%
harm = {
    "recoloured, last epoch": last[100],
    "real, last epoch": last["real"],
    "recoloured, last minus first": (last - first)[100],
    "real, last minus first": (last - first)["real"],
}
book.show_effects(pd.DataFrame(harm).rename_axis(columns="AUROC lost"), about)

# %% [markdown]
# It does, though the six backbones that we had not tried would not show that by themselves.
#
# Colour also explains how the diverse heads differ from one another. Recolouring moves a head's
# outputs. The mean of that move, its *offset*, shifts the threshold, and its *spread* scrambles the
# ranking. We correlate both with what happens on real purple patches. If colour had no part in it,
# the correlations would be zero.

# %%
pairs = {
    "offset, share called tumour": ["stain_offset", "ood_share_tumour"],
    "spread, OOD AUROC": ["stain_spread", "ood_auroc"],
    "recoloured AUROC, OOD AUROC": ["recoloured_100_auroc", "ood_auroc"],
    "ID AUROC, OOD AUROC": ["id_auroc", "ood_auroc"],
}
diverse = table.query("method == 'diverse'").groupby("backbone")
spearman = {
    name: diverse[pair].apply(lambda rows: rows.corr("spearman").iloc[0, 1])
    for name, pair in pairs.items()
}
book.show_effects(pd.DataFrame(spearman).rename_axis(columns="Spearman"), about, "+.2f", (-1, 1))

# %% [markdown]
# A head's response to recolouring predicts both its OOD threshold and its OOD ranking. Among these
# heads, ID AUROC does not predict the OOD ranking.
#
# ## Removing a few stain directions recovers much of the loss
#
# Recolouring moves the features mostly along a few directions, which we find by a singular value
# decomposition. We project a growing number of them out, fit [converged heads](front.ipynb) on what
# is left, and choose their penalty by ID AUROC. The control removes as many random directions.
# Removing the features' own principal axes instead would be no fair control, because that destroys
# the ID score.

# %%
paths = table[table["penalty"].notna()].fillna({"removed": "none"}).astype({"directions": int})
best = paths.loc[paths.groupby(["backbone", "removed", "directions", "seed"])["id_auroc"].idxmax()]
auroc = 100 * best.pivot_table(["id_auroc", "ood_auroc"], "backbone", ["removed", "directions"])
id_gain, ood_gain = (auroc[s].sub(auroc[s, "none", 0], axis=0) for s in ("id_auroc", "ood_auroc"))

ax = book.panels(height=2.8)
for label, gain, colour in (
    ("OOD, stain removed", ood_gain["stain"], book.RED),
    ("ID, stain removed", id_gain["stain"], book.BLUE),
    ("OOD, random removed", ood_gain["random"], book.GREY),
):
    line = {"color": colour, "label": label, "errorbar": book.interval}
    sns.lineplot(gain.melt(), x="directions", y="value", marker="o", **line, ax=ax)
ax.set(xscale="log", xlabel="directions removed, of 1,024", ylabel="change in AUROC (points)")
ax.set_xticks(counts := ood_gain["stain"].columns, counts)
book.label_marks(ax)
book.show(ax, rests_on=about)

# %% [markdown] tags=["caption"]
# **Removing stain directions gains several points OOD for about one point ID.** Bands are 95%
# confidence intervals over backbones.

# %% [markdown]
# The OOD line climbs until about eight directions, and then levels off, while the ID line sinks
# slowly. Random directions change nothing. Our trials had pointed to 64 directions, so only the
# other six backbones test that number fairly. We also ask whether the removal shrinks [the cost of
# choosing by ID](selection.ipynb) along the path, as it should if it removed the trade-off.

# %%
count = min(64, counts.max())
stain, random = (
    book.choosing_costs(rows, "backbone", auroc=True)["cost of choosing by ID"]
    for rows in (
        paths.query("directions == @count and removed == 'stain'"),
        paths.query("directions == @count and removed == 'random'"),
    )
)
leads = {
    "OOD AUROC": ood_gain["stain", count] - ood_gain["random", count],
    "ID AUROC": id_gain["stain", count] - id_gain["random", count],
    "cost of choosing by ID": stain - random,
}
book.show_effects(pd.DataFrame(leads).rename_axis(columns="stain minus random"), about)

# %% [markdown]
# The gain holds on those six. The change in the cost is not significant, and converged heads show
# [no clear trade-off](front.ipynb) to begin with. So we cannot say that removing the stain removes
# a trade-off.
#
# ## It recurs on fresh backbones, and reaches over half of the front
#
# We repeated the removal, with eight directions, on the fresh DenseNets and the ResNets. There we
# can compare it with [the front](front.ipynb), which needs OOD labels. Both are measured from the
# converged head on all features.

# %%
fresh = book.stack(book.load_study("pcam-front"), book.load_study("pcam-front-resnet18"))
networks, fresh = fresh["network"].unique(), fresh.set_index(["network", "backbone"])
front, plane = fresh.query("method == 'front'"), ["id_acc", "ood_acc"]
origin = front.query("alpha == 0")[plane]
removal = 100 * (fresh.query("directions == 8")[plane] - origin)
reach = {
    "stain removed, ID": removal["id_acc"],
    "stain removed, OOD": removal["ood_acc"],
    "top of the front, OOD": 100
    * (front["ood_acc"] - origin["ood_acc"]).groupby(level=[0, 1]).max(),
}
book.show_effects(pd.DataFrame(reach).loc[networks].rename_axis(columns="change in accuracy"))

# %% [markdown]
# Without any OOD label, the removal gains about ten points on the DenseNets, which is two thirds of
# what the front reaches, and costs next to nothing ID. On the ResNets it gains nearly as much, for
# about two points ID.
#
# ## The answer
#
# The heads rely on the stain, and eight directions of the features carry most of the harm. This is
# the kind of task knowledge that the paper recommends adding. It needs no OOD labels, but it does
# need OOD images and knowledge of what shifts. Recolouring also imitates only colour: purple
# patches may also differ in their tissue. [The next chapter](choosing.ipynb) asks what to do when
# we do not know.
