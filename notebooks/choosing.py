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
# # Choosing without OOD labels
#
# **If ID accuracy is a poor guide and we have no OOD labels, what should we choose by?**
#
# The paper ends on this question. We put seven rules to the test, and then ask what a few labels
# would be worth.
#
# | rule | picks the checkpoint with | needs |
# |---|---|---|
# | best ID | the best ID accuracy | nothing |
# | early stopping | the best ID accuracy, among the first epoch's | nothing |
# | class shares | OOD predictions whose class shares are nearest to those ID | OOD inputs |
# | average confidence | the highest mean confidence on OOD inputs | OOD inputs |
# | thresholded confidence | most OOD inputs above a confidence set on ID data | OOD inputs |
# | agreement-on-the-line | the best OOD accuracy, as inferred from how models agree | OOD inputs |
# | shifted validation | best accuracy on [recoloured](stain.ipynb) patches | knowing the shift |
#
# Each rule picks among one seed's checkpoints: of [our heads](main_result.ipynb), and of [the
# shortcut's probes](shortcut.ipynb). It sees 1,000 OOD patches, of which a share are tumour that it
# is not told. Its pick is scored on the other OOD patches, weighted to the same share.

# %% tags=["parameters"]
# `study` may also be a run folder. With `train`, it is trained at `scale`; without, it is loaded.
# In Colab, take the scale `colab`, with /content/drive/MyDrive/idood as `storage` to resume from.
study = "pcam-choice"  # @param ["pcam-choice", "camelyon17-choice"] {allow-input: true}
probes = "pcam-confounded-choice"  # @param {type: "string"}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
backbones = ""  # @param ["", "train", "official"] {allow-input: true}
download_from = ""  # @param ["", "mirror", "official"]
# A setting left as None is the study's own.
n_backbones = None  # @param {type: "raw"}
n_seeds = None  # @param {type: "raw"}

# %% tags=["hide-input"]
import pandas as pd
import seaborn as sns

from idood import companion as book

table, about = book.load_study(study, globals())
of_probes, about_probes = book.load_study(
    probes, {"scale": scale, "train": train, "storage": storage}
)

# %% [markdown]
# ## Without labels
#
# A row of either table is one pick. Its gain is its OOD accuracy minus that of the best ID
# checkpoint in the same trial. The repeats are the backbones, or the seeds where there is only one
# backbone.


# %%
def gains_of(picks):
    guesses = picks.query("rule == 'best ID'").assign(rule="the commoner class")
    guesses["ood_acc"] = 0.5 + (guesses["prevalence"] - 0.5).abs()
    trial = ["backbone", "seed", "head"]
    baseline = picks.query("rule == 'best ID'").set_index(trial)["ood_acc"].rename("baseline")
    picks = pd.concat([picks, guesses], ignore_index=True).join(baseline, on=trial)
    picks["gain"] = 100 * (picks["ood_acc"] - picks["baseline"])
    picks["repeat"] = picks["backbone" if picks["backbone"].nunique() > 1 else "seed"]
    picks["tumour"] = (100 * picks["prevalence"]).round()
    keys = ["rule", "labels", "tumour", "repeat"]
    return picks.query("rule != 'best ID'").groupby(keys, sort=False)["gain"].mean().reset_index()


gains = {"heads": gains_of(table), "probes": gains_of(of_probes)}
both = pd.concat(gains, names=["models"]).reset_index("models").reset_index(drop=True)
unlabelled = both.query("labels == 0 and rule != 'the commoner class'")

# %%
axes = book.panels(8, height=1.35, sharex=True, sharey=True)
for ax, (rule, rows) in zip(axes, unlabelled.groupby("rule", sort=False), strict=True):
    line = {"hue": "models", "errorbar": book.interval, "legend": ax is axes[0]}
    sns.lineplot(rows, x="tumour", y="gain", **line, ax=ax)
    ax.axhline(0, color="black", lw=0.6)
    ax.set(title=rule, xlabel="OOD patches that are tumour (%)", ylabel="gain in points")
    ax.set_xticks(range(10, 91, 20))
sns.move_legend(axes[0], "lower left", ncols=2, title=None, borderaxespad=0)
book.show(
    axes,
    "What each rule gains in OOD accuracy over choosing by ID, with 95% intervals. Below zero, it "
    "does harm. A random pick shows what knowing nothing gains, and the oracle the most that any "
    "pick could.",
    alt="A small line plot for each rule, of its gain on the heads and on the probes against the "
    "share of OOD patches that are tumour.",
    rests_on=[about, about_probes],
)

