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
# # A shortcut in pictures
#
# **If the easy feature is right most of the time, what happens where it is wrong?**
#
# In Waterbirds, most water birds are shown on water and most land birds on land. The OOD score is
# the accuracy on the worst of the four combinations. The paper finds inverse correlations both
# for a linear probe on ResNet-50 and for the fine-tuned network.
#
# ## The experiment
#
# **Our record is not on Waterbirds.** We drew as many PatchCamelyon patches of each class, so that
# stain colour agrees with the label in 80% of them. The background of Waterbirds agrees in 95%, but
# our models [do not beat](../book/reference/data.md#room-to-show-an-effect) a stain that reliable.
# The ID score weights the four groups as in training; the paper does not say what it uses. To suit
# a CPU, we take the central 48 pixels of each patch, probe a ResNet-50 on standardised features,
# and fine-tune a ResNet-18. For selective mixup, a domain is a stain.
#
# [Five more datasets](other_datasets.ipynb) explains the methods and the verdicts.

# %% tags=["parameters"]
# `study` may also be a run folder. With `train`, it is trained at `scale`; without, it is loaded.
# In Colab, take the scale `colab`, with /content/drive/MyDrive/idood as `storage` to resume from.
study = "pcam-confounded"  # @param ["pcam-confounded", "waterbirds"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
download_from = ""  # @param ["", "mirror", "official"]
# A setting left as None is the study's own. `models` and `methods` are lists, such as
# ["resnet50-probe"] and ["erm", "mixup"].
models = None  # @param {type: "raw"}
methods = None  # @param {type: "raw"}
n_seeds = None  # @param {type: "raw"}
epochs = None  # @param {type: "raw"}
learning_rate = None  # @param {type: "raw"}
batch_size = None  # @param {type: "raw"}
n_heads = None  # @param {type: "raw"}
diversity_weight = None  # @param {type: "raw"}

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
from matplotlib.artist import setp

import idood
from idood import companion as book

table, about = book.load_study(study, globals())

# %%
book.show_design(about)

# %% [markdown]
# ## What we see
#
# A rule that saw only the shortcut would get the two common groups right, and score 0% OOD.


# %%
def by_method(rows, ax):
    """Every epoch as a dot, and each method's mean over seeds as a path."""
    rows = rows.query("method != 'label-shift-oracle'")
    if len(rows):
        means = rows.groupby(["method", "epoch"])[["id_acc", "ood_acc"]].mean().reset_index()
        idood.plot(means, run="method", paths=True, ax=ax)
        idood.plot(rows, ax=ax)
        setp(ax.collections, alpha=0.3)
        setp(ax.lines, lw=2)
    return ax


common_one, *_, common_two = sizes = list(about["splits"]["train"]["groups"].values())
models = table.groupby("backbone", sort=False)
figure = book.panels(models.ngroups, columns=1, height=3.2)
for ax, (model, rows) in zip(np.ravel(figure), models, strict=True):
    by_method(rows, ax).set_title(model)
    alone = (common_one + common_two) / sum(sizes)
    ax.axvline(alone, color=book.GREY, ls=":", label="the shortcut alone")
    book.label_marks(ax)
book.show(
    ax,
    "A shortcut: linear probes and a fine-tuned network, with all methods together.",
    alt="Scatter plots of worst-group against ID accuracy, for probes and for fine-tuned networks.",
    rests_on=about,
    number=12,
)

# %% [markdown]
# Here is each method at the epoch that is best ID, and at the one that is best on OOD validation
# data.

# %%
runs = table.groupby(["backbone", "method", "seed"])
by_id, by_ood = table.loc[runs["id_acc"].idxmax()], table.loc[runs["ood_val_acc"].idxmax()]
picks = by_id.assign(chosen=by_ood["ood_acc"].to_numpy())
picks = picks.groupby(["backbone", "method"], sort=False)[["id_acc", "ood_acc", "chosen"]].mean()
book.show_table(100 * picks.set_axis(["ID", "OOD", "OOD, if chosen on OOD data"], axis=1), "{:.1f}")
best = 100 * by_id.set_index(["method", "backbone", "seed"])[["id_acc", "ood_acc"]].sort_index()
if {"erm", "group-balanced"} <= set(table["method"]):
    balancing = (best.loc["group-balanced"] - best.loc["erm"]).dropna()
    book.say(
        f"At the best ID epoch, group balancing gains {book.interval(balancing['ood_acc']):.1f} "
        f"points OOD over ERM, and gives up {book.interval(-balancing['id_acc']):.1f} ID. The "
        "intervals are over seeds."
    )

# %% [markdown]
# Even the label-shift oracle can lose here. It assumes that only the classes' shares change, but
# each class's mix of stains changes too. So we also score it where its assumption holds, by
# weighting each class's groups as in training. Here is its lead over ERM at its worst epoch.

# %%
groups = about["splits"]["train"]["groups"]
counts = np.reshape(sizes, (2, 2))
weights = (counts / counts.sum(axis=1, keepdims=True)).ravel() / 2
scores = table[["ood_acc", "ood_average_acc"]].set_axis(["worst group", "plain"], axis=1)
scores["plain, if only shares change"] = table[[f"ood_acc_{name}" for name in groups]] @ weights
if {"erm", "label-shift-oracle"} <= set(table["method"]):
    keys = [table[key] for key in ("method", "backbone", "epoch", "seed")]
    by_run = 100 * scores.set_index(keys).sort_index()
    lead = by_run.loc["label-shift-oracle"] - by_run.loc["erm"]
    at_worst = {}
    for model, rows in lead.groupby("backbone"):
        for name, epoch in rows.groupby("epoch").mean().idxmin().items():
            at_worst[model, name] = rows[name].xs(epoch, level="epoch").droplevel("backbone")
    book.show_effects(pd.DataFrame(at_worst).rename_axis(columns=["model", "accuracy"]))

# %% [markdown]
# In our record, the oracle helps the fine-tuned network. At their worst epoch, the probes lose a
# little even where its assumption holds.

# %% [markdown]
# ## What choosing by ID costs
#
# Each seed's checkpoints, of all methods together, make one choice. [How studies miss
# it](selection.ipynb) explains the cost and its three controls. There is no table in AUROC, because
# the ID set has equally many examples of each group, and only its accuracy is weighted as in
# training.

# %%
for model, rows in table.groupby("backbone"):
    book.show_effects(book.choosing_costs(rows, "seed").rename_axis(columns=model))

# %%
explained = book.threshold_share(
    table[table["backbone"] == table["backbone"].iloc[0]], about, "seed"
)
share = book.interval(explained, limits=(0, 1))
book.say(
    f"With {table['backbone'].iloc[0]}, [the threshold](main_result.ipynb) explains "
    f"{share:z.0%} of the variance of OOD scores. With no effect, that is 0%."
)

# %% [markdown]
# ## How it compares with the paper

# %%
verdicts = book.judge_figure(12, table, about)
verdicts

# %% [markdown]
# In our record, the probes trade ID for OOD accuracy between methods: those that show the rare
# groups more often gain up to 24 points OOD, and give up 6 to 10 ID. ERM's own path rises for three
# epochs, and then falls. Choosing a probe by ID accuracy is worse than choosing one at random. The
# audit searches the whole table and allows for the noise of 500 examples a group, and by that
# stricter standard the result is inconclusive. The fine-tuned ERM network improves on both scores.
#
# We built this shortcut on purpose, as the makers of Waterbirds built theirs. A trade-off here
# shows what a strong shortcut does, and not how common such shortcuts are. [Reweighting the test
# set](shift.ipynb) shows how the correlation depends on the size of the shift.
