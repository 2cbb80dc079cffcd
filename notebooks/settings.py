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
# # What the paper leaves unstated
#
# **Does [the finding](main_result.ipynb) depend on the settings that we had to choose?**
#
# The paper gives the number of heads and λ = 10. It does not give the learning rate or the batch
# size, and [its penalty as printed](gradient.ipynb) has no minimum. A finding that held only at our
# choices would be worth little.
#
# So we change one setting at a time, from a rate of 0.001, batches of 32, λ = 10 and the squared
# penalty, and show every setting that we tried. At λ = 0 the heads are not pushed apart at all. The
# squared penalty also has a loophole: adding one vector to both of a head's class rows changes the
# penalty and no prediction. The form `difference` closes it, by penalising the difference of the
# two outputs.

# %% tags=["parameters"]
# `study` may also be a run folder. With `train`, it is trained at `scale`; without, it is loaded.
# In Colab, take the scale `colab`, with /content/drive/MyDrive/idood as `storage` to resume from.
study = "pcam-settings"  # @param ["pcam-settings", "camelyon17-settings"] {allow-input: true}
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
words = {"learning_rate=": "rate ", "batch_size=": "batch ", "diversity_weight=": "λ = "}
changed = table["method"].str.partition("-")[2].str.removesuffix(".0").replace("", "as chosen")
table["setting"] = changed.replace(words | {"similarity=": ""}, regex=True)

# %% [markdown]
# ## What we see
#
# There are two findings to test. One is that ERM heads lose OOD from their first epoch to their
# last. The other is the paper's: that the better half of the diverse heads, by ID accuracy, beat
# the ERM heads OOD. Where a setting affects ERM too, both are trained with it.

# %%
erm, diverse = table.query("kind == 'erm'"), table.query("kind == 'diverse'")
median = diverse.groupby(["setting", "backbone"])["id_acc"].transform("median")
better_half = diverse[diverse["id_acc"] >= median]


def means(rows, column):
    return 100 * rows.pivot_table(column, "backbone", "setting", sort=False)


def longer_training(column):
    first, last = (erm[erm["epoch"] == epoch] for epoch in (1, erm["epoch"].max()))
    return means(last, column) - means(first, column)


def lead_over_erm(column):
    ours, baseline = means(better_half, column), means(erm, column)
    return ours - pd.DataFrame({name: baseline.get(name, baseline["as chosen"]) for name in ours})


# %%
effects = {
    "diverse minus ERM": {
        "accuracy": lead_over_erm("ood_acc"),
        "AUROC": lead_over_erm("ood_auroc"),
    },
    "longer training": {
        "accuracy": longer_training("ood_acc"),
        "AUROC": longer_training("ood_auroc"),
    },
}
axes = book.panels(2, height=3.6, sharey=True)
for ax, (title, scores) in zip(axes, effects.items(), strict=True):
    rows = pd.concat(scores, axis=1, names=["score", "setting"]).melt()
    dots = {"errorbar": book.interval, "ls": "none", "dodge": 0.4, "ms": 3, "lw": 1.2}
    sns.pointplot(rows, x="value", y="setting", hue="score", legend=ax is axes[1], **dots, ax=ax)
    ax.axvline(0, color="black", lw=0.6)
    ax.set(title=title, xlabel="change OOD (points)", ylabel="")
sns.move_legend(axes[1], "lower right", title=None)
book.show(
    axes,
    "Both findings at each setting. Over several backbones, bars are 95% intervals.",
    alt="Two forest plots with a row for each setting: the diverse heads' OOD lead, and the change "
    "OOD with longer ERM training.",
    rests_on=about,
)

# %% [markdown]
# A trade-off needs the ID side too. Here are the changes with longer training, and then the diverse
# heads' leads. We designed this experiment after trials on backbones 0 to 3, so the tables show the
# others apart. Our record has two seeds a backbone where the main study has ten, so the row "as
# chosen" differs a little from the figure there.

# %%
for title, effect, metric in (
    ("longer training, AUROC", longer_training, "auroc"),
    ("diverse minus ERM, accuracy", lead_over_erm, "acc"),
):
    sides = {"ID": effect(f"id_{metric}"), "OOD": effect(f"ood_{metric}")}
    both = pd.concat(sides, axis=1, names=["side", title]).swaplevel(axis=1)
    book.show_effects(both[sides["ID"].columns], about)

# %% [markdown]
# ## How diverse are the heads, really?
#
# At the last epoch, we compare each head with the others that it was trained with: the cosine
# between their decision directions, and the share of patches on which they disagree. The row λ = 0
# shows what random initial weights give by themselves.

# %%
last = diverse[diverse["epoch"] == diverse["epoch"].max()]
diversity = {
    "cosine (%)": means(last, "cosine_with_others"),
    "disagree ID (%)": means(last, "id_disagreement"),
    "disagree OOD (%)": means(last, "ood_disagreement"),
}
texts = {
    name: {setting: f"{book.interval(values):z.0f}" for setting, values in columns.items()}
    for name, columns in diversity.items()
}
book.show_table(pd.DataFrame(texts).rename_axis("setting"), "{}")

# %% [markdown]
# ## The answer
#
# Each figure below is the size of what is claimed, so a negative loss is a gain. No interval allows
# for how many of them there are.

# %%
gain, loss = longer_training("id_auroc"), -longer_training("ood_auroc")
claims = {
    f"Longer training gains ID and loses OOD: {name}.": (gain[name], loss[name]) for name in gain
}
given_up, lead = -lead_over_erm("id_acc"), lead_over_erm("ood_acc")
claims |= {
    f"Diverse heads lose ID and gain OOD: {name}.": (given_up[name], lead[name]) for name in lead
}
apart = diversity["disagree OOD (%)"]
claims["The penalty makes heads disagree more OOD."] = apart["as chosen"] - apart["λ = 0"]
verdicts = book.judge(about, claims)
verdicts

# %% [markdown]
# **In our record, the finding does depend on the settings.** In AUROC, longer training clearly
# trades only at the settings that we chose. Even there, with two seeds, the six backbones that
# no trial saw would not show it by themselves. At the two settings that learn most slowly, the
# lowest rate and the largest batch, the mean OOD score rises over these ten epochs, though its
# intervals include zero. The penalty does push heads apart, but at no setting does it give a clear
# lead in OOD accuracy. In AUROC it does at λ = 0.1, which is one setting of twelve, and so may be
# luck.
