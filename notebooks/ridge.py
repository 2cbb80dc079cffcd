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
# # Why: the optimum or the optimiser?
#
# **Would the trade-off still be there if every head were trained to convergence?**
#
# [Longer training gains ID and loses OOD](idea.ipynb). That could be an accident of stochastic
# gradient descent (SGD), with its noise and its constant rate. Or it could belong to the loss
# itself, so that fitting the training data better is what does the harm.
#
# So we take the optimiser away. On each backbone's features, we minimise
#
# $$\text{mean cross-entropy} + \frac{\text{penalty}}{2} \, \lVert w \rVert^2$$
#
# exactly, where $w$ is the head's weights. A falling penalty lets a head fit more, as more epochs
# do. These *ridge* heads trace a path through the plane.

# %% tags=["parameters"]
# `study` may also be a run folder. With `train`, it is trained at `scale`; without, it is loaded.
# In Colab, take the scale `colab`, with /content/drive/MyDrive/idood as `storage` to resume from.
study = "pcam-ridge"  # @param ["pcam-ridge", "camelyon17-ridge"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
backbones = ""  # @param ["", "train", "official"] {allow-input: true}
download_from = ""  # @param ["", "mirror", "official"]
# A setting left as None is the study's own.
n_backbones = None  # @param {type: "raw"}
n_seeds = None  # @param {type: "raw"}

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
import seaborn as sns

from idood import companion as book

table, about = book.load_study(study, globals())

# %% [markdown]
# ## The path
#
# From its first epoch to its last, ERM crosses a stretch of ID AUROC. If SGD were to blame, the
# path would not fall over that same stretch. So for each epoch, we read the path's OOD AUROC at
# ERM's ID AUROC. To draw all backbones together, we measure from each one's mean ERM head.

# %%
scores = ["id_auroc", "ood_auroc"]
origin = table.query("method == 'erm'").groupby("backbone")[scores].mean()
rows = table.assign(**100 * (table[scores] - origin.loc[table["backbone"]].to_numpy()))


def ood_changes(rows):
    erm = rows.query("method == 'erm'").groupby("epoch")[scores].mean()
    path = rows.query("method == 'ridge'")
    rising = path.loc[: path["id_auroc"].idxmax()]
    on_path = np.interp(erm["id_auroc"], rising["id_auroc"].cummax(), rising["ood_auroc"])
    both = pd.DataFrame({"by SGD": erm["ood_auroc"], "along the path": on_path})
    return both - both.iloc[0]


by_epoch = pd.concat({name: ood_changes(one) for name, one in rows.groupby("backbone")})
by_epoch["SGD minus the path"] = by_epoch["by SGD"] - by_epoch["along the path"]

# %%
top, bottom = book.panels(2, columns=1, height=2.7)
path = rows.query("method == 'ridge'").groupby("penalty")[scores].mean()[::-1]
by_sgd = rows.query("method == 'erm'").groupby("epoch")[scores].mean()
plane = {"x": "id_auroc", "y": "ood_auroc", "ax": top}
diverse = rows.query("method == 'diverse'")
sns.scatterplot(diverse, color=book.GREY, s=5, lw=0, alpha=0.3, label="diverse", **plane)
sns.lineplot(path, sort=False, color=book.BLUE, label="converged, as the\npenalty falls", **plane)
sns.lineplot(by_sgd, sort=False, color=book.RED, lw=2.5, label="ERM, epoch by epoch", **plane)
top.set(xlabel="ID AUROC (points from ERM's mean)", ylabel="OOD AUROC (likewise)")
book.add_arrows(top)
for name, colour in zip(by_epoch, (book.RED, book.BLUE, "black"), strict=True):
    band = book.interval if name == "SGD minus the path" else None
    line = {"color": colour, "label": name, "errorbar": band}
    sns.lineplot(by_epoch.reset_index(), x="epoch", y=name, **line, ax=bottom)
bottom.axhline(0, color="black", lw=0.6)
bottom.set(xlabel="ERM's epoch", ylabel="change in OOD AUROC (points)")
for ax in (top, bottom):
    book.label_marks(ax)
book.show(
    top,
    "Above, the mean path of converged heads, drawn through the heads of SGD. Below, the stretch "
    "that ERM crosses. The band is a 95% interval for the difference; the table has the others.",
    alt="OOD against ID AUROC: a blue path of ridge heads, a short orange path of ERM epochs, and "
    "a grey cloud of diverse heads. Below it, the change in OOD AUROC by epoch along both paths.",
    rests_on=about,
)

# %% [markdown]
# Here is the whole stretch. We designed this experiment after trials on backbones 0 to 3, so the
# tables show the others apart. Our record has three seeds a backbone where [the main
# study](main_result.ipynb) has ten, so SGD's change differs a little from the figure there.

# %%
changes = by_epoch.groupby(level=0).last()
book.show_effects(changes.rename_axis(columns="change in OOD AUROC"), about)

# %% [markdown]
# ## Does more data cure it?
#
# If the heads were merely overfitting a small training set, the harm would shrink as the set grew.
# We fit the path on samples of the training patches. On each path, we compare the head that is best
# on OOD validation data with the one that is best ID.

# %%
paths = table[table["penalty"].notna()].reset_index(drop=True)
each_path = paths.groupby(["backbone", "train_rows", "seed"])


def best_on(column):
    picks = paths.loc[each_path[column].idxmax()].astype({"train_rows": int})
    return 100 * picks.pivot_table("ood_auroc", "backbone", "train_rows")


costs = best_on("ood_val_auroc") - best_on("id_auroc")
book.show_effects(costs.rename_axis(columns="cost of choosing by ID, by training rows"), about)

# %% [markdown]
# Such a cost is positive even if ID scores are noise. So here it is with ID scores shuffled, on
# the paths that use every row. A trade-off would make the last two rows negative, as [a later
# chapter](selection.ipynb) explains.

# %%
book.show_effects(book.choosing_costs(paths.query("method == 'ridge'"), "backbone", auroc=True))

# %% [markdown]
# ## The answer
#
# A claim *differs* from our runs if its interval rules out an effect of one point.

# %%
fewest, most = costs.columns.min(), costs.columns.max()
claims = {
    "Converged heads lose OOD AUROC too.": -changes["along the path"],
    "SGD loses more than they do.": -changes["SGD minus the path"],
    f"Going from {fewest:,} rows to {most:,} shrinks the cost.": costs[fewest] - costs[most],
}
verdicts = book.judge(about, claims)
verdicts

# %% [markdown]
# **In our record, part of the fall is the optimiser's.** SGD loses clearly more than the
# converged heads, whose own loss we cannot tell from zero. On the backbones that no trial saw,
# their path is about flat. We saw no sign that more data helps, but that is a weak test. On the
# whole training set, choosing by ID costs less than its shuffled control, so the path shows no
# trade-off for more data to cure.
#
# Either way, a head can only trade if something in the features is useful ID and harmful OOD.
# [The next chapter](stain.ipynb) tests the obvious suspect.
