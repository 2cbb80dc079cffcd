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
# # Choosing in practice
#
# **Given a table of checkpoints, which one should you ship?**
#
# `idood audit` answers that, and says whether there is a trade-off. Here it takes [our own
# study](main_result.ipynb). All heads on a backbone inherit its luck, so it counts each backbone as
# one run.

# %% tags=["parameters"]
# `study` may also be a run folder. With `train`, it is trained at `scale`; without, it is loaded.
# In Colab, take the scale `colab`, with /content/drive/MyDrive/idood as `storage` to resume from.
study = "pcam"  # @param ["pcam", "camelyon17"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
backbones = ""  # @param ["", "train", "official"] {allow-input: true}
download_from = ""  # @param ["", "mirror", "official"]
# A setting left as None is the study's own. `models` may replace the backbones, as in
# ["resnet18-probe"]. This chapter needs both of its methods, ERM and diverse heads.
models = None  # @param {type: "raw"}
n_backbones = None  # @param {type: "raw"}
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

table, about = book.load_study(study, globals())

# %%
report = idood.audit(table)
ax = idood.plot(report, color="", ax=book.panels(height=3.3)).set_title("").axes
book.label_marks(ax)
choice = report.to_dict()["recommendation"]
book.show(
    ax,
    "All backbones in one plot. The arrow leads from the best ID model to the recommended one.",
    alt="Scatter plot of OOD against ID accuracy, with the recommended model marked by a star.",
    rests_on=about,
)
book.say(
    f"The audit chooses by **{choice['rule']}**. Against the best ID model, that scores "
    f"{100 * choice['ood_gain']:+.1f} points OOD and {-100 * choice['id_cost']:+.1f} ID. A random "
    f"pick from the better half by ID would score {100 * choice['random_pick_gain']:+.1f} OOD."
)
if within := choice["within_runs"]:
    book.say(
        "That is one draw, and depends on which backbones the two models happen to have. On the "
        f"same backbone, the mean gain is {100 * within['ood_gain']:+.1f}, and a random pick's "
        f"{100 * within['random_pick_gain']:+.1f}, as [we saw before](selection.ipynb)."
    )

# %% [markdown]
# ## Is there a trade-off?
#
# The audit is not told where to look. It tries some twenty places and corrects for that, so it
# needs a clearer fall than [our one comparison](idea.ipynb) of the first and last epochs.

# %%
erm = table[table["method"] == "erm"]
answers = {}
for heads, rows in (("all", table), ("ERM", erm)):
    for metric, name in (("acc", "accuracy"), ("auroc", "AUROC")):
        columns = {side: f"{side}_{metric}" for side in ("id", "ood", "ood_val")}
        answers[heads, name] = idood.audit(rows, **columns).to_dict()["tradeoff"]
if about["scale"] != "quick":  # A smoke test gives no verdict.
    book.show_table(
        pd.Series(answers, name="trade-off").rename_axis(["heads", "score"]).to_frame(), {}
    )

# %% [markdown]
# A recommendation and a verdict are different things. OOD validation data is worth choosing by
# whenever OOD scores vary, with or without a trade-off.
#
# ## What to do
#
# The paper takes issue with two pieces of common advice: that one metric is enough, and that the
# way to OOD accuracy is more ID accuracy. Both are right on a rising line. But you cannot know that
# you are on one without looking.
#
# 1. **Measure both, at every epoch.** The checkpoints that you discard are
#    [the only evidence](selection.ipynb) of a trade-off that you will have.
# 2. **Look inside runs, and at the top of the range.** Poor models make nearly any pooled
#    correlation positive, and you will never ship those.
# 3. **Do not filter by ID accuracy before comparing methods.** One that pays for its robustness
#    with a little ID accuracy would be gone before it is scored.
# 4. **Select on OOD validation data**, kept apart from the OOD test set. [A few
#    labels](choosing.ipynb) go a long way. Report both scores, and the rule that chose the model.
# 5. **Check AUROC too.** It tells a wandering threshold from a worse ranking, which only other
#    features or data can mend. But do not refit a threshold on a handful of labels.
# 6. **Do not read a scatter plot as a law.** It charts the models that somebody trained.
#
# That is the argument. [Test it on fresh backbones](confirmation.ipynb), or try it on [your own
# runs](your_runs.ipynb), or [your own data](your_data.ipynb).
