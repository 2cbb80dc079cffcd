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
# # The attainable front
#
# **Does high OOD accuracy require giving up ID accuracy, and how much?**
#
# The paper says that it sometimes does. Sampling models cannot show that, because a model that is
# best at both may never have been sampled. But we can fit the best compromise directly. On each
# backbone's frozen features, we minimise
#
# $$(1 - \alpha) \times \text{ID loss} + \alpha \times \text{OOD loss}$$
#
# over linear heads. At $\alpha = 0$ this is ERM, trained to convergence, and as $\alpha$ grows the
# heads trace the *attainable front*. They use OOD labels, so they are a yardstick and not a method.
# Each half of the OOD test set is scored by heads that were fitted on the other half.
# `idood.trace_front` does the same on your own features.

# %% tags=["parameters"]
# `study` may also be a run folder. With `train`, it is trained at `scale`; without, it is loaded.
# In Colab, take the scale `colab`, with /content/drive/MyDrive/idood as `storage` to resume from.
study = "pcam-front"  # @param ["pcam-front", "camelyon17-front"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
# A setting left as None is the study's own.
n_backbones = None  # @param {type: "raw"}
n_seeds = None  # @param {type: "raw"}

# %% tags=["hide-input"]
import pandas as pd
import seaborn as sns

from idood import companion as book

first, about = book.load_study(study, globals())
second, about_second = book.load_study("pcam-front-resnet18", {})
table = pd.concat(
    [first.assign(network=about["study"]), second.assign(network="ResNet-18")], ignore_index=True
).replace({"network": {"pcam-front": "DenseNet-121"}})
table["backbone"] = table["network"] + ", " + table["backbone"].astype(str)
network = table.groupby("backbone")["network"].first()

# %% [markdown]
# ## ERM, the diverse heads and the front
#
# Backbones differ by many points OOD. To draw them together, we shift each backbone's heads so that
# its head at $\alpha = 0$ lies at the mean of those heads for its network.

# %%
names = {"acc": "accuracy", "auroc": "AUROC"}
scores = [f"{split}_{metric}" for metric in names for split in ("id", "ood")]
points = table.assign(**100 * table[scores])
origin = points.query("method == 'front' and alpha == 0").set_index("backbone")[scores]
shifts = (origin.groupby(network).transform("mean") - origin).loc[points["backbone"]].to_numpy()
aligned = points.assign(**points[scores] + shifts)

axes = book.panels(2, columns=1, height=3.2)
for ax, (name, rows) in zip(axes, aligned.groupby("network"), strict=True):
    front = rows.query("method == 'front' and alpha < 1").groupby("alpha")[scores].mean()
    erm_path = rows.query("method == 'erm'").groupby("epoch")[scores].mean()
    plane = {"x": "id_acc", "y": "ood_acc", "legend": False, "ax": ax}
    cloud = {"color": book.GREY, "s": 4, "lw": 0, "alpha": 0.2, "rasterized": True}
    sns.scatterplot(rows.query("method == 'diverse'"), **plane, **cloud, label="diverse heads")
    path = {"sort": False, "estimator": None, **plane}
    sns.lineplot(erm_path, **path, color=book.RED, lw=2, label="ERM's path")
    book.add_arrows(ax)
    sns.lineplot(front, **path, color=book.BLUE, marker="o", label="attainable front")
    for alpha in (0, 0.01, 0.1, 0.5, 0.9):
        place = front.loc[alpha, ["id_acc", "ood_acc"]]
        ax.annotate(f"α = {alpha}", place, (6, 3), textcoords="offset points", color=book.BLUE)
    ax.set(title=name, xlabel="ID accuracy (%)", ylabel="OOD accuracy (%)")
    ax.margins(x=0.18, y=0.08)
legend = ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
legend.legend_handles[0].set(alpha=1, sizes=[20])
book.show(
    axes,
    "ERM's path and the front are means over backbones. Each grey dot is one diverse head at one "
    "epoch. The head at α = 1 lies far to the left, and is not drawn.",
    alt="OOD against ID accuracy: a short path of ERM epochs, a cloud of diverse heads, and far "
    "above both, the front.",
    rests_on=[about, about_second],
    name="front",
)

# %% [markdown]
# In our record, the front rises almost vertically from ERM, and turns left only near its top. On
# the DenseNets, ERM's path runs down towards its foot, and the diverse heads fill the space below
# it, at a point or two less ID accuracy. On the ResNets, ERM hardly moves, and even the best
# diverse heads reach only about half of the front's height.
#
# ## What is free, what has a price, and what is out of reach
#
# The OOD gap is the ID score minus the OOD score at $\alpha = 0$. We call a gain *free* if it costs
# under half a point of ID, and *priced* if it costs more. The rest of the gap is not reached by any
# of these heads.


