# %% tags=["install"]
source = ""  # @param {type: "string"}
import importlib.util

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    assert source, "Set `source` to idood's git URL, or upload its wheel and give the file's name."
    package = f"{source}[train]" if source.endswith(".whl") else f"idood[train] @ git+{source}"
    get_ipython().run_line_magic("pip", f'install --quiet "{package}"')

# %% [markdown]
# # The attainable front
#
# **Does high OOD accuracy require giving up ID accuracy, and how much?**
#
# The paper says that it sometimes does. Sampling models cannot show that, because a model that is
# best at both may never have been sampled. [The last chapter](shift.ipynb) fitted the best
# compromise directly, by minimising
#
# $$(1 - \alpha) \times \text{ID loss} + \alpha \times \text{OOD loss}$$
#
# over linear heads. Here we examine that front on the backbones of [the main
# experiment](main_result.ipynb), and place the paper's heads against it. We use twelve values of
# $\alpha$. The losses are cross-entropies with an L2 penalty that is chosen by ID loss, so $\alpha
# = 0$ is ERM trained to convergence. The other heads use OOD labels, which makes them a yardstick
# and not a method. `idood.trace_front` fits them on your own features.

# %% tags=["parameters"]
# `study` may also be "camelyon17-ridge", or a run folder. `settings` changes a run.
study = "pcam-front"  # @param ["pcam-front", "camelyon17-front"] {allow-input: true}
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
if "-ridge" in study:
    ridge, about_ridge = book.load_study(study, form, needs=["ridge"], **settings)
    table, about = book.load_study("pcam-front")
else:
    table, about = book.load_study(study, form, needs=["front"], **settings)
    ridge, about_ridge = book.load_study("pcam-ridge")

resnets, about_resnets = book.load_study("pcam-front-resnet18")
models = book.stack((table, about), (resnets, about_resnets))
unit, plane = ["network", "backbone"], ["id_acc", "ood_acc"]

# %% [markdown]
# ## The front rises far above the paper's heads

# %%
axes = book.panels(2, height=3.4)
for ax, (network, rows) in zip(axes, models.groupby("network", sort=False), strict=True):
    rows = rows[rows["backbone"] == rows["backbone"].iloc[0]].assign(**100 * rows[plane])
    for method, colour in (("diverse", book.GREY), ("erm", book.RED)):
        if len(heads := rows[rows["method"] == method]):
            book.cloud(ax, heads["id_acc"], heads["ood_acc"], colour, method)
    front = rows.query("method == 'front' and alpha < 1").set_index("alpha")[plane]
    ax.plot(front["id_acc"], front["ood_acc"], "o-", ms=4, color=book.BLUE, label="front")
    ax.plot(*front.loc[0], "s", color="black", label="α = 0")
    ax.set(title=network, xlabel="ID accuracy (%)", ylabel="OOD accuracy (%)")
book.label_marks(ax)
book.show(axes, rests_on=[about, about_resnets], name="front")

# %% [markdown] tags=["caption"]
# **The front rises almost vertically from ERM, and turns left only near its top.** Each panel is
# the first backbone of its network, with α from 0 to 0.9. The shaded regions hold 50% and 95% of
# the diverse heads.

# %% [markdown]
# On the DenseNet, the falling line of the main experiment lies at the foot of the front. The
# diverse heads move up only by moving left, and stay well below the front's top. Yet at nearly
# ERM's own ID accuracy, both backbones have heads that are far better OOD. SGD does not find them,
# because the training data gives it no reason to.
#
# ## Most of the gain is free
#
# The *OOD gap* is the ID score minus the OOD score at $\alpha = 0$. As before, a gain is *free* if
# it costs under half a point ID. We call the further gain *priced*. What is *not reached* is
# negative if the front more than closes the gap.


# %%
def split_of_gap(method, id_column="id_acc", ood_column="ood_acc"):
    """In points, with a row for each backbone."""
    rows = models.query("method == @method").set_index(unit)
    id_score, ood = 100 * rows[id_column], 100 * rows[ood_column]
    id_start, ood_start = (score[rows["alpha"] == 0] for score in (id_score, ood))
    cost, gain = id_start.reindex(rows.index) - id_score, ood - ood_start.reindex(rows.index)
    gains = pd.DataFrame({"free": gain.where(cost < 0.5), "best": gain})
    gains = gains.groupby(unit, sort=False).max()
    gap, free, best = id_start - ood_start, gains["free"], gains["best"]
    return pd.DataFrame(
        {"OOD gap": gap, "free": free, "priced": best - free, "not reached": gap - best}
    )


gaps = split_of_gap("front")
book.show_effects(gaps.rename_axis(columns="points of accuracy"), spec="z.1f")

# %% [markdown]
# About 13 points of accuracy are free on both networks, and only the last two have a price.
# Together they close the DenseNets' whole gap, and leave over a third of the ResNets'. So on these
# features, ERM's low OOD accuracy is mostly underspecification, with a small trade-off on top. The
# front is what 2,290 OOD labels attain, and is not an upper bound.
#
# Three things could flatter it. The gain might be only a better threshold, so we repeat it in
# AUROC. Fitting and scoring use different patches of the same slides, so we also score on the OOD
# validation set, which comes from other slides. And the best of twelve heads gains a little by
# chance, as might any further labels, so we run two controls. With *no shift*, half of the ID test
# set plays the part of the OOD set. With *ID labels*, the heads get more ID examples in the place
# of OOD ones.

