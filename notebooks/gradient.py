# %% tags=["install"]
source = ""  # @param {type: "string"}
import importlib.util

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    assert source, "Set `source` to idood's git URL, or upload its wheel and give the file's name."
    package = f"{source}[train]" if source.endswith(".whl") else f"idood[train] @ git+{source}"
    get_ipython().run_line_magic("pip", f'install --quiet "{package}"')

# %% [markdown]
# # The diversity loss
#
# **Does the paper's result depend on how its diversity loss is written and tuned?**
#
# This appendix follows Eq. 1, in Section 3 of the paper. We found no code released with the paper,
# so we implemented the loss from that equation, and made one change to it. Here we explain the
# change, compare it with the loss as printed, and vary the settings that we had to choose. The last
# two sections build the loss in PyTorch.

# %% tags=["parameters"]
# `study` may also be a run folder. `settings` changes a run, as in {"n_backbones": 2}.
study = "pcam-settings"  # @param ["pcam-settings", "camelyon17-settings"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
settings = {}  # @param {type: "raw"}

# %% tags=["hide-input"]
import itertools

import pandas as pd
import seaborn as sns

import idood
from idood import companion as book

form = {"scale": scale, "train": train, "storage": storage}
needs = ["erm", "diverse", "diverse-diversity_weight=0.0"]
table, about = book.load_study(study, form, needs=needs, **settings)
words = {"learning_rate=": "rate ", "batch_size=": "batch ", "diversity_weight=": "λ = "}
changed = table["method"].str.partition("-")[2].str.removesuffix(".0").replace("", "default")
table["setting"] = changed.replace(words | {"similarity=": ""}, regex=True)

# %% [markdown]
# ## As printed, the loss has no minimum
#
# Let $g_i(h)$ be the largest logit of head $i$ on the features $h$. Its gradient $q_i = \nabla_h
# g_i$ says which features that head relies on. For each example, Eq. 1 adds up the products of all
# pairs of gradients:
#
# $$
# \sum_{i<j} q_i \cdot q_j = \tfrac12 \Big\lVert \sum_i q_i \Big\rVert^2
# - \tfrac12 \sum_i \lVert q_i \rVert^2 .
# $$
#
# Gradients that cancel each other make the first term on the right zero, and the second then
# rewards making them ever longer. We call this the *signed* loss. Our diverse heads use the
# *squared* loss,
#
# $$\mathcal{L}_\text{diversity} = \sum_{i<j} (q_i \cdot q_j)^2 ,$$
#
# which is smallest when the gradients are at right angles. We average it over the batch, so that
# its weight λ does not depend on the batch size.
#
# ## A small signed loss finds heads about as good as ours
#
# The signed loss stays finite for ten epochs if λ is small. We tried three weights on the backbones
# of [the main result](main_result.ipynb). The smallest is the paper's λ = 10, divided among the 276
# pairs of heads.

# %%
densenets, about_densenets = book.load_study("pcam-front")
resnets, _ = book.load_study("pcam-front-resnet18")
losses = {"erm": "none (ERM)", "diverse": "squared, λ = 10"}
losses |= {f"signed-{weight}": f"signed, λ = {weight}" for weight in (0.036, 0.1, 0.3)}
heads = pd.concat({"fresh DenseNets": densenets, "ResNets": resnets}, names=["network"])
heads = heads.query("method in @losses and seed == 0").reset_index("network")
heads = heads.assign(loss=heads["method"].map(losses)).reset_index(drop=True)
heads[["id_acc", "ood_acc"]] *= 100

first = heads.query("network == 'fresh DenseNets' and backbone == 10").set_index("method")
axes = book.panels(3, columns=3, height=2.5, sharex=True, sharey=True)
for ax, method in zip(axes, ["diverse", "signed-0.1", "signed-0.3"], strict=True):
    for name, color, label in ((method, book.GREY, "diverse heads"), ("erm", book.RED, "ERM")):
        ax.scatter("id_acc", "ood_acc", s=6, color=color, lw=0, label=label, data=first.loc[name])
    ax.set(title=losses[method], xlabel="ID accuracy (%)", ylabel="OOD accuracy (%)")
