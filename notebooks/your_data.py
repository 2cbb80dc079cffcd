# %% tags=["install"]
source = ""  # @param {type: "string"}
import importlib.util

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    assert source, "Set `source` to idood's git URL, or upload its wheel and give the file's name."
    package = f"{source}[train]" if source.endswith(".whl") else f"idood[train] @ git+{source}"
    get_ipython().run_line_magic("pip", f'install --quiet "{package}"')

# %% [markdown]
# # Try it on your own data
#
# **Does the trade-off appear on your dataset, and which classifier should you keep?**
#
# This chapter runs the experiment of the paper's Section 3 on your own images or table. You need
# three labelled splits: `train`, a held-out `id` split from the same distribution, and an `ood`
# test split. A fourth, `ood_val`, lets you select a model without touching the OOD test set.
#
# | your data | `path` | `settings` |
# |---|---|---|
# | images | a folder of `SPLIT/CLASS/IMAGE` | `{}` |
# | numbers, categories or text | a CSV or other table | `{"label": "ill", "split": "part"}` |
#
# Here `ill` and `part` stand for your columns of labels and of split names. `settings` also takes
# the other [options for reading and training](../book/reference/own-data.md). If your data comes
# from several domains, such as hospitals, that page shows how to hold out each in turn.

# %% tags=["parameters"]
# The run is stored under `storage`, or else the working folder. In Colab, use a folder on Drive.
path = ""  # @param {type: "string"}
storage = ""  # @param {type: "string"}
settings = {}  # @param {type: "raw"}

# %% tags=["hide-input"]
import contextlib
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import idood
from idood import companion as book
from idood import examples

# %% [markdown]
# ## One call trains the study
#
# Without a `path`, we draw faint discs and squares. Their background colour gives the shape away in
# 90% of the training and ID images, and is uninformative OOD. They illustrate the steps, and are no
# evidence about real data.

# %% tags=["download"]
data, options = Path(path).expanduser(), dict(settings)
if not path:
    data = examples.shapes(Path(tempfile.mkdtemp(), "shapes"))
    example = {"image_size": 64, "models": "resnet18-probe", "methods": ["erm", "diverse", "front"]}
    options = example | options

of_data = {"label", "split", "domain", "hold_out", "group", "input", "split_names", "image_size"}
reading = {name: options.pop(name) for name in of_data & set(options)}
read = idood.Task.from_table if data.is_file() or "label" in reading else idood.Task.from_folder
task = read(data, **reading)
task

# %% [markdown]
# Check in that line that your classes and splits were read as you meant. For images and text, the
# backbone is a frozen pretrained encoder, here a ResNet-18. On its features, each of ten seeds
# trains one ERM head and 24 diverse heads, and every epoch of each head becomes a row of `table`. A
# table of few columns gets only ERM. The method `front`, which is not among the defaults, adds [the
# attainable front](front.ipynb). An interrupted run resumes when you run this cell again.

# %%
home = book.use_storage(storage and str(Path(storage).expanduser().absolute()))
home.mkdir(parents=True, exist_ok=True)
with contextlib.chdir(home):
    table = idood.run_study(task, **options)
run = home / table.attrs["idood"]["folder"]
book.say(f"The run is stored in `{run}`.")

# %% [markdown]
# ## The front shows what the features allow

# %%
report = idood.audit(run)
panels = report.to_dict()["panels"]

axes = np.ravel(book.panels(len(panels), height=3.8))
scores = list(dict.fromkeys(panel["ood"] for panel in panels))
idood.plot(run, ood=scores, ax=axes)
book.label_marks(axes[0])
book.show(axes, rests_on="your own data" if path else "simulation")

# %% [markdown] tags=["caption"]
# **In the example, no trained head comes near the top of the front.** Each dot is a head at one
# epoch. The line is the front, whose heads were fitted with OOD labels.

# %% [markdown]
# The ERM heads rise to the right, so ID and OOD accuracy improve together, and the diverse heads
# lie below the best of them. The front climbs about five points at almost no ID cost before it
# turns left. These features therefore allow a much better OOD classifier than ID training finds,
# and labelling some OOD examples would pay. The front zigzags because the test sets are small.
#
# ## The audit recommends a checkpoint
#
# The audit asks whether gaining ID accuracy costs more OOD accuracy than noise would explain, and
# compares the rules for selecting a model. As in [the chapter on Figure 5](selection.ipynb), it
# answers "yes", "no" or "inconclusive".

# %%
report

# %% [markdown]
# In the example, the audit finds no sign of a trade-off, but the OOD test set is too small to rule
# one out. It leaves out the front's rows, because they have seen OOD labels. Without an `ood_val`
# split, it recommends the best ID model, unless a rule that needs no OOD labels clearly does
# better. The OOD test scores thus choose among a few rules, which flatters the result a little, but
# never among the models.
#
# An average can hide a class that fails, so we look at the recommended model class by class before
# we keep it. If there are several OOD test sets, this is the recommendation for the first.

# %%
chosen = table.iloc[panels[0]["recommendation"]["row"]]
by_class = pd.DataFrame(
    {
        f"{split} accuracy": [chosen.get(f"{split}_acc_{name}") for name in task.classes]
        for split in ("id", "ood_val", "ood")
    },
    index=pd.Index(task.classes, name="class"),
).dropna(axis="columns", how="all")
if not by_class.empty:  # Classes are scored separately if there are at most ten.
    book.show_table(by_class, "{:.1%}")

# %% [markdown]
# ## The saved classifier takes raw inputs
#
# `idood.load_classifier` rebuilds the model of any row as a torch module, with its encoder and
# preprocessing. We save it in the run folder, and open it as you would in another program that has
# idood installed.

# %%
saved = run / "classifier.pt"
torch.save(idood.load_classifier(run, chosen), saved)
classifier = torch.load(saved, weights_only=False)
book.say(f"The classifier is saved as `{saved}`.")

if data.is_dir():
    files = pd.Series(sorted(file.relative_to(data).as_posix() for file in data.rglob("*")))
    is_image = files.str.contains(r"\.(?:png|jpe?g|tiff?|bmp|webp)$", case=False)
    is_hidden = files.str.contains(r"(?:^|/)\.")
    images = files[is_image & ~is_hidden].sample(frac=1, random_state=0).head(4).to_frame("file")
    images["prediction"] = classifier.predict([data / file for file in images["file"]])
    book.show_table(images, {})

# %% [markdown]
# A classifier that was trained on a table takes a DataFrame, or one row as a dictionary, as in
# `classifier.predict({"age": 61, "dose": 40})`.
#
# ## The answer
#
# The audit says whether the heads that you trained trade ID for OOD accuracy, and the front says
# how much any linear head could gain. The recommended classifier is `classifier.pt` in the run
# folder. All of this holds for one backbone and one shift, so try a second encoder in `models`
# before you conclude anything about the dataset.