# %%
def split_of_gap(rows, metric):
    """For one front, in points."""
    id_score, ood = 100 * rows.sort_values("alpha")[[f"id_{metric}", f"ood_{metric}"]].to_numpy().T
    cost, gain = id_score[0] - id_score, ood - ood[0]
    free, gap = gain[cost < 0.5].max(), id_score[0] - ood[0]
    parts = {"OOD gap": gap, "free": free, "priced": gain.max() - free}
    return parts | {
        "ID cost of the best head": cost[gain.argmax()],
        "not reached": gap - gain.max(),
    }


def splits_of_gap(table, method, metric):
    fronts = table[table["method"] == method].groupby("backbone")
    return pd.DataFrame({name: split_of_gap(rows, metric) for name, rows in fronts}).T


def show_intervals(columns):
    """Each is a DataFrame with a row for each backbone."""
    texts = {
        name: rows.groupby(network).agg(lambda x: f"{book.interval(x):z.1f}").stack()
        for name, rows in columns.items()
    }
    book.show_table(pd.DataFrame(texts).rename_axis(["network", "points (95% CI)"]))


def by_network(values):
    """In words, the mean of each network's backbones, with its interval."""
    parts = [f"{book.interval(rows):z.1f} on {name}" for name, rows in values.groupby(network)]
    return " and ".join(parts)


gaps = {name: splits_of_gap(table, "front", metric) for metric, name in names.items()}
show_intervals(gaps)

# %% [markdown]
# In our record, about 13 points of accuracy are free on both networks, and only the last two have a
# price. That closes the DenseNets' whole gap, and leaves over a third of the ResNets'. The best
# head's ID cost overstates the price, because the top of the front is flat: in the figure, α = 0.5
# gains nearly as much for about one point. So on these features, ERM's low OOD accuracy is mostly
# *underspecification*. The front is what 2,290 OOD labels attain, and is not an upper bound.
#
# Taking the best of twelve heads gains a little even by chance, and so might any further labels. So
# we run two controls. With *no shift*, half of the ID test set plays the part of the OOD set. With
# *ID labels*, the heads are fitted with more ID examples in the place of OOD ones.

# %%
controls = {"no shift": "front-no-shift", "ID labels": "front-id-labels"}
best_gains = {
    name: pd.DataFrame(
        {
            f"largest gain, {label}": splits_of_gap(table, method, metric).eval("free + priced")
            for label, method in ({"OOD labels": "front"} | controls).items()
        }
    )
    for metric, name in names.items()
}
show_intervals(best_gains)

# %%
on_other_slides = table.assign(ood_acc=table["ood_val_acc"])
carried = splits_of_gap(on_other_slides, "front", "acc")["free"]
book.say(
    "Fitting and scoring use different patches of the same slides, which flatters the front. On "
    f"the OOD validation set, which is never fitted, the free gain is {by_network(carried)}."
)

# %% [markdown]
# ## How far one gets without OOD labels
#
# We compare each remedy with the usual choice, the ERM checkpoint with the best ID score. The last
# two rows need OOD labels, and give the scale. [Stain removal](stain.ipynb) projects out the
# directions in which recolouring moves the features.


# %%
def best_by(method, column):
    rows = points[points["method"] == method].dropna(subset=column)
    return rows[rows[column] == rows.groupby("backbone")[column].transform("max")]


def gains_over_usual(metric):
    picks = {
        "early stopping (first epoch)": points.query("method == 'erm' and epoch == 1"),
        "diverse head, best ID": best_by("diverse", f"id_{metric}"),
        "8 stain directions removed": points.query("directions == 8"),
        "64 stain directions removed": points.query("directions == 64"),
        "diverse head, best OOD validation": best_by("diverse", f"ood_val_{metric}"),
        "top of the front": best_by("front", f"ood_{metric}"),
    }
    ood = {name: rows.groupby("backbone")[f"ood_{metric}"].mean() for name, rows in picks.items()}
    usual = best_by("erm", f"id_{metric}").groupby("backbone")[f"ood_{metric}"].mean()
    return pd.DataFrame(ood).sub(usual, axis=0)


reach = {name: gains_over_usual(metric) for metric, name in names.items()}
show_intervals(reach)
means = {name: gain.groupby(network).mean() for name, gain in reach.items()}
shares = {
    name: gain.div(gain.pop("top of the front"), axis=0).stack() for name, gain in means.items()
}
book.show_table(pd.DataFrame(shares).rename_axis(["network", "share of the front"]), "{:z.0%}")
without_stain = points.query("directions == 8").set_index("backbone")["id_acc"]
stain_cost = by_network(origin["id_acc"] - without_stain)
book.say(f"In points of ID accuracy, removing 8 stain directions costs {stain_cost}.")

