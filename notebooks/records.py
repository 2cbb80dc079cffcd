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
# # Hospital records
#
# **Is there a dataset on which ID accuracy is simply a good guide?**
#
# This is the paper's own exception. It predicts readmission from the codes of a hospital stay in
# MIMIC-IV, training on early years and testing on late ones. ID and OOD scores mostly rise
# together, and balancing the classes helps both.
#
# ## The experiment
#
# **Our record is not on MIMIC.** Our study uses public records of stays by
# patients with diabetes, and asks who returns within 30 days. There are no dates, so we let the
# encounter's number stand for time, which is a common guess that we could not verify. No patient
# appears in two splits. A stay is a bag of codes for its diagnoses, tests, drugs, the patient's
# age and earlier stays, and how it began and ended. The model sums a 64-dimensional embedding of
# each.
#
# Few patients return, so a model that always says "no" has a high plain accuracy. The paper does
# not name its metric. Balancing the classes can only be expected to win on a class-balanced one,
# so that is our headline, and we show plain accuracy beside it.
#
# [Five more datasets](other_datasets.ipynb) explains the methods and the verdicts.

# %% tags=["parameters"]
# `study` may also be a run folder. With `train`, it is trained at `scale`; without, it is loaded.
# In Colab, take the scale `colab`, with /content/drive/MyDrive/idood as `storage` to resume from.
study = "diabetes130"  # @param ["diabetes130", "mimic", "mimic-chronological"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
# A setting left as None is the study's own. `models` and `methods` are lists, such as
# ["bag-of-embeddings"] and ["erm", "class-balanced"].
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


ax = by_method(table, book.panels())
ax.axhline(0.5, color=book.GREY, ls=":", label="chance")
book.label_marks(ax)
book.show(
    ax,
    "Hospital records: a bag of embeddings, with a path for each way of sampling the classes.",
    alt="Scatter plot of OOD against ID accuracy, with a labelled path for each method.",
    rests_on=about,
    number=15,
)

# %% [markdown]
# Here is each method at its best ID epoch, in three OOD scores.

# %%
best = table.loc[table.groupby(["method", "seed"])["id_acc"].idxmax()]
scores = {"ood_acc": "class-balanced", "ood_average_acc": "plain", "ood_auroc": "AUROC"}
book.show_table(100 * best.groupby("method")[list(scores)].mean().rename(columns=scores), "{:.1f}")

# %% [markdown]
# ## What choosing by ID costs
#
# Each seed's checkpoints, of all methods together, make one choice. [How studies miss
# it](selection.ipynb) explains the cost and its three controls.

# %%
book.show_effects(book.choosing_costs(table, "seed"))
book.show_effects(book.choosing_costs(table, "seed", auroc=True))
explained = book.threshold_share(table, about, "seed")
share = book.interval(explained, limits=(0, 1))
book.say(
    f"[The threshold](main_result.ipynb) explains {share:z.0%} of the variance "
    "of OOD scores within a seed. With no effect, it would be 0%."
)

# %% [markdown]
# ## How it compares with the paper

# %%
verdicts = book.judge_figure(15, table, about)
verdicts

# %% [markdown]
# Read the two verdicts on balancing together. Balancing moves the threshold to where the metric
# wants it. A lead in balanced accuracy that is absent in AUROC is that move, and not a model that
# tells the patients apart any better.
