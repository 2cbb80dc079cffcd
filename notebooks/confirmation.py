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
# # Three tests on fresh backbones
#
# **Do the paper's patterns appear on backbones that we had not looked at?**
#
# We found three of the paper's patterns in the results of our first ten DenseNets, but only after
# looking at them. A pattern that is found in that way can be luck. So we fixed the three tests
# below, with their thresholds, before any head was trained on new backbones: five fine-tuned
# ResNet-18s, and ten DenseNets with seeds 10 to 19. Each architecture is tested by itself. **The
# DenseNets have not been trained yet**, so the results below are those of the ResNets.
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
import seaborn as sns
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

# %% [markdown]
# ## What the tests found

# %%
tests = {
    "Figure 3": {"OOD accuracy": (lead["ood_acc"], 1), "ID accuracy": (lead["id_acc"], -1)},
    "rise and fall": dict(
        zip(changes, zip(changes.T.to_numpy(), (1, -1, 1), strict=True), strict=True)
    ),
}
found = [
    (test, name, f"{book.interval(values):+z.1f}", book.interval(sign * values)[0] > 0)
    for test, parts in tests.items()
    for name, (values, sign) in parts.items()
]
ratio_text = f"{ratio:.1f} ({ratio_low:.1f} to {ratio_high:.1f})"
found.append(("Figure 5", "OOD ÷ ID deviation", ratio_text, ratio_low > 1))
found = pd.DataFrame(found, columns=["test", "quantity", "estimate (95% CI)", "as predicted"])
book.say(f"These are the results on the {len(lead)} backbones of `{about['study']}`.")
book.show_table(found.replace({True: "yes", False: "no"}), {})
book.say(
    "The test of Figure 3 is in accuracy. In AUROC, the diverse heads' OOD lead is "
    f"{book.interval(lead['ood_auroc']):+z.1f} points."
)

# %% [markdown]
# In our record, **one of the three tests confirms its claim**: the last epochs form a vertical
# line. The diverse heads lose ID accuracy, but with equally many candidates they gain nothing OOD.
# And OOD AUROC rises with training time, but does not fall again. With five backbones, the
# intervals leave room for effects of about a point.
#
# For comparison, here is the test of Figure 3 on the first ten DenseNets, where we found the
# pattern.

# %%
first, _ = book.load_study("pcam", {})
first_erm, first_diverse = first.query("method == 'erm'"), first.query("method == 'diverse'")
first_lead = selected(first_diverse, "acc") - selected(first_erm, "acc")
book.say(
    f"There, the diverse heads gain {book.interval(first_lead['ood_acc']):+.1f} points OOD, and "
    f"{book.interval(first_lead['id_acc']):+.1f} ID. That result is exploratory."
)

# %% [markdown]
# The figure follows ERM through the whole range of training times. Each point averages the
# checkpoints in half a decade of $T$, measured from each backbone's middle window.

# %%
scores = {"id_auroc": "ID", "ood_auroc": "OOD"}
binned = timed.assign(T=10 ** (np.round(2 * np.log10(timed["T"])) / 2))
curves = 100 * binned.groupby(["backbone", "T"])[list(scores)].mean()
curves = curves.sub(middle, level="backbone").rename(columns=scores).droplevel("backbone")

ax = book.panels()
sns.lineplot(curves, errorbar=book.interval, palette=[book.BLUE, book.RED], dashes=False, ax=ax)
ax.axhline(0, color="black", lw=0.6)
ax.set(xscale="log", xlabel="training time T (default epochs)", ylabel="change in AUROC (points)")
book.show(
    ax,
    "ERM heads under six optimiser settings. Bands are 95% confidence intervals over backbones.",
    alt="Two lines, for ID and OOD AUROC, against training time on a logarithmic axis.",
    rests_on=about,
)

# %% [markdown]
# In our record, both scores rise until about one default epoch, and are flat after it. A fine-tuned
# backbone has already been fitted to the training set, so longer training has no further ID
# accuracy to gain, and nothing to trade for it.
#
# ## The loss as printed
#
# Our diverse heads use a variant of the paper's Eq. 1, which squares each product of gradients. The
# printed, *signed* loss has [no minimum](gradient.ipynb), but it stays finite for ten epochs if its
# weight λ is small. The first weight below is the paper's 10, divided among the 276 pairs of heads.
# We give the middle 96% of one seed's checkpoints, and the one that is best on OOD validation data.

# %%
methods = ["erm", "diverse", *table["method"][table["method"].str.startswith("signed")].unique()]
runs = table.query("method in @methods and seed == 0").groupby(["method", "backbone"])
ends = {end: 100 * runs[["id_acc", "ood_acc"]].quantile(end) for end in (0.02, 0.98)}
best = 100 * table.loc[runs["ood_val_acc"].idxmax()].set_index(["method", "backbone"])["ood_acc"]
losses = pd.DataFrame(
    {
        "ID from": ends[0.02]["id_acc"],
        "ID to": ends[0.98]["id_acc"],
        "OOD from": ends[0.02]["ood_acc"],
        "OOD to": ends[0.98]["ood_acc"],
        "OOD, selected": best,
    }
)
book.show_table(losses.groupby("method").mean().loc[methods], "{:.1f}")

# %% [markdown]
# In our record, only the signed loss at its largest weight gives the wide range of ID accuracies
# that the paper shows. It finds no better OOD head than our squared variant does. [The next
# chapter](front.ipynb) asks how good a head could be.