# %% [markdown]
# In our record, stain removal reaches over half of the front's accuracy on both networks, and on
# the DenseNets it costs almost nothing ID. Early stopping and the diverse heads reach about a fifth
# on the DenseNets, and nothing clear on the ResNets. With OOD labels to choose among them, the
# DenseNets' diverse heads reach half, from 24 times as many candidates as ERM has.
#
# ## With a few OOD labels, select or fit?
#
# We draw labelled patches from the OOD validation set, which comes from other slides, and score on
# the whole OOD test set. We can *select* the best of one seed's 250 ERM and diverse checkpoints
# with them. Or we can *fit* a head with them, either at $\alpha = 0.1$, or by pooling them with the
# training set, which gives every example the same weight.

# %%
uses = {"front-fit": "fit, α = 0.1", "front-pool": "fit, pooled", "front-select": "select"}
usual = best_by("erm", "id_acc").groupby("backbone")["ood_acc"].mean()
by_labels = points.pivot_table("ood_acc", ["backbone", "labels"], "method")[list(uses)]
by_labels = by_labels.sub(usual, axis=0, level="backbone").rename(columns=uses)

axes = book.panels(2, sharey=True)
line = {"errorbar": book.interval, "palette": [book.BLUE, book.RED, book.GREY], "dashes": False}
for ax, (name, rows) in zip(axes, by_labels.reset_index("labels").groupby(network), strict=True):
    sns.lineplot(rows.set_index("labels"), **line, legend=ax is axes[0], ax=ax)
    ax.axhline(0, color="black", lw=0.6)
    ax.set(title=name, xscale="log", xlabel="OOD labels", ylabel="gain in OOD accuracy (points)")
    ax.set_xticks([10, 100, 1000], ["10", "100", "1,000"])
axes[0].figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
axes[0].get_legend().remove()
book.show(
    axes,
    "The gain over the best ID checkpoint of ERM. Bands are 95% confidence intervals over "
    "backbones.",
    alt="For each network, three lines of OOD accuracy gained against the number of OOD labels.",
    rests_on=[about, about_second],
)

# %%
by_method = points.pivot_table(["id_acc", "ood_acc"], ["method", "backbone", "labels"])
fit_lead = by_method.loc["front-fit"] - by_method.loc["front-select"]
fit_lead = fit_lead.unstack().rename(columns="{:,.0f} labels".format, level="labels")
show_intervals({"fit minus select, OOD": fit_lead["ood_acc"], "and ID": fit_lead["id_acc"]})

# %% [markdown]
# In our record, it is better to fit than to select. From 100 labels, fitting at α = 0.1 is clearly
# ahead both ID and OOD, on both networks. With fewer labels it is ahead on average, but the OOD
# lead is uncertain on the DenseNets. Pooling gives a few labels too little weight, and catches up
# only at a thousand. The comparison holds for these candidates, and better ones would favour
# selecting.
#
# ## The foot of the front follows a square-root law
#
# [The theory](front_theory.ipynb) says that an ID loss of $\varepsilon$ buys an OOD loss of about
# $\sqrt{2 \varepsilon \, g^\top H^{-1} g}$, where $g$ is the OOD gradient and $H$ the ID Hessian at
# $\alpha = 0$. We compare that with what the heads gain, in the penalised losses that they
# minimise.

# %%
law = table.query("method == 'front' and alpha in [0.001, 0.003, 0.01, 0.03, 0.1, 0.5]")
ratios = law.assign(ratio=law.eval("law_predicted / law_gain")).groupby(["network", "alpha"])
book.say("Each entry is the predicted gain divided by the measured one, over backbones.")
book.show_table(ratios["ratio"].agg(["min", "median", "max"]))

# %% [markdown]
# In our record, the law is within 10% at α = 0.001, and typically 20% to 30% too high at α = 0.01.
# From α = 0.03 it no longer holds, because the OOD loss begins to level off.
#
# ## A reversed shortcut
#
# In [the shortcut study](shortcut.ipynb), the stain gives the label away in training, and the OOD
# score is the accuracy on the worst combination of label and stain. Here is the front of its
# probes' features. There is one backbone, so there are no intervals, and the control with no shift
# is scored as the ID set is.

# %%
shortcut, shortcut_about = book.load_study("pcam-confounded-front", {})
methods = {"OOD labels": "front"} | controls
parts = {name: splits_of_gap(shortcut, method, "acc").iloc[0] for name, method in methods.items()}
book.show_table(pd.DataFrame(parts).rename_axis("points"), "{:z.1f}")

# %% [markdown]
# In our record, this front is slanted: most of the gap has a price, and the worst group's best
# accuracy costs about 14 points ID. This is the pattern that the paper describes, though it rests
# on one backbone. The control with ID labels gains too, because this study's ID set has equally
# many examples of each group, and so adds many of the rare ones. [The linear
# model](front_theory.ipynb) gives a front in closed form.
