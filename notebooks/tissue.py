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
# # The data and its shift
#
# **What changes when a tumour detector meets another laboratory's slides?**
#
# A pathologist looks for cancer that has spread by staining a thin slice of a lymph node, and
# viewing it under a microscope. We give that task to a classifier, in small square *patches*: is
# there tumour in the middle of this one? The stain comes out a little differently on every slide,
# which a person hardly notices. A classifier does.
#
# The paper's main dataset, Camelyon17, tests this across hospitals. We use its smaller relative,
# [PatchCamelyon](../book/reference/data.md#pcam). It names no hospitals, but its patches fall into
# two groups by colour, and those stand in for two hospitals throughout this book.

# %% tags=["parameters"]
# `seed` chooses the patches that are shown. The first run downloads 120 MB.
seed = 0  # @param {type: "integer"}

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

import idood
from idood import companion as book
from idood import examples

colours = {"pink": "#CC79A7", "purple": "#332288"}

# %% [markdown]
# ## Look at it
#
# Here are the patches, counted by their stain and label.

# %%
patches = examples.patches()
book.show_table(pd.crosstab(patches["stain"], patches["label"]), "{:,}")

# %%
groups = patches.query("stain != 'unclear'").groupby(["stain", "label"])
axes = book.panels(4, height=1.55)
for ax, ((stain, label), rows) in zip(axes, groups, strict=True):
    images = [plt.imread(file) for file in rows["file"].sample(6, random_state=seed)]
    ax.imshow(np.vstack([np.hstack(images[:3]), np.hstack(images[3:])]))
    ax.set(title=f"{stain}, {label}", xticks=[], yticks=[])
book.show(
    axes,
    "Six random patches of each stain and label.",
    alt="Four grids of microscope patches: pink and purple, normal and tumour.",
    rests_on="related real data",
    source="PatchCamelyon, by Veeling et al.",
    holds_data=True,
)

# %% [markdown]
# ## The shift, in one number
#
# We measure a patch's colour by the light that its tissue absorbs. Purple tissue absorbs a smaller
# share of blue than pink tissue does. The two groups come from colour alone, and never from the
# labels.

# %%
clear = patches.query("stain != 'unclear'").eval("blue = 100 * blue")
clear["tumour"] = 100 * (clear["label"] == "tumour")
fifth = clear.groupby("stain")["blue"].transform(pd.qcut, 5, labels=False)
means = clear.groupby(["stain", fifth.rename("fifth")])[["blue", "tumour"]].mean()

top, bottom = book.panels(2, columns=1, height=2, sharex=True)
by_stain = {"x": "blue", "hue": "stain", "palette": colours}
sns.histplot(clear, binwidth=0.5, element="step", fill=False, **by_stain, ax=top)
sns.lineplot(means, y="tumour", marker="o", **by_stain, ax=bottom)
bottom.axhline(50, color=book.GREY, ls=":", label="half")
top.set(ylabel="patches", xlim=(10, 37))
bottom.set(xlabel="blue's share of the absorbed light (%)", ylabel="tumour (%)", ylim=(0, 100))
top.get_legend().remove()
for stain, middle in clear.groupby("stain")["blue"].median().items():
    top.text(middle, 40, stain, color=colours[stain], ha="center")
book.label_marks(bottom)
book.show(
    top,
    "The shift, as a distribution of colour. Below it is the share of tumour in each fifth of a "
    "stain's patches.",
    alt="A histogram of stain colour with a purple and a pink group, above a line for each "
    "of the share of tumour against colour.",
    rests_on="related real data",
    source="PatchCamelyon, by Veeling et al.",
)

# %% [markdown]
# The lower panel is the trap. Among pink patches, those furthest left are mostly normal, so a
# classifier has a reason to use colour. But all purple patches lie further left still. Here is
# what becomes of a classifier that sees colour alone, and learns from half of the pink patches.

# %%
pink, purple = (clear[clear["stain"] == stain] for stain in colours)
model = LogisticRegression(class_weight="balanced").fit(pink[::2][["blue"]], pink[::2]["label"])
scores = {}
for name, rows in (("other pink patches", pink[1::2]), ("purple patches", purple)):
    called = model.predict(rows[["blue"]])
    scores[name] = [balanced_accuracy_score(rows["label"], called), np.mean(called == "tumour")]
scores = pd.DataFrame(scores, ["accuracy, mean of both classes", "called tumour"]).T
book.show_table(scores.rename_axis("tested on"), "{:.0%}")

# %% [markdown]
# Colour helps a little on the stain where it was learned, and is useless on the other.
#
# ## Two kinds of test
#
# We train on pink patches only. Other pink patches then give a model's **in-distribution (ID)**
# score: the usual held-out test. Purple patches give its **out-of-distribution (OOD)** score. A
# second purple set, from other slides, lets us choose a model without touching the OOD test.

# %%
splits = pd.DataFrame(idood.load_metadata("pcam")["splits"]).T
book.show_table(splits[["meaning", "size"]].rename_axis("split"), {"size": "{:,}"})

# %% [markdown]
# We draw every test set to be half tumour, so guessing scores 50%. In practice you would know
# only the ID score. [The next chapter](idea.ipynb) asks what happens OOD as you improve it.
