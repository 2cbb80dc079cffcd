# %% tags=["install"]
source = ""  # @param {type: "string"}
import importlib.util

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    assert source, "Set `source` to idood's git URL, or upload its wheel and give the file's name."
    package = source if source.endswith(".whl") else f"idood @ git+{source}"
    get_ipython().run_line_magic("pip", f'install --quiet "{package}"')

# %% [markdown]
# # Audit your own runs
#
# **Which of your checkpoints should you use, and is ID accuracy a safe guide to it?**
#
# The paper argues in Sections 4 and 8 that a trade-off is easily missed if only one checkpoint of
# each run is examined, such as the last or the best ID. This chapter looks for one among all the
# checkpoints that you have logged. It needs no GPU, and your data is not sent anywhere. From a
# terminal, the audit is one command:
#
# ```sh
# idood audit runs.csv --html report.html
# ```
#
# In this notebook, set `path` to a [table or a folder of logs](../book/reference/logs.md). In
# Colab, first upload it through the Files pane. Without a `path`, we audit the small experiment
# that follows.

# %% tags=["parameters"]
# `options` says how to read `path`, as in {"id": "val_acc", "ood": "test_acc", "n_ood": 5000}.
path = ""  # @param {type: "string"}
options = {}  # @param {type: "raw"}

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
from scipy import special, stats

import idood
from idood import companion as book
from idood import examples

# %% [markdown]
# ## One call per epoch logs all that the audit needs
#
# Our simulated task has two features. The first is a noisy measurement of the label. The second is
# a spurious feature with little noise, which agrees with the label in 90% of the ID examples and in
# half of the OOD examples.

# %%
rng = np.random.default_rng(0)


def simulate(size, agreement):
    labels = rng.integers(2, size=size)
    agrees = rng.random(size) < agreement
    signs = 2 * np.c_[labels, np.where(agrees, labels, 1 - labels)] - 1
    return rng.normal(signs * [1.5, 0.5], [2.0, 0.1]), labels, agrees


inputs, labels, agrees = simulate(2000, agreement=0.9)
held_out = {
    "id": simulate(20_000, agreement=0.9),
    "ood": simulate(20_000, agreement=0.5),
    "ood_val": simulate(5000, agreement=0.5),
}

# %% [markdown]
# We train logistic regression by SGD, with six seeds for each of two methods. ERM samples all
# examples equally, and *upweighting* samples three times as often those on which the spurious
# feature is wrong. After each epoch, `idood.score` turns each split's logits and labels into one
# row of accuracies, confidences and test set sizes. It takes torch tensors too, so the same call
# fits your own loop. Add the columns that name the checkpoint, and keep every epoch.


# %%
def train(sampling_weights, seed):
    rng = np.random.default_rng(seed)
    weights, chances = np.zeros(2), sampling_weights / sampling_weights.sum()
    for epoch in range(1, 11):
        for batch in rng.choice(len(labels), size=(20, 100), p=chances):
            errors = special.expit(inputs[batch] @ weights) - labels[batch]
            weights -= 0.1 * errors @ inputs[batch] / len(batch)
        outputs = {split: (x @ weights, y) for split, (x, y, _) in held_out.items()}
        yield {"seed": seed, "epoch": epoch, **idood.score(**outputs)}


methods = {"erm": np.ones(len(labels)), "upweighting": np.where(agrees, 1, 3)}
logged = pd.DataFrame(
    {"method": method, **row}
    for method, sampling_weights in methods.items()
    for seed in range(6)
    for row in train(sampling_weights, seed)
)

# %% [markdown]
# ## Each run's path shows what training trades
#
# `idood.read` works out which columns hold the scores, the run and the step. If a column's role is
# unclear and would change the answer, it stops and names the option to add. Print `sweep` to check
# how your file was read.

# %%
sweep = idood.read(path or logged, **options)
report = idood.audit(sweep)

axes = np.ravel(book.panels(len(report.to_dict()["panels"]), height=4))
idood.plot(report, paths=sweep.table["step"].notna().any(), ax=axes)
book.label_marks(axes[0])
book.show(axes, rests_on="your own data" if path else "simulation")

# %% [markdown] tags=["caption"]
# **In the example, every run moves right and down.** Each thin line follows one run from its first
# epoch to its last. The black arrow leads from the best ID checkpoint to the one that the audit
# recommends.

# %% [markdown]
# The model learns the noisy feature first, because that feature has the larger scale. As it comes
# to rely on the spurious one, it gains ID accuracy and loses OOD accuracy. Upweighting follows the
# same curve, but does not get as far. The audit puts numbers on this.

# %%
report

