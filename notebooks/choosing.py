# %% tags=["install"]
source = ""  # @param {type: "string"}
import importlib.util

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    assert source, "Set `source` to idood's git URL, or upload its wheel and give the file's name."
    package = f"{source}[train]" if source.endswith(".whl") else f"idood[train] @ git+{source}"
    get_ipython().run_line_magic("pip", f'install --quiet "{package}"')

# %% [markdown]
# # Choosing a model
#
# **If ID accuracy is a poor guide, what should we select by?**
#
# The paper ends on this question (Section 9). The answer depends on how many labelled OOD examples
# we can get, so we start with none.

# %% tags=["parameters"]
# `study` may also be a run folder. `settings` changes a run, as in {"n_backbones": 2}.
study = "pcam-choice"  # @param ["pcam-choice", "camelyon17-choice"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
settings = {}  # @param {type: "raw"}

# %% tags=["hide-input"]
import pandas as pd
import seaborn as sns

from idood import companion as book

form = {"scale": scale, "train": train, "storage": storage}
table, about = book.load_study(study, form, needs=["best ID"], **settings)
probes, about_probes = book.load_study("pcam-confounded-choice")
name = "stain shift" if about["label"] == "pcam-choice" else about["label"]

# %% [markdown]
# ## Without labels, only knowledge of the shift helps much
#
# We test six rules against the usual one, which picks the checkpoint with the best ID accuracy.
#
# | rule | picks the checkpoint with | needs |
# |---|---|---|
# | early stopping | the best ID accuracy among the first epoch's | nothing |
# | class shares | OOD predictions whose class shares are nearest to those ID | OOD inputs |
# | average confidence | the highest mean confidence on OOD inputs | OOD inputs |
# | thresholded confidence | most OOD inputs above a confidence set on ID data | OOD inputs |
# | agreement-on-the-line | the best OOD accuracy, as inferred from how models agree | OOD inputs |
# | shifted validation | the best accuracy on recoloured ID patches | OOD inputs, a known shift |
#
# Each rule picks among one seed's checkpoints: either [the heads](main_result.ipynb) on a pilot
# DenseNet, or [the probes](other_datasets.ipynb) of the stain shortcut. It sees 1,000 unlabelled
# OOD patches, of which between 10% and 90% are tumour. Its pick is scored on the other OOD patches,
# weighted to the same share. The shortcut is thus scored on average accuracy here, and not on its
# worst group, so much less is at stake than in Figure 12. It has only one backbone, so its
# intervals are over seeds, and understate the uncertainty.


# %%
def gains_of(picks):
    """Each pick's OOD accuracy minus the best ID checkpoint's, averaged within each repeat."""
    trial = ["backbone", "seed", "head"]
    usual = picks.query("rule == 'best ID'")
    guess = usual.assign(rule="commoner class", ood_acc=0.5 + (usual["prevalence"] - 0.5).abs())
    baseline = usual.set_index(trial)["ood_acc"].rename("baseline")
    picks = pd.concat([picks, guess]).join(baseline, on=trial)
    picks["gain"] = 100 * (picks["ood_acc"] - picks["baseline"])
    picks["repeat"] = picks["backbone" if picks["backbone"].nunique() > 1 else "seed"]
    return picks.groupby(["rule", "labels", "prevalence", "repeat"], sort=False)["gain"].mean()


gains = {name: gains_of(table), "stain shortcut": gains_of(probes)}
gains = pd.concat(gains, names=["shift"]).reset_index()
unlabelled = gains.query("labels == 0 and rule not in ['best ID', 'commoner class']")
means = unlabelled.groupby(["shift", "rule", "prevalence"])["gain"].transform("mean")
is_worst = means == means.groupby([unlabelled["shift"], unlabelled["rule"]]).transform("min")
cases = {"balanced classes": unlabelled.query("prevalence == 0.5")}
cases["the worst share of tumour"] = unlabelled[is_worst]

axes = book.panels(2, height=3, sharey=True)
for ax, (title, rows) in zip(axes, cases.items(), strict=True):
    dots = {"errorbar": book.interval, "ls": "none", "dodge": 0.4, "ms": 4, "lw": 1.3}
    sns.pointplot(rows, x="gain", y="rule", hue="shift", order=rows["rule"].unique(), **dots, ax=ax)
    ax.axvline(0, color="black", lw=0.6)
    ax.set(title=title, xlabel="OOD accuracy gained over choosing by ID (points)", ylabel="")
book.label_marks(ax)
book.show(axes, rests_on=[about, about_probes])

# %% [markdown] tags=["caption"]
# **No rule without OOD labels gains much under both shifts.** A random pick shows what knowing
# nothing gains, and the oracle the most that any pick could. Bars are 95% confidence intervals.

# %% [markdown]
# On the left, two rules gain about four points under the stain shift, and nothing under the
# shortcut. They are the two that use knowledge: shifted validation knows the shift, and matching
# class shares assumes that the classes stay balanced. The right panel shows the price of a wrong
# assumption. Matching class shares, and early stopping under the shortcut, can each lose over ten
# points. The rules that use confidence or agreement gain about a point at best.

# %%
balanced = cases["balanced classes"].pivot_table("gain", ["shift", "repeat"], "rule", sort=False)
book.show_effects(balanced.rename_axis(columns="gain on balanced classes"))

# %% [markdown]
# We designed this comparison after trials on four of the ten pilots. Early stopping is the one rule
# that we repeated on the fresh backbones, where it gains clearly on the DenseNets and not on the
# ResNets.