# %% [markdown]
# Here are the gains on balanced classes. We designed this experiment after trials on backbones 0
# to 3, so the heads' table shows the others apart.

# %%
budget = {name: min(100, rows["labels"].max()) for name, rows in gains.items()}


def gains_at(name, tumour):
    """A row for each repeat, and a column for each rule. Those that use labels get `budget`."""
    rows = gains[name][gains[name]["labels"].isin([0, budget[name]])]
    return rows[rows["tumour"] == tumour].pivot_table("gain", "repeat", "rule", sort=False)


for name, n in budget.items():
    gain = gains_at(name, 50).drop(columns="the commoner class").rename_axis(columns=f"on {name}")
    has_backbones = name == "heads" and table["backbone"].nunique() > 1
    named = {rule: f"{rule}, with {n} labels" for rule in ("selection", "threshold")}
    book.show_effects(gain.rename(columns=named), about if has_backbones else None)

# %% [markdown]
# ## With a few labels
#
# We can spend labels on *selection*, picking the checkpoint that gets most of them right. Or we can
# keep the best ID checkpoint, and refit only its *threshold*. Where one class is rare, accuracy is
# cheap, so the control is to call every patch *the commoner class*.

# %%
axes = book.panels(4, height=2.3)
colours = {"selection": book.BLUE, "threshold": book.RED, "the commoner class": book.GREY}
line = {"y": "gain", "hue": "rule", "palette": colours, "errorbar": book.interval}
for top, bottom, (name, rows) in zip(axes[:2], axes[2:], gains.items(), strict=True):
    n = budget[name]
    sns.lineplot(rows.query("labels > 0 and tumour == 50"), x="labels", **line, legend=0, ax=top)
    top.set(title=f"{name}, 50% tumour", xscale="log", xlabel="OOD labels")
    top.xaxis.set_major_formatter("{x:,.0f}")
    compared = rows[(rows["labels"] == n) | (rows["rule"] == "the commoner class")]
    sns.lineplot(compared, x="tumour", **line, legend=name == "probes", ax=bottom)
    bottom.set(title=f"{name}, {n} labels", xlabel="tumour (%)", xticks=range(10, 91, 20))
for ax in axes:
    ax.axhline(0, color="black", lw=0.6)
    ax.set(ylabel="gain in points")
handles, names = axes[-1].get_legend_handles_labels()
axes[-1].get_legend().remove()
axes[-1].figure.legend(handles, names, loc="outside upper center", ncols=3)
book.show(
    axes,
    "What OOD labels gain over choosing by ID, with 95% intervals: above, as their number grows, "
    "and below, as the classes' shares change.",
    alt="Four line plots of the gain from selection and from refitting the threshold: for heads "
    "and for probes, against the number of labels and against the share of tumour.",
    rests_on=[about, about_probes],
)

# %% [markdown]
# ## The answer

# %%
claims = {}
for name, n in budget.items():
    gain = gains_at(name, 50)
    where = f"On the {name}, at 50% tumour,"
    claims[f"{where} selecting on {n} labels beats choosing by ID."] = gain["selection"]
    claims[f"{where} it beats refitting too."] = gain["selection"] - gain["threshold"]
    rarest = gains[name]["tumour"].min()
    gain = gains_at(name, rarest)
    where = f"On the {name}, at {rarest:.0f}%,"
    claims[f"{where} refitting beats selecting."] = gain["threshold"] - gain["selection"]
    claims[f"{where} it beats the commoner class too."] = (
        gain["threshold"] - gain["the commoner class"]
    )
verdicts = book.judge(about, claims)
verdicts

# %% [markdown]
# **In our record, no rule without labels is both safe and clearly useful on both shifts.**
# Matching the class shares gains when the OOD shares are as assumed, and does harm where tumour is
# much commoner than that. Shifted validation helps the heads, and does nothing for the probes.
# Early stopping harms the probes unless tumour is common. On balanced classes, average confidence
# gains a point for the probes alone, and thresholded confidence and agreement-on-the-line gain
# nothing clear.
#
# **If your classes are about balanced and you can label a hundred OOD examples, select on those.**
# Where tumour is rare, refitting the threshold gains far more accuracy. Yet it does no better
# there than always naming the commoner class, so accuracy is then the wrong score to choose by.
#
# These gains come from one dataset and two shifts. Take them as a warning of how a rule can fail,
# and not as a promise.
# [`idood.choose`](../book/reference/experiments.md#choosing-in-your-own-runs) applies the rules
# to your own runs. If you do have OOD labels, [let the audit choose](practice.ipynb).