# %%
checks = {
    "free gain in AUROC": split_of_gap("front", "id_auroc", "ood_auroc")["free"],
    "free gain, OOD validation": split_of_gap("front", ood_column="ood_val_acc")["free"],
    "largest gain, no shift": split_of_gap("front-no-shift").eval("free + priced"),
    "largest gain, ID labels": split_of_gap("front-id-labels").eval("free + priced"),
}
book.show_effects(pd.DataFrame(checks).rename_axis(columns="points"), spec="z.1f")

# %% [markdown]
# In AUROC, about half of the DenseNets' free gain remains, and nearly all of the ResNets'. On other
# slides, the gain in accuracy is seven to eight points. Neither control gains as much as one.
#
# ## The foot of the front follows the square-root law
#
# [The theory](theory.ipynb) says that a small increase $\varepsilon$ in ID loss buys a decrease of
# about $\sqrt{2 \varepsilon \, g^\top H^{-1} g}$ in OOD loss, where $g$ is the OOD gradient and $H$
# the ID Hessian at $\alpha = 0$. We compare that prediction with what the heads gain, in the
# penalised losses that they minimise.

# %%
law = models.query("method == 'front' and alpha in [0.001, 0.01, 0.03, 0.1]")
ratios = law.assign(ratio=law.eval("law_predicted / law_gain"))
ratios = ratios.pivot_table("ratio", unit, "alpha", sort=False).rename(columns="α = {}".format)
book.show_effects(ratios.rename_axis(columns="predicted ÷ measured"), spec=".2f")

# %% [markdown]
# The law is accurate to a few percent at the foot, and about a quarter too high at $\alpha = 0.01$.
# From there on it fails, because the OOD loss begins to level off.
#
# ## Part of ERM's decline is due to the optimiser
#
# The front shows what OOD labels can reach. We can also ask why ERM moves the wrong way without
# them. Is it that fitting the training data better does harm, or is it an accident of SGD, with its
# noise and constant learning rate? To remove the optimiser, we minimise cross-entropy plus an L2
# penalty exactly. A falling penalty lets a head fit more, as more epochs do, so these converged
# heads trace a path. For each of ERM's epochs, we read off that path's OOD AUROC at the same ID
# AUROC. This experiment uses the pilot DenseNets. We designed it after trials on backbones 0 to 3,
# so the tables also show the others alone.


# %%
def ood_changes(rows):
    erm = 100 * rows.query("method == 'erm'").groupby("epoch")[["id_auroc", "ood_auroc"]].mean()
    path = 100 * rows.query("method == 'ridge'")[["id_auroc", "ood_auroc"]]
    rising = path.loc[: path["id_auroc"].idxmax()]
    on_path = np.interp(erm["id_auroc"], rising["id_auroc"].cummax(), rising["ood_auroc"])
    both = pd.DataFrame({"SGD": erm["ood_auroc"], "converged heads": on_path})
    return both - both.iloc[0]


by_epoch = pd.concat({key: ood_changes(rows) for key, rows in ridge.groupby("backbone")})
ax = book.panels(height=2.4)
for label, colour in (("SGD", book.RED), ("converged heads", book.BLUE)):
    line = {"errorbar": book.interval, "color": colour, "label": label}
    sns.lineplot(by_epoch.reset_index(), x="epoch", y=label, **line, ax=ax)
ax.axhline(0, color="black", lw=0.6)
ax.set(xlabel="ERM's epoch", ylabel="change in OOD AUROC (points)")
book.label_marks(ax)
book.show(ax, rests_on=about_ridge)

# %% [markdown] tags=["caption"]
# **For the same gain in ID AUROC, SGD loses more OOD than converged heads do.** Bands are 95%
# confidence intervals over backbones.

# %%
changes = by_epoch.groupby(level=0).last()
changes["SGD minus converged"] = changes["SGD"] - changes["converged heads"]
book.show_effects(changes.rename_axis(columns="change in OOD AUROC"), about_ridge)

# %% [markdown]
# Both lines fall, and SGD's falls about twice as far. The bands overlap, but the difference within
# each backbone is clear. The converged heads' own loss cannot be told from zero.
#
# Finally, if the heads were merely overfitting a small training set, more data would shrink the
# harm. We fit the path on samples of the training patches, and take [the cost of choosing by
# ID](selection.ipynb) along each.

# %%
paths = ridge[ridge["penalty"].notna()]
each_path = paths.groupby(["backbone", "train_rows", "seed"])
by_validation, by_id = (
    100 * paths.loc[each_path[column].idxmax()].pivot_table("ood_auroc", "backbone", "train_rows")
    for column in ("ood_val_auroc", "id_auroc")
)
costs = (by_validation - by_id).rename(columns="{:,.0f} patches".format)
book.show_effects(costs.rename_axis(columns="cost in OOD AUROC"), about_ridge)

# %% [markdown]
# Thirty times as much data does not shrink the cost, as the paper expects. It is a weak test, since
# the converged heads show no clear trade-off for more data to cure.
#
# ## The answer
#
# The highest OOD accuracy does cost ID accuracy, but on this shift the trade-off concerns only the
# last two points. Most of the gap could be closed for nothing, if we knew which features to
# distrust. [The next chapter](stain.ipynb) identifies them.