book.label_marks(ax)
book.show(axes, rests_on=about_densenets)

# %% [markdown] tags=["caption"]
# **Only a strong signed loss spreads the heads widely in ID accuracy.** Each dot is a head at one
# epoch, from one seed on the first DenseNet.

# %% [markdown]
# The first two panels look alike. In the third, a long rising tail of poor heads leads up to the
# others. The table gives the range that holds the middle 96% of one seed's checkpoints, and the OOD
# accuracy of the one that is best on OOD validation data. These are means over backbones. ERM has
# 10 candidates for that choice, and each other loss has 240.

# %%
unit = ["network", "loss", "backbone"]
runs = heads.groupby(unit)
low, high = (runs[["id_acc", "ood_acc"]].quantile(end) for end in (0.02, 0.98))
chosen = heads.loc[runs["ood_val_acc"].idxmax()].set_index(unit)["ood_acc"]
ranges = {"ID from": low["id_acc"], "ID to": high["id_acc"]}
ranges |= {"OOD from": low["ood_acc"], "OOD to": high["ood_acc"], "OOD, selected": chosen}
ranges = pd.DataFrame(ranges).groupby(["network", "loss"]).mean()[::-1]
ranges = ranges.reindex(losses.values(), level="loss")
book.show_table(ranges.rename_axis(["middle 96% on", "loss"]), "{:.1f}")

# %% [markdown]
# The signed loss at its largest weight is the only one to give the wide range of ID accuracies for
# which the paper tuned λ. On both networks, its selected head is within a point of the squared
# loss's. So squaring changes the shape of the cloud, and hardly changes its best heads.
#
# ## The loss makes heads differ, and more so OOD
#
# The paper gives λ and the number of heads, but no learning rate or batch size. We change one
# setting at a time from the main result's, which we call the default.
# We also try two other measures of similarity. *Cosine* normalises the gradients first.
# *Difference* takes the gradient of the difference between a head's two logits. That closes a
# loophole, since adding one vector to the weights of both classes changes the squared loss, and
# changes no prediction.
#
# This experiment uses the ten pilot DenseNets, with two seeds each, and we show every setting that
# we tried. At the last epoch, we compare each head with those that it was trained with. We measure
# the cosine of the angle between their decision directions, and the share of patches on which they
# disagree.

# %%
erm, diverse = table.query("kind == 'erm'"), table.query("kind == 'diverse'")


def by_setting(rows, column):
    """The mean of a column, with a row for each backbone and a column for each setting."""
    return rows.pivot_table(column, "backbone", "setting", sort=False)


last = diverse[diverse["epoch"] == diverse["epoch"].max()]
cosine = by_setting(last, "cosine_with_others")
inside, outside = (100 * by_setting(last, f"{split}_disagreement") for split in ("id", "ood"))
default = diverse.query("setting == 'default'").iloc[0]
book.say(
    f"The default is the {default['similarity']} loss with λ = {default['diversity_weight']:g}, a "
    f"learning rate of {default['learning_rate']:g} and batches of {default['batch_size']:g}."
)
differences = {
    "mean cosine": cosine.mean(),
    "disagree ID (%)": inside.apply(lambda shares: f"{book.interval(shares, (0, 100)):.0f}"),
    "disagree OOD (%)": outside.apply(lambda shares: f"{book.interval(shares, (0, 100)):.0f}"),
}
book.show_table(pd.DataFrame(differences), "{:z.2f}")

# %% [markdown]
# At λ = 0 only their initial weights set the heads apart, and they end up nearly parallel. At λ =
# 10 they are at right angles, and a larger weight adds little. Even so, they agree on about nine
# OOD patches in ten, because different directions in feature space can carry much the same
# information. Closing the loophole makes almost no difference.
#
# ## Other losses give the same lead over ERM, and slower training no clear one
#
# We repeat the main result's test at each setting. We select the best checkpoint on OOD validation
# data, for ERM and for each head number, and compare them on the test sets. ERM is trained with the
# same learning rate and batch size as the heads that it is compared with.


