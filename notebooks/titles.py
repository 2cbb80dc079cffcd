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
# # Paper titles over time
#
# **When the topics of research change, is the best model for the past also the best for the
# future?**
#
# The paper sorts arXiv preprints into 172 categories with BERT-tiny, training on the years to
# 2016 and testing on later ones. It finds a clear trade-off, between the epochs of a run and
# between methods.
#
# ## The experiment
#
# **Our record is not on Wild-Time's arXiv.** Our study has the same model and the same years of
# training, on real titles from another archive of arXiv, which ends in 2019. It leaves out the 48
# largest category files, machine learning among them, so its classes shift less than Wild-Time's
# may. For selective mixup, a domain is a year. A title's features are the mean of BERT's last
# layer.
#
# [Five more datasets](other_datasets.ipynb) explains the methods and the verdicts.

# %% tags=["parameters"]
# `study` may also be a run folder. With `train`, it is trained at `scale`; without, it is loaded.
# In Colab, take the scale `colab`, with /content/drive/MyDrive/idood as `storage` to resume from.
study = "arxiv-archive"  # @param ["arxiv-archive", "wildtime-arxiv"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
# A setting left as None is the study's own. `models` and `methods` are lists, such as
# ["bert-tiny"] and ["erm", "mixup"].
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
# ## What we see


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


ax = by_method(table, book.panels(height=3.4))
book.label_marks(ax)
book.show(
    ax,
    "Titles: BERT-tiny, fine-tuned, with a path for each method.",
    alt="Scatter plot of OOD against ID accuracy, with a labelled path for each method.",
    rests_on=about,
    number=11,
)

# %% [markdown]
# Here is each method at the epoch that is best ID, and at the one that is best on OOD validation
# data.

# %%
runs = table.groupby(["backbone", "method", "seed"])
by_id, by_ood = table.loc[runs["id_acc"].idxmax()], table.loc[runs["ood_val_acc"].idxmax()]
picks = by_id.assign(chosen=by_ood["ood_acc"].to_numpy())
picks = picks.groupby(["method"], sort=False)[["id_acc", "ood_acc", "chosen"]].mean()
book.show_table(100 * picks.set_axis(["ID", "OOD", "OOD, if chosen on OOD data"], axis=1), "{:.1f}")

# %% [markdown]
# ## What choosing by ID costs
#
# Each seed's checkpoints, of all methods together, make one choice. [How studies miss
# it](selection.ipynb) explains the cost and its three controls.

# %%
book.show_effects(book.choosing_costs(table, "seed"))

# %% [markdown]
# ## How it compares with the paper

# %%
verdicts = book.judge_figure(11, table, about)
verdicts

# %% [markdown]
# In our record the paper's pattern does not appear: the models lie on a rising line.
#
# ## The label-shift oracle
#
# An oracle that knows the OOD class shares should never lose much against ERM. Dividing those by
# the training shares would lose, since some classes are all but absent from the training titles,
# and their ratios run into the thousands. So it divides by the shares that the model predicts.

# %%
by_epoch = table.pivot_table("ood_acc", "epoch", "method").reindex(
    columns=["erm", "label-shift-oracle"]
)
lead = 100 * (by_epoch["label-shift-oracle"] - by_epoch["erm"])
book.show_table(lead.to_frame("the oracle's OOD lead, in points"), "{:+.1f}")
book.say(f"This run divided by the {about.get('oracle_prior', 'training')} shares.")
