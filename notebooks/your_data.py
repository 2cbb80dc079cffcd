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
# # Try it on your own data
#
# **Does the trade-off appear on my dataset, and which classifier should I keep?**
#
# This chapter runs the paper's experiment on a folder of images, laid out as `SPLIT/CLASS/IMAGE`.
# The splits are `train`, `id` and `ood`, and if you have one, `ood_val`. From a terminal, the
# training is one command:
#
# ```sh
# idood run my-images --model resnet18-probe
# ```
#
# Set `path` below to use your own folder. Without one, this page draws its own: faint discs and
# squares, whose background colour gives the shape away in 90% of the training and ID pictures, and
# says nothing OOD. They show the steps, and are no evidence about real data.

# %% tags=["parameters"]
# `path` is your folder of images. `storage` keeps the run, so that it can resume.
# `model` is any timm or Hugging Face encoder, with "-probe" added to freeze it.
path = ""  # @param {type: "string"}
storage = ""  # @param {type: "string"}
model = "resnet18-probe"  # @param {type: "string"}
image_size = 64  # @param {type: "integer"}
n_seeds = 10  # @param {type: "integer"}
epochs = 10  # @param {type: "integer"}
learning_rate = 0.001  # @param {type: "number"}
batch_size = 32  # @param {type: "integer"}
n_heads = 24  # @param {type: "integer"}
diversity_weight = 10.0  # @param {type: "number"}

# %% tags=["hide-input"]
import tempfile
from pathlib import Path

import torch

import idood
from idood import companion as book
from idood import examples

work = book.use_storage(storage) if storage else Path(tempfile.mkdtemp())
folder = path or examples.shapes(Path(tempfile.mkdtemp(), "shapes"))
run = work / "runs" / f"{Path(folder).resolve().name}-book"
settings = {"models": model, "n_seeds": n_seeds, "epochs": epochs, "batch_size": batch_size}
settings |= {
    "learning_rate": learning_rate,
    "n_heads": n_heads,
    "diversity_weight": diversity_weight,
}

# %% [markdown]
# ## Train
#
# The encoder stays frozen. On its standardised features, each seed trains one ordinary linear
# classifier (ERM) and a set of [diverse ones](method.ipynb).
# Every epoch of each is a row of the table.

# %%
task = idood.Task.from_folder(folder, image_size=image_size)
table = idood.run_study(task, out=run, **settings)
task

# %% [markdown]
# ## Look

# %%
ax = idood.plot(table, pareto=True, chosen=True, ax=book.panels(height=3.3))
book.label_marks(ax)
book.show(
    ax,
    f"The paper's Figure 3, for {len(table):,} classifiers on the folder `{task.title}`.",
    alt="Scatter plot of OOD against ID accuracy, with the Pareto front and the best ID and best "
    "OOD models marked.",
    rests_on="your own data" if path else "simulation",
)

# %% [markdown]
# ## Get a verdict
#
# [The audit](your_runs.ipynb) recommends a model, and asks whether gaining ID accuracy costs OOD
# accuracy by more than noise would. Print `report` for its main findings.

# %%
report = idood.audit(run)
report.to_dict()["recommendation"]["checkpoint"]

# %% [markdown]
# ## Keep a classifier
#
# We choose on OOD validation data if there is any, and never on the OOD test set. The classifier
# takes images or their paths, and does its own resizing.

# %%
chosen = table.loc[table.get("ood_val_acc", table["id_acc"]).idxmax()]
classifier = idood.load_classifier(run, chosen)
torch.save(classifier, work / "classifier.pt")
classifier.predict(sorted(Path(folder, "ood").glob("*/*.*"))[:4])

# %%
by_id = table.loc[table["id_acc"].idxmax()]
book.say(
    f"The kept classifier scores {chosen['id_acc']:.1%} ID and {chosen['ood_acc']:.1%} OOD. The "
    f"one that is best ID scores {by_id['id_acc']:.1%} and {by_id['ood_acc']:.1%}, and the average "
    f"model {table['id_acc'].mean():.1%} and {table['ood_acc'].mean():.1%}. Asked whether "
    f"there is a trade-off, the audit answered **{report.to_dict()['tradeoff']}**. "
    f"{report.to_dict()['explanation']}"
)

# %% [markdown]
# `torch.load(file, weights_only=False)` opens the saved classifier wherever idood is installed, and
# `idood.load_logits(run, chosen)` gives its logits on the OOD test set. Tables of text or numbers
# work in the same way, as do groups, fine-tuning and the paper's other methods. The
# [reference page](../book/reference/own-data.md) has the details.