# %%
def selected(rows):
    best = rows.groupby(["setting", "backbone", "head"])["ood_val_acc"].transform("max")
    return rows[rows["ood_val_acc"] == best]


def lead(diverse_rows, erm_rows, column):
    recipe = ["backbone", "learning_rate", "batch_size"]
    baseline = erm_rows.groupby(recipe)[column].mean().rename("baseline")
    rows = diverse_rows.join(baseline, on=recipe)
    return 100 * by_setting(rows.assign(lead=rows[column] - rows["baseline"]), "lead")


order = diverse["setting"].unique()
per_head = selected(diverse).groupby(["setting", "backbone", "head"]).mean(numeric_only=True)
leads = {
    title: lead(per_head.reset_index(), selected(erm), column).reindex(columns=order)
    for title, column in (("ID accuracy", "id_acc"), ("OOD accuracy", "ood_acc"))
}
axes = book.panels(2, height=3.4, sharey=True)
for ax, (title, values) in zip(axes, leads.items(), strict=True):
    sns.pointplot(values, orient="y", errorbar=book.interval, ls="none", ms=4, lw=1.2, ax=ax)
    ax.axvline(0, color="black", lw=0.6)
    ax.set(title=title, xlabel="selected diverse head minus selected ERM head (points)", ylabel="")
book.show(axes, rests_on=about)

# %% [markdown] tags=["caption"]
# **At most settings, selected diverse heads lose ID accuracy and gain about a point OOD.** Bars are
# 95% confidence intervals over backbones, with no correction for the number of settings.

# %% [markdown]
# We designed this experiment after trials on backbones 0 to 3, so the table also gives the OOD lead
# on the others alone.

# %%
book.show_effects(leads["OOD accuracy"].rename_axis(columns="lead in OOD accuracy"), about)

# %% [markdown]
# With no diversity loss there is no lead, as there should not be. From λ = 1 upwards, and with
# either other similarity, the lead is about one point, and the intervals begin near zero. That is
# less than in the main result, where ten seeds offer more heads to select from. We see no lead at
# the three settings that train more slowly, which are the lowest rate and the two larger batches,
# though their intervals leave room for a point.
#
# That test selects with OOD labels. Without them, we might keep the better half of the
# diverse heads by ID accuracy, so we compare that half with all ERM heads.

# %%
median = diverse.groupby(["setting", "backbone"])["id_acc"].transform("median")
better_half = diverse[diverse["id_acc"] >= median]
half_leads = {
    title: lead(better_half, erm, column).apply(lambda values: f"{book.interval(values):+z.1f}")
    for title, column in (("OOD accuracy", "ood_acc"), ("OOD AUROC", "ood_auroc"))
}
book.show_table(pd.DataFrame(half_leads).rename_axis("better half minus ERM"), "{}")

# %% [markdown]
# No setting gives that half a clear lead in OOD accuracy. In AUROC λ = 0.1 does, but one result in
# twelve may be chance.
#
# ## In PyTorch, the loss is a gradient of a gradient
#
# The function below takes each head's input gradient with `create_graph=True`, so that the
# optimiser can differentiate it again.

# %%
import torch


def diversity(layers, h, power=2):
    h = h.detach().requires_grad_()
    largest = [layer(h).max(dim=1).values.sum() for layer in layers]
    gradients = [torch.autograd.grad(logit, h, create_graph=True)[0] for logit in largest]
    pairs = itertools.combinations(gradients, 2)
    return sum(((a * b).sum(dim=1) ** power).mean() for a, b in pairs)


# %% [markdown]
# We train eight heads on a simulated task, in which each of 32 features is a weak clue to the
# label. OOD, the last eight clues point the wrong way.


# %%
def sample(size, ood=False):
    labels, clues = torch.randint(2, (size,)), torch.full((32,), 0.3).double()
    clues[24:] *= -1 if ood else 1
    return (2 * labels[:, None] - 1) * clues + torch.randn(size, 32).double(), labels


