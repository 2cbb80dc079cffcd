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
# below, with their thresholds, before any head was trained on new backbones: ten DenseNets with
# seeds 10 to 19, and five fine-tuned ResNet-18s. Each architecture is tested by itself. We had seen
# one earlier trial of the ResNets' recipe, and all backbones share the same test sets.
#
# Heads that share a backbone are correlated, so we treat each backbone as one sample. A test
# confirms its claim if every 95% confidence interval that it names is on the stated side.

# %% tags=["parameters"]
# `study` may also be a run folder. With `train`, it is trained at `scale`; without, it is loaded.
# In Colab, take the scale `colab`, with /content/drive/MyDrive/idood as `storage` to resume from.
study = "pcam-front"  # @param ["pcam-front", "camelyon17-front"] {allow-input: true}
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

first, about = book.load_study(study, globals())
second, about_second = book.load_study("pcam-front-resnet18", {})
table = pd.concat(
    [first.assign(network=about["study"]), second.assign(network="ResNet-18")], ignore_index=True
).replace({"network": {"pcam-front": "DenseNet-121"}})
table["backbone"] = table["network"] + ", " + table["backbone"].astype(str)
network = table.groupby("backbone")["network"].first()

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
spread = means.apply(stats.norm.ppf).groupby(network).std()
ratios = spread["ood_acc"] / spread["id_acc"]

# %% [markdown]
# ## What the tests found

# %%
tests = {
    ("Figure 3", "OOD accuracy"): (lead["ood_acc"], 1),
    ("Figure 3", "ID accuracy"): (lead["id_acc"], -1),
    **{
        ("rise and fall", name): (changes[name], sign)
        for name, sign in zip(changes, (1, -1, 1), strict=True)
    },
}
for name, backbones in network.groupby(network).groups.items():
    found = {
        key: (
            f"{book.interval(values[backbones]):+z.1f}",
            book.interval(sign * values[backbones])[0] > 0,
        )
        for key, (values, sign) in tests.items()
    }
    low, high = ratios[name] * np.sqrt(stats.f.ppf([0.025, 0.975], *[len(backbones) - 1] * 2))
    found["Figure 5", "OOD ÷ ID deviation"] = (
        f"{ratios[name]:.1f} ({low:.1f} to {high:.1f})",
        low > 1,
    )
    found = pd.DataFrame(found, index=["estimate (95% CI)", "as predicted"]).T
    found["as predicted"] = found["as predicted"].map({True: "yes", False: "no"})
    book.say(
        f"**{name}, {len(backbones)} backbones.** The test of Figure 3 is in accuracy. In AUROC, "
        f"the diverse heads lead by {book.interval(lead['ood_auroc'][backbones]):+z.1f} points OOD."
    )
    book.show_table(found.rename_axis(["test", "quantity"]), {})

# %% [markdown]
# In our record, **the DenseNets confirm the paper's main result**: the diverse heads include models
# with higher OOD and lower ID accuracy. The lead vanishes in AUROC, so these heads have a better
# threshold for the purple stain, and not a better ranking. Longer training clearly gains ID and
# loses OOD. The rise before that fall is not significant, so the second test as a whole fails. The
# last epochs form the vertical line that, as the paper argues, hides both effects.
#
# **The fine-tuned ResNets show only the vertical line.** We find neither a lead for the diverse
# heads nor a fall, though with five backbones the intervals leave room for about 1.4 points.
#
# For comparison, here is the test of Figure 3 on the first ten DenseNets, where we found the
# pattern.

# %%
pilot, _ = book.load_study("pcam", {})
pilot_erm, pilot_diverse = pilot.query("method == 'erm'"), pilot.query("method == 'diverse'")
pilot_lead = selected(pilot_diverse, "acc") - selected(pilot_erm, "acc")
book.say(
    f"There, the diverse heads gain {book.interval(pilot_lead['ood_acc']):+.1f} points OOD, and "
    f"{book.interval(pilot_lead['id_acc']):+.1f} ID. That result is exploratory."
)

# %% [markdown]
# The figure follows ERM through the whole range of training times. Each point averages the
# checkpoints in half a decade of $T$, measured from each backbone's middle window.

# %%
scores = {"id_auroc": "ID", "ood_auroc": "OOD"}
binned = timed.assign(T=10 ** (np.round(2 * np.log10(timed["T"])) / 2))
curves = 100 * binned.groupby(["backbone", "T"])[list(scores)].mean()
curves = curves.sub(middle, level="backbone").rename(columns=scores).reset_index("T")

axes = book.panels(2, sharey=True)
for ax, (name, rows) in zip(axes, curves.groupby(network), strict=True):
    line = {"errorbar": book.interval, "palette": [book.BLUE, book.RED], "dashes": False}
    sns.lineplot(rows.set_index("T"), **line, legend=ax is axes[0], ax=ax)
    ax.axhline(0, color="black", lw=0.6)
    ax.set(title=name, xscale="log", xlabel="training time T (default epochs)")
    ax.set(ylabel="change in AUROC (points)")
book.show(
    axes,
    "ERM heads under six optimiser settings. Bands are 95% confidence intervals over backbones.",
    alt="For each network, ID and OOD AUROC against training time on a logarithmic axis.",
    rests_on=[about, about_second],
)

# %% [markdown]
# In our record, the DenseNets' two scores rise together until about one default epoch. Then they
# part: ID gains another point, while OOD falls steadily. The ResNets' scores stay flat instead. A
# fine-tuned backbone has already been fitted to the training set, so longer training has no further
# ID accuracy to gain, and nothing to trade for it.
#
# ## The loss as printed
#
# Our diverse heads use a variant of the paper's Eq. 1, which squares each product of gradients. The
# printed, *signed* loss has [no minimum](gradient.ipynb), but it stays finite for ten epochs if its
# weight λ is small. The first weight below is the paper's 10, divided among the 276 pairs of heads.
# We give the middle 96% of one seed's checkpoints, and the one that is best on OOD validation data.
# These are means over backbones. ERM has 10 candidates here, and each other loss has 240.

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
losses = losses.join(network).groupby(["network", "method"]).mean()
book.show_table(losses.reindex(methods, level="method"), "{:.1f}")

# %% [markdown]
# In our record, only the signed loss at its largest weight gives the wide range of ID accuracies
# that the paper shows. Its selected head is within a point of our squared variant's. [The next
# chapter](front.ipynb) asks how good a head could be.
