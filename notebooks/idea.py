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
# # The trade-off on real tissue
#
# **As a classifier gets better on familiar tissue, does it get better on unfamiliar tissue too?**
#
# You have trained a hundred models and must ship one. You can measure each on data like the
# training data: its [in-distribution (ID) score](tissue.ipynb). What you care about is the next
# hospital: its out-of-distribution (OOD) score. Large studies have plotted one against the other,
# a dot per model, and found the dots on a rising line ([Miller et al.,
# 2021](https://arxiv.org/abs/2107.04649)). If that always held, raising the ID score would be all
# there is to do. [Teney et al. (2023)](https://arxiv.org/abs/2209.00613), "the paper" in this
# book, show that the line can also fall. A figure with a number is our version of the paper's
# figure of that number.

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
import seaborn as sns

from idood import companion as book

table, about = book.load_study(study, globals())

# %%
book.show(
    book.diagram(1),
    "On a rising line, the best ID model is also about the best OOD. On a falling line, "
    "choosing it is about the worst that you can do.",
    alt="Two sketched clouds of models, one rising and one falling, with the best ID and best "
    "OOD model marked in each.",
    rests_on="diagram",
    number=1,
)

# %% [markdown]
# ## The experiment
#
# We train a neural network on the training patches, and freeze it. This **backbone** turns each
# patch into a list of numbers, its *features*. On those we train a linear classifier, a **head**,
# in the ordinary way: by lowering its average loss on the training set. That is called **ERM**,
# for empirical risk minimisation. After each pass over the data, or *epoch*, we score the head ID
# and OOD. All of it is repeated with several backbones and random seeds. That took hours, so
# idood comes with the results: our *record* of the *study* `pcam`, at the size, or *scale*,
# called `book`.
#
# The score here is **AUROC**: the chance that a tumour patch gets a higher output than a normal
# one. Guessing gives 0.5, or 50%. Each row of our table is one head at one epoch.

# %%
erm = table[table["method"] == "erm"]
book.show_table(erm[["backbone", "seed", "epoch", "id_auroc", "ood_auroc"]].head(3), "{:.3g}")

# %% [markdown]
# ## What longer training does
#
# We average over seeds, and subtract each backbone's score after the first epoch.

# %%
means = 100 * erm.groupby(["backbone", "epoch"])[["id_auroc", "ood_auroc"]].mean()
change = means - means.groupby("backbone").transform("first")

ax = book.panels()
for score, label, colour in (
    ("id_auroc", "tissue stained like\nthe training data", book.BLUE),
    ("ood_auroc", "tissue stained\ndifferently", book.RED),
):
    sns.lineplot(
        change, x="epoch", y=score, errorbar=book.interval, color=colour, label=label, ax=ax
    )
book.add_arrows(ax)
ax.axhline(0, color=book.GREY, ls=":", label="no change")
ax.set(
    xlabel="rounds of training of a tumour detector",
    ylabel="change in how well it\nspots tumours (points)",
)
last = change.groupby("backbone").last()
claim = "Longer training helps on familiar tissue,\nand hurts on unfamiliar tissue"
for found in book.judge(about, {claim: (last["id_auroc"], -last["ood_auroc"])}):
    ax.set_title(claim if found.verdict == "agrees" else "", weight="bold")
book.label_marks(ax)
book.show(
    ax,
    "What longer training does to AUROC, ID and OOD. Bands are 95% intervals over backbones.",
    alt="Two lines against rounds of training, for the change in score on tissue stained like the "
    "training data, and on tissue stained differently.",
    rests_on=about,
    name="finding",
)

# %%
start = means.groupby("backbone").first().mean()
book.say(
    f"Over {len(last)} backbones, AUROC changes by **{book.interval(last['id_auroc']):+.1f}** "
    f"points ID, and by **{book.interval(last['ood_auroc']):+.1f}** OOD. Brackets in this book "
    f"are 95% intervals. The heads started at {start['id_auroc']:.0f}% ID and "
    f"{start['ood_auroc']:.0f}% OOD."
)

# %% [markdown]
# In our record, the two lines part. Whoever watched only the ID score would see progress, and would
# keep training. The effect is small, though, beside the gap that was there from the start.
#
# The paper's explanation is a **spurious feature**: one that helps on the training data and
# misleads elsewhere, as colour might. Training pushes a model to use whatever helps. The paper
# calls this **misspecification**, since the objective is at odds with the goal. It is worse than
# **underspecification**, where the objective merely has no opinion.
#
# ## One of five patterns
#
# The paper does not claim that lines always fall. [Wenzel et al.
# (2022)](https://arxiv.org/abs/2207.09239) saw four patterns among 31,000 networks, and the paper
# adds the fifth.

# %%
book.show(
    book.diagram(2),
    "The four patterns reported by Wenzel et al., and the paper's fifth.",
    alt="Five sketched clouds of models: rising, vertical, low and flat, shapeless, and falling.",
    rests_on="diagram",
    number=2,
)

# %% [markdown]
# Choosing by ID works in the first pattern. It draws lots in the next three. Only in the fifth does
# it pick against you. To see which pattern we are in, we need [many more models](method.ipynb). Or
# go to [the lab](lab.ipynb), and train some yourself.