# %% [markdown]
# The report names a checkpoint, and compares it with the best ID model and with the *oracle*, which
# selects on the OOD test set and so is only a reference. It then answers whether there is a
# trade-off:
#
# - **Yes:** somewhere in the sweep, gaining ID accuracy reliably costs OOD accuracy. Select on OOD
#   validation data, and report both scores.
# - **No:** a cost of two points or more is ruled out. Still check, in
#   `report.to_text(details=True)`, that selecting by ID beats a random pick.
# - **Inconclusive:** the table cannot tell. Add the runs, settings or test examples that the report
#   asks for.
#
# The audit sees only the models that you trained, and only the shift that you measured. If you kept
# one checkpoint per run, it cannot see a trade-off along training. [The
# reference](../book/reference/audit.md) describes its tests, and its exports to HTML, Markdown and
# LaTeX.
#
# ## A method can gain OOD accuracy just by giving up ID accuracy
#
# Where there is a trade-off, stopping ERM early also gains OOD accuracy. So `idood.compare` asks
# two questions: whether a method beats the baseline, and whether it beats the baseline's
# checkpoints *of the same ID accuracy*. For your own table, change `by` to the column that names
# the method, and `baseline` to one of its values.

# %%
try:
    comparison = idood.compare(sweep, by="method", baseline="erm")
except idood.IdoodError as error:
    comparison = f"Nothing was compared. {error}"
print(comparison)

# %% [markdown]
# Upweighting gains about three points OOD over ERM, which would look like progress in a table of
# OOD scores alone. At matched ID accuracy it gains nothing, so stopping ERM early would have done
# as well. The report calls the baseline's curve its *front*. That is a mean over the checkpoints
# that you trained, unlike [the attainable front](front.ipynb), which is fitted.
#
# ## A pooled correlation misleads in both directions
#
# Why not just correlate the two columns? To find out, we simulate sweeps of 12 runs whose truth we
# know. In the first kind, the ID and OOD scores are independent random walks. In the second, better
# runs are better on both scores, but each run loses four points OOD while it gains five ID. We test
# 100 sweeps of each kind for a negative Spearman correlation over all checkpoints, at the 5% level,
# and we also audit them.


# %%
def finds_trade_off(runs):
    pooled = stats.spearmanr(runs["id_acc"], runs["ood_acc"], alternative="less")
    answer = idood.audit(runs).to_dict()["tradeoff"]
    return {"pooled test says yes": pooled.pvalue < 0.05, "audit says yes": answer == "yes"}


truths = {"unrelated scores": False, "a trade-off in every run": True}
trials = pd.DataFrame(
    {
        "truth": truth,
        "seed": seed,
        **finds_trade_off(examples.sweep(trade_off=trade_off, seed=seed)),
    }
    for truth, trade_off in truths.items()
    for seed in range(100)
)
rates = trials.drop(columns="seed").groupby("truth", sort=False).mean()
book.show_table(rates, "{:.0%}")

# %%
false_alarm = trials.query("truth == 'unrelated scores' and `pooled test says yes`")["seed"].min()
axes = book.panels(2, height=3)
for ax, (truth, trade_off), seed in zip(axes, truths.items(), (false_alarm, 0), strict=True):
    runs = examples.sweep(trade_off=trade_off, seed=seed)
    runs[["id_acc", "ood_acc"]] *= 100
    ax.scatter(runs["id_acc"], runs["ood_acc"], s=6, color=book.GREY, lw=0, label="checkpoints")
    for _, rows in runs.groupby("run"):
        ends = rows.iloc[[0, -1]]
        ax.plot(ends["id_acc"], ends["ood_acc"], color=book.RED, label="a run, first epoch to last")
    book.add_arrows(ax)
    correlation = runs["id_acc"].corr(runs["ood_acc"], method="spearman")
    title = f"{truth}\npooled correlation {correlation:+.2f}".replace("-0", "−0")
    ax.set(title=title, xlabel="ID accuracy (%)", ylabel="OOD accuracy (%)")
book.label_marks(ax)
book.show(axes, rests_on="simulation")

# %% [markdown] tags=["caption"]
# **The pooled correlation is negative where there is no trade-off, and positive where there is
# one.** The arrows point every way on the left, and all one way on the right. The left panel is the
# first sweep that misled the pooled test, and the right panel is the first sweep of its kind.

# %% [markdown]
# The pooled test finds a trade-off in 31% of the sweeps that have none, because it counts the
# epochs of a run as independent evidence. It also misses nearly every real one, because the
# differences between runs hide what happens within them. The audit treats each run as one sample
# and looks inside it, so it is rarely wrong on either kind. These are easy cases, and [the
# reference](../book/reference/audit.md) lists the trade-offs that it finds less often.
#
# ## The answer
#
# Log the ID and OOD scores of every epoch, for at least four runs, and audit them all. If the audit
# finds a trade-off, the best ID checkpoint is not a safe choice, so select on an OOD validation set
# that is separate from the test set. If you have no such set, see [Choosing a
# model](choosing.ipynb).
