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
    package = source if source.endswith(".whl") else f"idood @ git+{url}"
    pip = subprocess.run([sys.executable, "-m", "pip", "install", package], capture_output=True)
    assert pip.returncode == 0, pip.stderr.decode()

# %% [markdown]
# # Audit your own runs
#
# **Which of the models that you already have should you use, and is ID accuracy a safe guide?**
#
# You need a table with a row per checkpoint, holding an ID score, an OOD score, and ideally the
# run and epoch that it came from. With a separate OOD validation score, the audit can recommend a
# better model, and `idood.score` computes all of these scores in your own training loop. The log
# folders of most training tools will also do. Nothing is trained, and your data is not sent
# anywhere.
#
# From a terminal, it is one command:
#
# ```sh
# idood audit runs.csv --html report.html
# ```
#
# In this notebook, set `path` below. In Colab, set `upload = True` instead, and you will be asked
# for a file. Columns that you leave as `None` are inferred where their names are unambiguous. With
# no file, this page audits a simulated sweep.

# %% tags=["parameters"]
# Columns are None, a name in quotes, or for `ood_column` and `run_column` a list of names.
# `n_id` and `n_ood` are the sizes of the two test sets, if you know them.
path = ""  # @param {type: "string"}
upload = False  # @param {type: "boolean"}
id_column = None  # @param {type: "raw"}
ood_column = None  # @param {type: "raw"}
run_column = None  # @param {type: "raw"}
step_column = None  # @param {type: "raw"}
ood_val_column = None  # @param {type: "raw"}
n_id = None  # @param {type: "raw"}
n_ood = None  # @param {type: "raw"}

# %% tags=["hide-input"]
import pandas as pd
from scipy import stats

import idood
from idood import companion as book
from idood import examples

if upload:
    path = book.uploaded_file()
if path:
    table = path
    book.say("The report below rests on **your own data**.")
else:
    table, n_id, n_ood = examples.sweep(trade_off=True, validated=True), 5000, 5000
    book.say(
        "The report below rests on a **simulation** of 12 runs. Better runs are better on both "
        "scores, but within each run, 5 points gained ID cost 4 points OOD. The table starts:"
    )
    book.show_table(table.head(3), dict.fromkeys(["id_acc", "ood_acc", "ood_val_acc"], "{:.4f}"))

# %%
report = idood.audit(
    table,
    id=id_column,
    ood=ood_column,
    run=run_column,
    step=step_column,
    ood_val=ood_val_column,
    n_id=n_id,
    n_ood=n_ood,
)
report

# %% [markdown]
# ## Why not just compute a correlation?
#
# One pooled correlation goes wrong in both directions. It counts the epochs of a run as
# independent evidence, so it finds trends in noise. And it averages over the whole cloud, so it
# misses a trade-off that sits inside runs or among the best models. Here are both failures, on
# simulated sweeps whose answer we know.


# %%
def alarms(trade_off, seed):
    runs = examples.sweep(trade_off=trade_off, seed=seed)
    pooled = stats.spearmanr(runs["id_acc"], runs["ood_acc"], alternative="less")
    return pooled.pvalue < 0.05, idood.audit(runs).to_dict()["tradeoff"] == "yes"


truths = {"unrelated scores": False, "a trade-off within runs": True}
rates = pd.DataFrame(
    [
        (kind, *pd.DataFrame(alarms(truth, seed) for seed in range(100)).sum())
        for kind, truth in truths.items()
    ],
    columns=["100 sweeps of", "pooled test says yes", "audit says yes"],
)
book.show_table(rates, {})

# %% [markdown]
# ## Reading the verdict
#
# | verdict | it means | what to do |
# |---|---|---|
# | yes | Somewhere, gaining ID reliably costs OOD. | Select on OOD validation data; report both. |
# | no | No trend costs 2 points or more. | See whether ID beats the random pick. |
# | inconclusive | The table cannot tell. | Add what it asks for: runs, settings or examples. |
#
# The audit sees only the models that you trained, and only the shift that you measured. If you
# kept one checkpoint per run, a trade-off along training is invisible to it.
#
# `report.to_dict()` has every number, `idood.plot(report)` the figure, and `report.to_html()` a
# page to share. For a paper, there are `to_frame()`, `to_markdown()` and `to_latex()`, and
# `idood.compare(table, by="method", baseline="erm")` asks whether your method beats a baseline ID
# and OOD. The reference pages give [the method and its error rates](../book/reference/audit.md),
# and [the formats](../book/reference/logs.md). If you have data but no runs yet,
# [the next chapter](your_data.ipynb) makes the table.
