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
# # Rare groups in text
#
# **Does fine-tuning buy average accuracy at the expense of the rarest examples?**
#
# CivilComments asks whether a comment is toxic, and its OOD score is the worst accuracy over
# groups such as the non-toxic comments that mention one religion. The paper finds that ID and OOD
# accuracy peak at different epochs when BERT-tiny is fine-tuned, but that a linear probe shows
# next to no trade-off.
#
# ## The experiment
#
# **Our record is not on CivilComments.** Our study uses film reviews, each of which a crowd worker
# revised, as little as possible, so as to flip its sentiment (Kaushik, Hovy and Lipton, 2020). A
# revised review keeps everything about the original except what truly decides the label, so it
# punishes shortcuts. One training review in twenty is a revised one. The groups are label ×
# version, and both versions of a review stay on one side of every split. Texts are cut at 300
# tokens. For selective mixup, a domain is a version. Frozen BERT-tiny leaves the worst group at
# chance, so our probes use the stronger sentence encoder MiniLM.
#
# [Five more datasets](other_datasets.ipynb) explains the methods and the verdicts.

# %% tags=["parameters"]
# `study` may also be a run folder. With `train`, it is trained at `scale`; without, it is loaded.
# In Colab, take the scale `colab`, with /content/drive/MyDrive/idood as `storage` to resume from.
study = "imdb-counterfactual"  # @param ["imdb-counterfactual", "civilcomments"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
download_from = ""  # @param ["", "mirror", "official"]
# A setting left as None is the study's own. `models` and `methods` are lists, such as
# ["minilm-probe"] and ["erm", "mixup"].
models = None  # @param {type: "raw"}
methods = None  # @param {type: "raw"}
n_seeds = None  # @param {type: "raw"}
epochs = None  # @param {type: "raw"}
learning_rate = None  # @param {type: "raw"}
batch_size = None  # @param {type: "raw"}
n_heads = None  # @param {type: "raw"}
diversity_weight = None  # @param {type: "raw"}

# %% tags=["hide-input"]
from matplotlib.artist import setp

import idood
from idood import companion as book

table, about = book.load_study(study, globals())

# %%
book.show_design(about)

# %% [markdown]
# ## Fine-tuned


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


is_probe = table["backbone"].str.endswith("-probe")
ax = by_method(table[~is_probe], book.panels(height=3.4))
book.label_marks(ax)
book.show(
    ax,
    "Rare groups: BERT-tiny, fine-tuned, with a path for each method.",
    alt="Scatter plot of OOD against ID accuracy, with a labelled path for each method.",
    rests_on=about,
    number=13,
)
verdicts = book.judge_figure(13, table, about)
verdicts

# %% [markdown]
# In our record, both scores rise as training goes on. But selective mixup lies to the left of the
# other methods and a little above them, and the test groups are too small to rule a trade-off out.
#
# ## Under a linear probe

# %%
ax = by_method(table[is_probe], book.panels(height=3.8))
book.label_marks(ax)
book.show(
    ax,
    "Rare groups: a linear probe on a frozen encoder, with a path for each method.",
    alt="Scatter plot of OOD against ID accuracy, with a labelled path for each method.",
    rests_on=about,
    number=14,
)
book.judge_figure(14, table, about)

# %% [markdown]
# Here is each method at the epoch that is best ID, and at the one that is best on OOD validation
# data.

# %%
runs = table.groupby(["backbone", "method", "seed"])
by_id, by_ood = table.loc[runs["id_acc"].idxmax()], table.loc[runs["ood_val_acc"].idxmax()]
picks = by_id.assign(chosen=by_ood["ood_acc"].to_numpy())
picks = picks.groupby(["backbone", "method"], sort=False)[["id_acc", "ood_acc", "chosen"]].mean()
book.show_table(100 * picks.set_axis(["ID", "OOD", "OOD, if chosen on OOD data"], axis=1), "{:.1f}")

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
# In our record, both scores rise as the probes train. Group balancing gains about four points on
# the worst group at next to no ID cost, and the best ID probe is no worse than a random one. The
# audit cannot rule out a small fall at the very top.
#
# Mind the sizes. Each test group holds only a few hundred reviews, and a worst-group score swings
# whenever a model leans towards one label. Choosing on OOD validation data avoids those swings,
# which is a real gain, but not by itself a sign of spurious features.
