# %% tags=["install"]
source = ""  # @param {type: "string"}
import importlib.util

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    assert source, "Set `source` to idood's git URL, or upload its wheel and give the file's name."
    package = source if source.endswith(".whl") else f"idood @ git+{source}"
    get_ipython().run_line_magic("pip", f'install --quiet "{package}"')

# %% [markdown]
# # Five patterns
#
# **Is the model that is best on familiar data also the best on unfamiliar data?**
#
# This chapter follows Sections 1 and 2 of [Teney et al. (2023)](https://arxiv.org/abs/2209.00613),
# "the paper" in this book. A figure with a number is our version of the paper's figure of that
# number.
#
# Suppose that you have trained a hundred tumour detectors on images from one hospital, and must
# choose one. You can score each on held-out images from that hospital. Such data is
# **in-distribution (ID)**, because it comes from the same distribution as the training data. The
# detector will be used at another hospital, whose images are **out-of-distribution (OOD)**. The
# difference between the two is the *distribution shift*. Nearly every model loses accuracy under a
# shift. What matters for your choice is whether the models keep their order.

# %% tags=["parameters"]
# How strongly the simulation's spurious feature follows the label OOD. Its ID strength is 1.
ood_strengths = [0.8, 0, -1]  # @param {type: "raw"}

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

from idood import companion as book
from idood import examples

# %% [markdown]
# ## ID and OOD accuracy can rise together, or pull apart
#
# To see the order, we draw each model as a dot, with its ID accuracy across and its OOD accuracy
# up. [Miller et al. (2021)](https://arxiv.org/abs/2107.04649) did so for many benchmarks, and
# usually found the dots close to a rising line. This is known as **accuracy on the line**. If it
# always held, you could choose by ID accuracy and never look at OOD data. The paper shows that the
# line can also fall.

# %%
book.show(book.diagram(1), rests_on="diagram", number=1)

# %% [markdown] tags=["caption"]
# **Figure 1. On a falling line, the best ID model is among the worst OOD.** Each dot is a model.

# %% [markdown]
# On the left, the two marked models nearly coincide. On the right they are at opposite ends, so
# there is a *trade-off*: OOD accuracy can be had only by giving up ID accuracy.
#
# We measure the direction of such a cloud by **Spearman's correlation**, which is the ordinary
# correlation between the models' ID ranks and their OOD ranks. It is +1 if the two orders are the
# same, −1 if one is the reverse of the other, and near 0 if they are unrelated.
#
# ## A spurious feature makes the line fall
#
# A **spurious feature** predicts the label in the training data, but not reliably elsewhere. If
# most water birds were photographed on water, the background is one. The bird's shape is an
# *invariant* feature, which means the same everywhere.
#
# We simulate one feature of each kind. The label $y$ is −1 or +1. The invariant feature is $y$ plus
# Gaussian noise. The spurious feature is $y$ times a *strength*, plus noise, and the shift changes
# only that strength. Each model predicts the sign of the invariant feature plus a *weight* times
# the spurious one. We try weights from 0, which ignores the spurious feature, to 1, which is the
# best weight ID.

# %%
rng = np.random.default_rng(0)
weights = np.linspace(0, 1, 21)


def accuracies(strength, n_examples=100_000):
    """Each model's accuracy in percent, on new examples with this strength."""
    y = rng.choice([-1, 1], size=(n_examples, 1))
    invariant = y + rng.normal(size=y.shape)
    spurious = strength * y + rng.normal(size=y.shape)
    predictions = np.sign(invariant + weights * spurious)
    return pd.Series(100 * (predictions == y).mean(axis=0), index=weights)


id_accuracy = accuracies(strength=1)
ood_accuracy = pd.DataFrame({strength: accuracies(strength) for strength in ood_strengths})

# %%
ax = book.panels(height=2.8)
for strength, accuracy in ood_accuracy.items():
    label = f"OOD strength {strength:g}".replace("-", "−")
    ax.plot(id_accuracy, accuracy, "o-", ms=3.5, lw=1, label=label)
ax.set(xlabel="ID accuracy (%)", ylabel="OOD accuracy (%)")
book.label_marks(ax)
book.show(ax, rests_on="simulation")

# %% [markdown] tags=["caption"]
# **The same models lie on a rising or a falling line, depending on the shift.** Each dot is a
# model. Its weight on the spurious feature grows from 0 on the left to 1 on the right.

# %%
summary = {
    "Spearman": ood_accuracy.corrwith(id_accuracy, method="spearman"),
    "OOD accuracy of the best ID model": ood_accuracy.loc[id_accuracy.idxmax()],
    "best OOD accuracy": ood_accuracy.max(),
}
summary = pd.DataFrame(summary).rename_axis("OOD strength")
book.show_table(summary, dict.fromkeys(summary, "{:.0f}%") | {"Spearman": "{:+.2f}"})

# %% [markdown]
# Moving to the right, each model relies more on the spurious feature, and gains ID accuracy by it.
# If that feature only weakens a little, the model gains OOD too. If it becomes useless, it adds
# noise to the prediction, and the line falls. If it reverses, it votes for the wrong label, and the
# best ID model does no better than a coin. Training would find just that model, because nothing in
# the training data tells the two features apart.
#
# ## The paper adds a fifth pattern to four known ones
#
# [Wenzel et al. (2022)](https://arxiv.org/abs/2207.09239) drew such plots for many datasets. They
# found four patterns, and no falling line.

