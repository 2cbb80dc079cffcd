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
# # When it appears: five more datasets
#
# **Does everyday training show a trade-off too?**
#
# The paper takes five more datasets, and trains ordinary models with well-known methods. It reports
# some trade-off on four. For each, we recorded the same design on *related real data*. The
# appendices have the details, and can run the paper's own dataset instead.
#
# | the shift | the paper's data | ours | its study |
# |---|---|---|---|
# | [topics change](titles.ipynb) | Wild-Time's arXiv | other titles | `arxiv-archive` |
# | [a shortcut](shortcut.ipynb) | Waterbirds | patches whose stain is a cue | `pcam-confounded` |
# | [rare groups](rare_groups.ipynb) | CivilComments | film reviews | `imdb-counterfactual` |
# | [hospital records age](records.ipynb) | MIMIC | diabetes patients' stays | `diabetes130` |
# | [pictures drift](drift.ipynb) | Yearbook | patches in order of colour | `pcam-drift` |

# %% tags=["parameters"]
# A study may also be a run folder. With `train`, it is trained at `scale`; without, it is loaded.
# In Colab, take the scale `colab`, with /content/drive/MyDrive/idood as `storage` to resume from.
text_study = "arxiv-archive"  # @param ["arxiv-archive", "wildtime-arxiv"] {allow-input: true}
image_study = "pcam-confounded"  # @param ["pcam-confounded", "waterbirds"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
download_from = ""  # @param ["", "mirror", "official"]
# A setting left as None is the study's own. `methods` is a list, such as
# ["erm", "mixup"].
methods = None  # @param {type: "raw"}
n_seeds = None  # @param {type: "raw"}
epochs = None  # @param {type: "raw"}
learning_rate = None  # @param {type: "raw"}
batch_size = None  # @param {type: "raw"}
n_heads = None  # @param {type: "raw"}
diversity_weight = None  # @param {type: "raw"}

# %% tags=["hide-input"]
import pandas as pd

import idood
from idood import companion as book

titles, about_titles = book.load_study(text_study, globals())
images, about_images = book.load_study(image_study, globals())

# %% [markdown]
# ## The methods
#
# Besides ERM, each study trains with some of these.
#
# - **Class balancing** draws all classes equally often, and **mild balancing** goes half of the
#   way. **Group balancing** does so for each combination of class and domain, such as a stain.
# - **Mixup** trains on blends of two examples and of their labels. Its **selective** forms choose
#   the partner from the same or another class and domain. Unlike LISA, the published method of that
#   kind, ours do not also balance the groups.
# - **Label shift** trains nothing. It adjusts an ERM model for the class shares that it estimates
#   on unlabelled OOD data. Its **oracle** reads the OOD test labels instead, so it is in no
#   verdict.
#
# A model is either **fine-tuned** as a whole, or a **probe**: a linear head on frozen features.
# Where groups are rare, the OOD score is the **worst-group** accuracy: the lowest on any one
# group.
#
# ## The paper's two headline cases

# %%
axes = book.panels(2, columns=1, height=3)
for ax, table, about in zip(axes, (titles, images), (about_titles, about_images), strict=True):
    tuned = table[~table["backbone"].str.endswith("-probe")].query("method != 'label-shift-oracle'")
    if len(tuned):
        idood.plot(tuned, chosen=True, per_run=True, ax=ax).set_title(about["title"])
        book.label_marks(ax)
book.show(
    axes,
    "Every epoch of every method and seed, for two fine-tuned models. If a run's square and ring "
    "differ, stopping early on ID accuracy missed its best OOD epoch.",
    alt="Two scatter plots of OOD against ID accuracy, coloured by method, with each run's best ID "
    "and best OOD epoch marked.",
    rests_on=[about_titles, about_images],
    number=6,
)

# %% [markdown]
# A ring can never lie below its square, because it is *defined* as the highest. Noise alone would
# part them. So our verdict comes from [the audit](your_runs.ipynb), this book's general check of
# a table of results. It looks for a fall along training, and between *settings* such as the
# methods, and allows for noise. Its "no" rules out a loss of two points.

# %%
book.judge_figure(6, titles, about_titles)

# %%
book.judge_figure(6, images, about_images)

# %% [markdown]
# ## All five
#
# Here is the same audit of every model in our five records.

# %%
records = ["arxiv-archive", "pcam-confounded", "imdb-counterfactual", "diabetes130", "pcam-drift"]
answers = pd.DataFrame(
    {"study": name, "model": model, "trade-off": idood.audit(rows).to_dict()["tradeoff"]}
    for name in records
    for model, rows in idood.load_results(name).groupby("backbone")
)
book.show_table(answers, {})

# %% [markdown]
# The audit confirms only a small trade-off: under drift, [longer training costs about a point
# OOD](drift.ipynb). The largest differences are among the shortcut's probes, where methods that
# show the rare groups more often [give up ID accuracy for them](shortcut.ipynb). What sets these
# cases apart may be [the size of the shift](shift.ipynb).
