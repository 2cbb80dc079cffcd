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
# # How studies miss it
#
# **If falling lines exist, why did studies of thousands of models not see them?**
#
# The paper's answer is that a study sees only the models that it keeps. It is normal to train with
# ERM alone, to keep one checkpoint of each run, and to pool all runs in one plot. We can test that
# without training anything: take [our table](main_result.ipynb), and throw away what such a study
# would never have had.

# %% tags=["parameters"]
# `study` may also be a run folder. With `train`, it is trained at `scale`; without, it is loaded.
# In Colab, take the scale `colab`, with /content/drive/MyDrive/idood as `storage` to resume from.
study = "pcam"  # @param ["pcam", "camelyon17"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
backbones = ""  # @param ["", "train", "official"] {allow-input: true}
download_from = ""  # @param ["", "mirror", "official"]
# A setting left as None is the study's own. `models` may replace the backbones, as in
# ["resnet18-probe"]. This chapter needs both of its methods, ERM and diverse heads.
models = None  # @param {type: "raw"}
n_backbones = None  # @param {type: "raw"}
n_seeds = None  # @param {type: "raw"}
epochs = None  # @param {type: "raw"}
learning_rate = None  # @param {type: "raw"}
batch_size = None  # @param {type: "raw"}
n_heads = None  # @param {type: "raw"}
diversity_weight = None  # @param {type: "raw"}

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
import seaborn as sns

import idood
from idood import companion as book

table, about = book.load_study(study, globals())

# %% [markdown]
# ## Keeping the last epoch

# %%
erm = table[table["method"] == "erm"]
last_epoch = erm[erm["epoch"] == erm["epoch"].max()]

ax = idood.plot(table, ax=book.panels(height=3.3))
kept = "kept: ERM's\nlast epoch"
sns.scatterplot(last_epoch, x="id_acc", y="ood_acc", color=book.BLUE, s=12, lw=0, label=kept, ax=ax)
ax.margins(x=0.2)
ax.axhline(0.5, color=book.GREY, ls=":", label="chance")
book.label_marks(ax)
book.show(
    ax,
    "What is left when only the last epoch of each ERM run is kept and all backbones are pooled, "
    "beside everything that was trained.",
    alt="Scatter plot of all models, with the last-epoch ERM models in blue.",
    rests_on=about,
    number=5,
)

# %% [markdown]
# In the paper this leaves a vertical line, and the reader concludes that ID accuracy says nothing.
# Which step hides the fall: keeping one epoch, or pooling? We compare rank correlations.


# %%
def spearman(rows, metric):
    return rows[f"id_{metric}"].corr(rows[f"ood_{metric}"], method="spearman")


views = {
    "every epoch": erm,
    "the last epoch": last_epoch,
    "the best ID epoch": erm.loc[erm.groupby(["backbone", "seed"])["id_acc"].idxmax()],
}
seen = {
    (score, name): {
        "on one backbone": np.mean([spearman(one, metric) for _, one in rows.groupby("backbone")]),
        "pooled": spearman(rows, metric),
    }
    for metric, score in (("acc", "accuracy"), ("auroc", "AUROC"))
    for name, rows in views.items()
}
book.show_table(pd.DataFrame(seen).T.rename_axis(["score", "ERM heads kept"]), "{:+.2f}")
book.judge_figure(5, table, about)

# %% [markdown]
# ## What choosing by ID costs
#
# A hidden pattern matters if it changes which model you ship. On each backbone, we pick the model
# that is best on OOD validation data, and the one that is best ID. The gap between their OOD test
# scores is the **cost of choosing by ID**.
#
# It is tempting to call that the trade-off, but the cost is positive whenever OOD scores vary. The
# control is to shuffle the ID scores, which makes the ID pick a random one.


# %%
def picked_by(column):
    is_best = table[column] == table.groupby("backbone")[column].transform("max")
    return 100 * table[is_best].groupby("backbone")["ood_acc"].mean()


at_random = 100 * table.groupby("backbone")["ood_acc"].mean()
cost = picked_by("ood_val_acc") - picked_by("id_acc")
cost_if_shuffled = picked_by("ood_val_acc") - at_random
book.say(
    f"Choosing by ID costs **{book.interval(cost):.1f}** points of OOD accuracy. With the ID "
    f"scores shuffled, it would still cost **{book.interval(cost_if_shuffled):.1f}**."
)

# %% [markdown]
# Only the difference between the two can be blamed on ID scores. Barely trained models drag a
# random pick down, so a stricter control draws it from the better half by ID. A trade-off makes
# these last two rows negative. The other chapters use the same four figures.

# %%
costs = book.choosing_costs(table, "backbone")
book.show_effects(costs)
book.show_effects(book.choosing_costs(table, "backbone", auroc=True))

# %% [markdown]
# In our record, no filter clearly hides the fall, which is slight to begin with. And ID accuracy
# picks about as well as a lottery, and not clearly worse. Still, a study that selects by ID
# before it plots has assumed the answer. Log every epoch, score all of them on both
# distributions, and select afterwards. You can apply these filters yourself in [the
# explorer](../book/explore.md). Next, [a theorem](theory.ipynb) says when to expect a trade-off.