# %%
book.show(book.diagram(2), rests_on="diagram", number=2)

# %% [markdown] tags=["caption"]
# **Figure 2. Clouds of models take five shapes.** The first four are those of Wenzel et al., and
# the fifth is the paper's.

# %% [markdown]
# 1. An **increasing line** suggests a mild shift. Choosing by ID accuracy works.
# 2. A **vertical line** shows models that tie ID and differ OOD. This is **underspecification**:
#    many models fit the training data equally well, and the training objective does not prefer
#    those that transfer.
# 3. A **low, flat line** suggests a shift so severe that nothing transfers.
# 4. **No clear trend** is underspecification again, among models that also differ ID.
# 5. A **decreasing line** is an inverse correlation. The paper calls its cause
#    **misspecification**: the training objective prefers models that transfer badly, as in our
#    simulation.
#
# In the middle three patterns, ID accuracy says little about OOD accuracy. Only in the fifth is
# choosing by it worse than choosing at random.
#
# ## All five occur in published results
#
# Many groups publish the scores of every model that they trained. We download five such tables.
#
# 1. [Ross Wightman's timm](https://github.com/huggingface/pytorch-image-models) scores many
#    architectures on ImageNet, and on ImageNet-V2, which has new photographs of the same classes.
# 2. [McCoy, Min and Linzen](https://github.com/tommccoy1/hans) fine-tune BERT with different seeds
#    to judge whether one sentence implies another (MNLI). We take the cases of their OOD set, HANS,
#    in which shared words mislead.
# 3. [Taori et al.](https://github.com/modestyachts/imagenet-testbed) score ImageNet models on
#    images that an adversary has altered. We leave out the models that were trained against such
#    attacks.
# 4. [Wortsman et al.](https://github.com/mlfoundations/model-soups) fine-tune one model with
#    different settings. ImageNet-A has photographs that were selected to be hard.
# 5. [Salaudeen et al.](https://github.com/olawalesalaudeen/misspecified_DG_benchmarks_viz) train on
#    chest X-rays from four sources to detect Covid, and test on a fifth.

# %% tags=["download"]
tables = {
    "Increasing:\nImageNet-V2": examples.published_scores("timm"),
    "Vertical:\nHANS": examples.published_scores("bert-seeds"),
    "Low and flat:\nunder attack": examples.published_scores("imagenet-attack"),
    "No clear trend:\nImageNet-A": examples.published_scores("model-soups"),
    "Decreasing:\nCovid X-rays": examples.published_scores("covid-x-rays").query("domain == 3"),
}
scores = {title: 100 * table[["id", "ood"]] for title, table in tables.items()}

# %%
axes = book.panels(5, columns=3, height=2.5)
for ax, (title, rows) in zip(axes, scores.items(), strict=True):
    colour = book.RED if title.startswith("Decreasing") else book.GREY
    ax.scatter(rows["id"], rows["ood"], s=5, color=colour, alpha=0.6, lw=0)
    half_width = 0.55 * (rows.max() - rows.min()).max()
    x, y = ((rows.min() + rows.max()) / 2).clip(half_width - 2, 102 - half_width)
    ax.set(xlim=(x - half_width, x + half_width), ylim=(y - half_width, y + half_width))
    ax.set(title=title, xlabel="ID accuracy (%)", ylabel="OOD accuracy (%)", aspect="equal")
book.show(axes, rests_on="published results", source="credited above")

# %% [markdown] tags=["caption"]
# **Each pattern of Figure 2 has a real example.** Each dot is a model. Within a panel, both axes
# have the same scale.

# %%
shapes = {}
for title, rows in scores.items():
    spans = rows.max() - rows.min()
    spearman = rows["id"].corr(rows["ood"], method="spearman")
    shapes[title.replace("\n", " ")] = [len(rows), spearman, *spans]
shapes = pd.DataFrame(shapes, ["models", "Spearman", "ID range (points)", "OOD range (points)"]).T
formats = dict.fromkeys(shapes, "{:,.0f}") | {"Spearman": "{:+.2f}"}
book.show_table(shapes.rename_axis("pattern"), formats)

# %% [markdown]
# On ImageNet-V2, the models keep their order almost exactly. The BERTs lie within about one point
# of each other ID, and are spread over nearly fifty OOD. Their correlation is positive all the
# same, so a correlation cannot replace the plot. Under attack nearly every model fails, and on
# ImageNet-A the two orders are unrelated. On the X-rays, better ID models tend to be worse OOD.
#
# We chose these five tables *because* they show the five patterns, so they say nothing about how
# common each is. The X-rays are the most clearly falling of five held-out sources, and [a later
# chapter](other_datasets.ipynb) reports on them all. The patterns also shade into each other: our
# example of no trend is tall and narrow too.
#
# ## The answer
#
# Not always. The best ID model is the best OOD under a mild shift, but it can be among the worst
# when a spurious feature stops working. The paper's main evidence that this happens in practice
# comes from images of tissue, which [the next chapter](tissue.ipynb) introduces.