# %%
studies = [book.load_study("pcam-front"), book.load_study("pcam-front-resnet18")]
fresh = book.stack(*studies)
networks, unit = fresh["network"].unique(), ["network", "backbone"]

erm = fresh.query("method == 'erm'")
is_best = erm["id_acc"] == erm.groupby(unit)["id_acc"].transform("max")
usual = 100 * erm[is_best].groupby(unit, sort=False)["ood_acc"].mean()
early = 100 * erm.query("epoch == 1").groupby(unit, sort=False)["ood_acc"].mean() - usual
book.show_effects(early.to_frame("stopping after one epoch").rename_axis(columns="gain"))

# %% [markdown]
# ## With a few labels, fit rather than select
#
# We now draw labelled patches from the OOD validation set, which comes from other slides than the
# OOD test set. We can *select* with them, taking the best of one seed's 250 ERM and diverse
# checkpoints. Or we can *fit* a new head with them, either at $\alpha = 0.1$ on [the
# front](front.ipynb), or by pooling them with the training set, which gives every example the same
# weight.

# %%
uses = {"front-fit": "fit, α = 0.1", "front-pool": "fit, pooled", "front-select": "select"}
scores = 100 * fresh.pivot_table(["id_acc", "ood_acc"], [*unit, "labels"], "method", sort=False)
by_labels = scores["ood_acc"].rename(columns=uses).sub(usual, axis=0).loc[networks].reset_index()

axes = book.panels(2, height=2.7, sharey=True)
for ax, (network, rows) in zip(axes, by_labels.groupby("network", sort=False), strict=True):
    for use, colour in zip(uses.values(), (book.BLUE, book.GREEN, book.RED), strict=True):
        sns.lineplot(rows, x="labels", y=use, errorbar=None, marker="o", c=colour, label=use, ax=ax)
    ax.axhline(0, color="black", lw=0.6)
    ax.set(title=network, xscale="log", xlabel="OOD labels", ylabel="OOD accuracy gained (points)")
    ax.set_xticks([10, 100, 1000], ["10", "100", "1,000"])
book.label_marks(ax)
book.show(axes, rests_on=[metadata for _, metadata in studies])

# %% [markdown] tags=["caption"]
# **Fitting with a few OOD labels gains more than selecting with them.** Gains are over the best ID
# checkpoint of ERM, and are means over the fresh backbones. The table below has the intervals.

# %%
lead = scores.xs("front-fit", axis=1, level=1) - scores.xs("front-select", axis=1, level=1)
fitted = by_labels.pivot_table("fit, α = 0.1", unit, "labels", sort=False)
effects = {
    "gain from fitting": fitted,
    "fit minus select, OOD": lead["ood_acc"].unstack(),
    "fit minus select, ID": lead["id_acc"].unstack(),
}
effects = pd.concat({key: rows[[10, 100, 1000]] for key, rows in effects.items()}, axis=1)
book.show_effects(effects.rename(columns=int, level=1).rename_axis(columns=["points", "labels"]))

# %% [markdown]
# The blue line is the highest until a thousand labels, where pooling catches up. From 100 labels,
# fitting is clearly ahead of selecting, both OOD and ID, on both networks. With ten it is ahead on
# average, but its OOD lead on the DenseNets is uncertain. Better candidates would favour selecting,
# and we tested fitting under the stain shift only.
#
# Without access to features, one can still select, or keep the best ID checkpoint and refit only
# its threshold. Here are both with 100 labels. Where one class is rare, accuracy is cheap, so the
# control is to call every patch the commoner class.

# %%
budget = min(100, table["labels"].max())
few = gains.query("(labels == @budget or rule == 'commoner class') and prevalence in [0.1, 0.5]")
few = few.pivot_table("gain", ["shift", "repeat"], ["prevalence", "rule"], sort=False)
few = few.drop(columns=(0.5, "commoner class")).sort_index(axis=1)
few = few.rename(columns="{:.0%}".format, level=0)
book.show_effects(few.rename_axis(columns=["tumour", "gain"]))

# %% [markdown]
# On balanced classes, selecting gains under both shifts, and a new threshold under only one. Where
# tumour is rare, a new threshold gains far more, but no more than ignoring the image. Accuracy
# is then the wrong score, and one should select by AUROC or class-balanced accuracy.
#
# ## The answer
#
# This advice rests on one dataset and two shifts. In every case, score each epoch on all the
# distributions that you have, do not filter by ID accuracy before comparing methods, and report the
# rule that chose the model.
#
# **With no OOD labels,** use what you know about the shift. If you can imitate it, [remove it from
# the features](stain.ipynb), or select on validation data that you have shifted. If you are sure
# that the class shares stay as they are ID, select the checkpoint that reproduces them. If you know
# neither, keep the best ID checkpoint, and treat its OOD accuracy as unknown. It may be poor, but
# no other rule beat it under both shifts. `idood.choose` shows what each rule would pick in your
# own runs.
#
# **With a hundred,** refit the last layer, and give those examples a tenth of the loss ($\alpha =
# 0.1$). If you cannot refit, select on them. A hundred labels measure an accuracy only to within
# about ten points, so do not also report a score on them.
#
# **With a thousand,** trace the front with `idood.trace_front`, which fits on one half and scores
# on the other. Its shape tells you whether there is a price to pay, and lets you choose how much of
# it to pay. Simply pooling the examples with the training set now does about as well.
