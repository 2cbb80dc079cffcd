# %% tags=["install"]
# @title Install idood from its git URL or a wheel, if it is missing
source = ""  # @param {type: "string"}
import importlib.util
import subprocess
import sys

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    if not source and "google.colab" in sys.modules:
        (source,) = importlib.import_module("google.colab.files").upload()
    assert source, "Set `source` to idood's git URL or wheel, and run this cell again."
    url = source.removeprefix("git+").replace(":///", "://localhost/")
    package = f"{source}[train]" if source.endswith(".whl") else f"idood[train] @ git+{url}"
    pip = subprocess.run([sys.executable, "-m", "pip", "install", package], capture_output=True)
    assert pip.returncode == 0, pip.stderr.decode()

# %% [markdown]
# # Three tests on fresh backbones
#
# **Do the paper's patterns appear on backbones that we had not looked at?**
#
# We found three of the paper's patterns in the results of our first ten DenseNets, but only after
# looking at them. A pattern that is found in that way can be luck. So we fixed the three tests
# below, with their thresholds, and only then trained heads on new backbones: five fine-tuned
# ResNet-18s, and ten DenseNets with seeds 10 to 19. Each architecture is tested by itself.
#
# Heads that share a backbone are correlated, so we treat each backbone as one sample. A test
# confirms its claim if every 95% confidence interval that it names is on the stated side.

# %% tags=["parameters"]
# `study` may also be a run folder. With `train`, it is trained at `scale`; without, it is loaded.
# In Colab, take the scale `colab`, with /content/drive/MyDrive/idood as `storage` to resume from.
study = "pcam-front-resnet18"  # @param ["pcam-front-resnet18", "pcam-front"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
# A setting left as None is the study's own.
n_backbones = None  # @param {type: "raw"}
n_seeds = None  # @param {type: "raw"}

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
from scipy import stats

from idood import companion as book

table, about = book.load_study(study, globals())

# %% [markdown]
# ## Figure 3: diverse heads include better OOD models
#
# The paper's caption says that the diverse set *includes* models with higher OOD and lower ID
# accuracy. We select each method's best checkpoint on OOD validation data, and compare the two on
# the test sets. ERM offers one head for each seed and epoch, and the diverse method offers 24. To
# give both equally many candidates, we select among the diverse heads of one number at a time, and
# average the 24 results.
#
# **The test:** diverse minus ERM is above zero in OOD accuracy, and below zero in ID accuracy.


# %%
def selected(rows, metric):
    """Each backbone's scores, for the checkpoint that is best on OOD validation data."""
    candidates, validation = ["backbone", "head"], f"ood_val_{metric}"
    best = rows[rows[validation] == rows.groupby(candidates)[validation].transform("max")]
    scores = best.groupby(candidates)[[f"id_{metric}", f"ood_{metric}"]].mean()
    return 100 * scores.groupby("backbone").mean()


erm, diverse = table.query("method == 'erm'"), table.query("method == 'diverse'")
lead = pd.concat([selected(diverse, m) - selected(erm, m) for m in ("acc", "auroc")], axis=1)

# %% [markdown]
# ## OOD performance rises and then falls with training time
#
# SGD moves further with more epochs, a higher learning rate or smaller batches. We call
# $T = \text{epochs} \times \text{learning rate} / \text{batch size}$ the training time, in units
# of one default epoch, and train ERM heads with six settings that together cover $T$ from 0.06 to
# 100. We average each backbone's checkpoints in three windows: early ($T \le 0.15$), middle
# ($0.5 \le T \le 1$) and late ($T \ge 10$).
#
# **The test:** OOD AUROC is higher in the middle than early, and higher in the middle than late,
# while ID AUROC is higher late than in the middle.

# %%
timed = table.query("kind == 'erm'")
timed = timed.assign(T=timed.eval("epoch * learning_rate / batch_size * 32 / 0.001").round(6))
windows = {"early": "T <= 0.15", "middle": "0.5 <= T <= 1", "late": "T >= 10"}
early, middle, late = (
    100 * timed.query(window).groupby("backbone")[["id_auroc", "ood_auroc"]].mean()
    for window in windows.values()
)
changes = pd.DataFrame(
    {
        "OOD, early to middle": (middle - early)["ood_auroc"],
        "OOD, middle to late": (late - middle)["ood_auroc"],
        "ID, middle to late": (late - middle)["id_auroc"],
    }
)

# %% [markdown]
# ## Figure 5: the last epochs form a vertical line
#
# The paper keeps ERM's heads after a fixed number of epochs, pools the backbones, and gets a
# vertical line. We compare the standard deviations of the backbones' mean OOD and ID accuracies at
# the last epoch. Accuracies near 100% have less room to vary, so we take them on the probit scale.
# If a backbone were equally lucky on both test sets, the ratio would be 1.
#
# **The test:** the ratio of OOD to ID standard deviation is above 1. Its interval comes from the F
# distribution, which is conservative when the two scores are correlated.

# %%
last = erm[erm["epoch"] == erm["epoch"].max()]
means = last.groupby("backbone")[["id_acc", "ood_acc"]].mean()
id_spread, ood_spread = stats.norm.ppf(means).std(axis=0, ddof=1)
ratio = ood_spread / id_spread
ratio_low, ratio_high = ratio * np.sqrt(stats.f.ppf([0.025, 0.975], *[len(means) - 1] * 2))
