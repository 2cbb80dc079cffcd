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
# # Pictures that drift
#
# **When the line mostly rises, does it still rise among the very best models?**
#
# The paper trains a small CNN on yearbook portraits up to 1970 and tests it on later ones, both
# on average and in the worst five-year period. It finds a mostly positive correlation, with a
# small trade-off among the best models, which is where a leaderboard is decided.
#
# ## The experiment
#
# **Our record is not on Yearbook.** It is on PatchCamelyon patches, where colour takes the place of
# time: we sort the patches into ten bins from pinkest to most purple, train on the first five, and
# test on the last five. Each bin is sampled to be half tumour, so that only the colour drifts. For
# selective mixup and group balancing, a domain is a bin. The paper's small CNN is at chance on the
# most purple bin, so we train linear probes on a frozen ImageNet ResNet-18.
#
# [Five more datasets](other_datasets.ipynb) explains the methods and the verdicts.

# %% tags=["parameters"]
# `study` may also be a run folder. With `train`, it is trained at `scale`; without, it is loaded.
# In Colab, take the scale `colab`, with /content/drive/MyDrive/idood as `storage` to resume from.
study = "pcam-drift"  # @param ["pcam-drift", "yearbook"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
# A setting left as None is the study's own. `models` and `methods` are lists, such as
# ["resnet18-probe"] and ["erm", "mixup"].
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
#
# We leave out the two label-shift adjustments, here and in the correlations. One of them lowers
# both scores, which would make any line look as if it rose.

# %%
trained = table[~table["method"].str.startswith("label-shift")]
axes = book.panels(2, columns=1, height=2.8)
for ax, ood in zip(axes, ("ood_acc", "ood_worst_acc"), strict=True):
    means = trained.groupby(["method", "epoch"])[["id_acc", ood]].mean().reset_index()
    idood.plot(means, ood=ood, run="method", paths=True, ax=ax)
    idood.plot(trained, ood=ood, ax=ax)
    setp(ax.collections, alpha=0.3)
    setp(ax.lines, lw=2)
    book.label_marks(ax)
book.show(
    axes,
    "Pictures that drift: all methods together, scored on all OOD images and "
    "on the worst OOD group.",
    alt="Two scatter plots against ID accuracy: of average OOD accuracy, and of worst-group "
    "accuracy.",
    rests_on=about,
    number=16,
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
book.show_effects(book.choosing_costs(trained, "seed"))
book.show_effects(book.choosing_costs(trained, "seed", auroc=True))
explained = book.threshold_share(trained, about, "seed")
share = book.interval(explained, limits=(0, 1))
book.say(
    f"[The threshold](main_result.ipynb) explains {share:z.0%} of the variance "
    "of OOD scores within a seed. With no effect, it would be 0%."
)

# %% [markdown]
# ## How it compares with the paper

# %%
verdicts = book.judge_figure(16, table, about)
verdicts

# %% [markdown]
# In our record, the average OOD accuracy falls by about a point while ID accuracy rises by four, so
# the trade-off spans the whole range and not only its top. The worst group's accuracy first rises a
# little, and then falls among the best models, which is the shape that the paper reports. That fall
# is within the noise of one group's test set, and all probes share one encoder.
#
# The audit counts each method and seed as a run, but the runs of one seed start from the same
# weights. Here is its answer with each seed as one run.

# %%
if verdicts:  # A smoke test gives none.
    answer = idood.audit(table, run="seed").to_dict()["tradeoff"]
    book.say(f'With each seed as one run, the audit answers "{answer}".')

# %% [markdown]
# Estimated label shift loses accuracy both ID and OOD. It assumes that only the classes' shares
# change, so it takes the effect of purple stain on the predictions for a larger share of tumours.