def fit(weight, power):
    layers = torch.nn.ModuleList(torch.nn.Linear(32, 2) for _ in range(8)).double()
    optimiser = torch.optim.SGD(layers.parameters(), lr=0.003, momentum=0.9)
    for h, labels in (sample(32) for _ in range(300)):
        loss = sum(torch.nn.functional.cross_entropy(layer(h), labels) for layer in layers)
        optimiser.zero_grad()
        (loss + weight * diversity(layers, h, power)).backward()
        optimiser.step()
    return layers


torch.manual_seed(0)
tests = {"ID": sample(4000), "OOD": sample(4000, ood=True)}
trained = {"none": fit(0, 2), "squared, λ = 10": fit(10, 2), "signed, λ = 10": fit(10, 1)}
toy = pd.DataFrame(
    {split: 100 * layer(h).argmax(1).eq(y).numpy().mean() for split, (h, y) in tests.items()}
    | {"loss": name, "weight": layer.weight.abs().max().item()}
    for name, layers in trained.items()
    for layer in layers
).groupby("loss", sort=False)
summary = {
    split: toy[split].agg(lambda acc: f"{min(acc):.0f} to {max(acc):.0f}") for split in tests
}
summary = pd.DataFrame(summary).add_suffix(" accuracy (%)").join(toy["weight"].max())
book.show_table(summary.rename(columns={"weight": "largest weight"}), "{:.1g}")

# %% [markdown]
# Without the loss, all eight heads approach the same optimum. The squared loss spreads them out,
# and the signed loss at the same λ makes their weights explode. It remains available as
# `--similarity signed`, and `idood run` stops with an error if it diverges.
#
# ## Linear heads need no autograd
#
# For a linear head, $q_i$ is simply the row of weights for the class that it predicts. An example
# therefore matters only through which rows it picks. Stack the rows $w_r$ of all heads in a matrix
# $W$. Let $N_{rs}$ be the share of the batch that picks both row $r$ and row $s$, or zero if they
# belong to the same head. With $\circ$ for the element-wise product,
#
# $$
# \begin{aligned}
# \mathcal{L}_\text{diversity} &= \tfrac12 \sum_{r,s} N_{rs}\, (w_r \cdot w_s)^2 , \\
# \nabla_W \mathcal{L}_\text{diversity} &= 2\, \big(N \circ W W^\top\big)\, W .
# \end{aligned}
# $$
#
# That takes three small matrix products. The package trains all heads and seeds at once in this
# way, which is [much faster](../book/reference/speed.md). We check both formulas against autograd,
# and our function against `idood.diversity_loss`.

# %%
layers, (h, _) = trained["none"], sample(64)
W = torch.cat([layer.weight for layer in layers]).detach()
picked = torch.cat([torch.eye(2).double()[layer(h).argmax(dim=1)] for layer in layers], 1)
same_head = torch.block_diag(*[torch.ones(2, 2)] * len(layers))
N = (picked.T @ picked) / len(h) * (1 - same_head)

loss = diversity(layers, h)
gradient = torch.cat(torch.autograd.grad(loss, [layer.weight for layer in layers]))
agreement = {
    "the formula for the loss": torch.allclose((N * (W @ W.T) ** 2).sum() / 2, loss),
    "the formula for its gradient": torch.allclose(2 * (N * (W @ W.T)) @ W, gradient),
    "idood.diversity_loss": torch.allclose(idood.diversity_loss(layers, h), loss),
}
book.show_table(pd.Series(agreement).rename_axis("check").to_frame("matches autograd"), "{}")

# %% [markdown]
# ## The answer
#
# The form of the loss changes the shape of the cloud more than its best heads. The squared loss,
# two variants of it and a small signed loss all find similarly good OOD heads, and on these
# backbones λ can vary a hundredfold (on [the lab's](lab.ipynb) it matters). The optimiser seems to
# matter more, since we find no clear lead over ERM when training is slower than our default.
