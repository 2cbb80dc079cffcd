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
# # When it appears: from a mild shift to a reversal
#
# **Are the patterns kinds of dataset, or stages of one thing?**
#
# The paper lines them up by the size of the shift, as [the theorem](theory.ipynb) suggests. The
# further the test data moves, the more of the features that helped in training turn into traps.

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
import seaborn as sns

import idood
from idood import companion as book

table, about = book.load_study(study, globals())

# %%
book.show(
    book.diagram(7),
    "The paper's ordering of the patterns, with what it suggests for improving OOD accuracy.",
    alt="Four sketched clouds in order of growing shift: rising, vertical, falling and low.",
    rests_on="diagram",
    number=7,
)

# %% [markdown]
# ## The same thing, measured
#
# The paper's examples come from four datasets, so more changes between them than the shift. We can
# change the shift alone. In [the shortcut study](shortcut.ipynb), each model has an accuracy on
# four groups, class × domain. Weighting those as in training gives a test with no shift. Swapping
# the two domains within each class gives a full reversal, and mixing the two gives everything in
# between.

# %%
sizes = pd.Series(about["splits"]["train"]["groups"])
as_trained = (sizes / sizes.sum()).to_numpy()
models = table.query("method != 'label-shift-oracle'")


def under(shift, rows):
    weights = (1 - shift) * as_trained + shift * as_trained[[1, 0, 3, 2]]
    return rows.assign(ood_acc=rows["ood_acc_" + sizes.index] @ weights)


curves = pd.DataFrame(
    (model, shift, under(shift, rows)["ood_acc"].corr(rows["id_acc"], method="spearman"))
    for model, rows in models.groupby("backbone")
    for shift in np.linspace(0, 1, 51)
).set_axis(["model", "shift", "Spearman's correlation"], axis=1)

# %%
top, bottom = book.panels(2, columns=1, height=3, height_ratios=[5, 3])
first = models[models["backbone"] == models["backbone"].iloc[0]]
idood.plot(under(1, first), ax=top)
top.margins(0.12)
top.set(title=f"{first['backbone'].iloc[0]}, fully reversed", ylabel="OOD accuracy (%)")
sns.lineplot(curves, x="shift", y="Spearman's correlation", hue="model", ax=bottom)
bottom.axhline(0, color=book.GREY, ls=":", label="no trend")
book.label_marks(top)
book.label_marks(bottom)
book.show(
    top,
    "Figure 7, measured. Above are the models of every method, seed and epoch under a full "
    "reversal. Below, their correlation is followed through every shift.",
    alt="A scatter plot of models coloured by method, above a plot of their correlation against "
    "the shift.",
    rests_on=about,
)

# %%
book.judge_figure(7, table, about)

# %% [markdown]
# With no shift, both axes measure one thing, so the line must rise. In our record, the correlation
# declines steadily as the shift grows, and is slightly negative under a full reversal. The fall is
# between methods. A study of ERM alone would see one cluster, which rises.
#
# The last stage, no transfer, is out of this experiment's reach, since reweighting leaves the true
# signal as good as it was. All of this was our own training. [What do other people's results
# show?](published.ipynb)
