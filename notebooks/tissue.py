# %% tags=["install"]
source = ""  # @param {type: "string"}
import importlib.util

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    assert source, "Set `source` to idood's git URL, or upload its wheel and give the file's name."
    package = f"{source}[train]" if source.endswith(".whl") else f"idood[train] @ git+{source}"
    get_ipython().run_line_magic("pip", f'install --quiet "{package}"')

# %% [markdown]
# # Training heads on tissue
#
# **What shifts between two batches of slides, and how does the paper train its models?**
#
# This chapter sets up the experiment of the paper's Section 3. A pathologist looks for cancer that
# has spread by staining a thin slice of a lymph node, and viewing it under a microscope. We give
# that task to a classifier, in square *patches*: is there tumour in the middle of this one? The
# stain comes out differently on every slide, which a person hardly notices and a classifier does.
#
# The paper uses Camelyon17, and tests at a hospital that training never saw. We use its smaller
# relative, [PatchCamelyon](../book/reference/data.md). It names no hospitals, but its patches fall
# into two groups by colour, and we use those in their place. The chapter downloads 120 MB of
# patches and 47 MB of weights, and runs in a minute or two on a CPU.

# %% tags=["parameters"]
seed = 0  # @param {type: "integer"}

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import timm
import torch
from sklearn.linear_model import LogisticRegression

import idood
from idood import companion as book
from idood import examples

credit = "PatchCamelyon, by Veeling et al."

# %% [markdown]
# ## The patches come in two stains
#
# We measure a patch's colour by the shares of red, green and blue light that its tissue absorbs. A
# mixture of two Gaussians on those shares finds a pink and a purple group, without reading a label.
# We drop the patches that it cannot place. The drawing below uses each group's mean shares.

# %% tags=["download"]
patches = examples.patches().query("stain != 'unclear'")
absorbed = patches.groupby("stain")[["red", "green", "blue"]].mean()


def drawing(shares, n_cells, radius, rng):
    """Round nuclei on a paler ground. The light that passes decays with the stain's density."""
    pixels = np.indices((96, 96)).reshape(2, -1).T
    distances = np.linalg.norm(pixels[:, None] - rng.uniform(0, 96, (n_cells, 2)), axis=2)
    density = 1.3 + 2 * (distances < radius * rng.uniform(0.7, 1.3, n_cells)).any(axis=1)
    return np.exp(-np.outer(density, shares)).reshape(96, 96, 3)


kinds = [(stain, label) for stain in absorbed.index for label in ("normal", "tumour")]
cells, rng = {"normal": (150, 2.2), "tumour": (40, 5)}, np.random.default_rng(seed)
axes = book.panels(4, columns=4, height=1.45)
for ax, (stain, label) in zip(axes, kinds, strict=True):
    ax.imshow(drawing(absorbed.loc[stain], *cells[label], rng))
    ax.set_axis_off()
    ax.set_title(f"{stain}, {label}\n(drawing)")
book.show(axes, rests_on="diagram", source="colours measured on PatchCamelyon")

# %% [markdown] tags=["caption"]
# **A drawing of the task, in the two measured stain colours.** These are not real patches. Tumour
# cells tend to have larger nuclei, in either stain, so shape is the reliable feature and colour is
# not.

# %%
axes = book.panels(4, columns=4, height=2.3)
for ax, ((stain, label), rows) in zip(axes, patches.groupby(["stain", "label"]), strict=True):
    images = [plt.imread(file) for file in rows["file"].sample(6, random_state=seed)]
    ax.imshow(np.hstack([np.vstack(images[:3]), np.vstack(images[3:])]))
    ax.set_axis_off()
    ax.set_title(f"{stain}, {label}")
book.show(axes, rests_on="related real data", source=credit, holds_data=True)

# %% [markdown] tags=["caption"]
# **Real patches vary far more than the drawing.** These are six random patches of each stain and
# label.

# %% [markdown]
# ## Colour is a spurious feature
#
# We train on pink patches only. Held-out pink patches then give a model's ID score, and purple
# patches give its OOD score. For colour to mislead a model, it must predict the label among the
# pink patches.

# %%
patches = patches.assign(blue=100 * patches["blue"], tumour=100 * (patches["label"] == "tumour"))
fifth = patches.groupby("stain")["blue"].transform(pd.qcut, 5, labels=False)
means = patches.groupby(["stain", fifth.rename("fifth")])[["blue", "tumour"]].mean()

left, right = book.panels(2, height=2.4, sharex=True)
by_stain = {"x": "blue", "hue": "stain", "palette": {"pink": "#CC79A7", "purple": "#332288"}}
sns.histplot(patches, binwidth=0.5, element="step", fill=False, **by_stain, ax=left)
sns.lineplot(means, y="tumour", marker="o", **by_stain, ax=right)
left.set(xlabel="blue's share of the absorbed light (%)", ylabel="patches", xlim=(13, 37))
right.set(xlabel=left.get_xlabel(), ylabel="patches with tumour (%)", ylim=(0, 100))
book.label_marks(left)
book.show(left, rests_on="related real data", source=credit)

# %% [markdown] tags=["caption"]
# **Colour predicts the label within a stain, and shifts between stains.** The left panel counts
# patches by colour. The right one gives the share of tumour in each fifth of a stain's patches.

# %% [markdown]
# In each stain, the share of tumour rises over four fifths of the range, and drops again in the
# last. The pink patches that absorb the least blue are mostly normal, so a classifier has a reason
# to use colour. But most purple patches absorb less still. We draw class-balanced splits, on which
# guessing scores 50%, and fit a classifier that sees colour alone.

# %%
n_test = 500  # Patches of each label.
shuffled = patches.sample(frac=1, random_state=seed)
rank, is_pink = shuffled.groupby(["stain", "label"]).cumcount(), shuffled["stain"] == "pink"
splits = {
    "train": shuffled[is_pink & rank.between(n_test, 4 * n_test - 1)],
    "id": shuffled[is_pink & (rank < n_test)],
    "ood": shuffled[~is_pink & (rank < n_test)],
}

model = LogisticRegression().fit(splits["train"][["blue"]], splits["train"]["label"])
on_id, on_ood = (model.score(splits[s][["blue"]], splits[s]["label"]) for s in ("id", "ood"))
book.say(f"Colour alone scores {on_id:.0%} ID, and {on_ood:.0%} OOD.")

# %% [markdown]
# Colour helps on the stain where it was learned, and is useless on the other.
#
# ## A frozen backbone turns patches into features
#
# Training thousands of networks would be too slow. So the paper takes ten trained networks, the
# *backbones*, and freezes them. Each maps a patch $x$ to a vector of features $h = f(x)$, on which
# we train cheap linear classifiers, the *heads*. To save hours, this chapter's backbone is a
# ResNet-18 that was trained on ImageNet.

# %%
backbone = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
mean, deviation = (torch.tensor(backbone.pretrained_cfg[name]) for name in ("mean", "std"))


@torch.no_grad()
def embed(files):
    pixels = torch.tensor(np.stack([plt.imread(file) for file in files])) / 255
    return torch.cat([backbone(x.movedim(3, 1)) for x in ((pixels - mean) / deviation).split(50)])


features = {name: embed(rows["file"]) for name, rows in splits.items()}
centre, spread = features["train"].mean(0), features["train"].std(0)
features = {name: (h - centre) / spread for name, h in features.items()}
labels = {name: torch.tensor(rows["tumour"].to_numpy() // 100) for name, rows in splits.items()}

# %% [markdown]
# ## Heads in plain torch
#
# An *ERM head* is trained in the usual way, by empirical risk minimisation: SGD lowers its mean
# cross-entropy on the training set. All such heads approach the same optimum, whatever their seed,
# so they cover little of the ID/OOD plane.
#
# To cover more, the paper uses a method of [Teney et al. (2022)](https://arxiv.org/abs/2105.05612),
# which trains $n$ *diverse heads* together. Let $g_i(h)$ be the largest logit of head $i$. Its
# gradient $\nabla_h g_i$ says which features the head relies on, and for a linear head it is simply
# the predicted class's row of weights. With a weight $\lambda$, we add to the heads'
# cross-entropies the penalty
#
# $$\lambda \sum_{i<j} \big(\nabla_h g_i \cdot \nabla_h g_j\big)^2 ,$$
#
# which is zero when all the gradients are orthogonal. The paper uses $n = 24$ and $\lambda = 10$.
# The square is our change to its Eq. 1, which otherwise [has no minimum](gradient.ipynb). With
# $\lambda = 0$, the same loop trains ERM heads.


# %%
def train(diversity_weight, n_heads=24, epochs=10):
    torch.manual_seed(seed)
    heads = torch.nn.Linear(512, n_heads * 2)
    optimiser = torch.optim.SGD(heads.parameters(), lr=0.001, momentum=0.9)
    for epoch in range(1, epochs + 1):
        for batch in torch.randperm(len(labels["train"])).split(32):
            logits = heads(features["train"][batch]).view(-1, n_heads, 2)
            targets = labels["train"][batch, None].expand(-1, n_heads)
            loss = n_heads * torch.nn.functional.cross_entropy(logits.mT, targets)
            gradients = heads.weight.view(n_heads, 2, -1)[range(n_heads), logits.argmax(2)]
            penalty = (gradients @ gradients.mT).triu(1).square().sum((1, 2)).mean()
            optimiser.zero_grad()
            (loss + diversity_weight * penalty).backward()
            optimiser.step()
        scores = {"epoch": epoch}
        for split in ("id", "ood"):
            predicted = heads(features[split]).view(-1, n_heads, 2).argmax(2)
            scores[f"{split}_acc"] = (predicted == labels[split][:, None]).double().mean(0).numpy()
        yield pd.DataFrame(scores)


weights = {"erm": 0, "diverse": 10}
by_hand = pd.concat({method: pd.concat(train(weight)) for method, weight in weights.items()})

# %% [markdown]
# `idood.train_heads` does the same with a closed-form gradient, and for many seeds at once. It
# returns a table with a row for each head at each epoch, which is what the rest of the book
# analyses.

# %%
data = {name: (features[name], labels[name]) for name in splits}
table = idood.train_heads(**data, n_seeds=3, progress=False).set_index("method")

axes = book.panels(2, height=2.7, sharex=True, sharey=True)
for ax, (title, rows) in zip(
    axes, {"our loop": by_hand, "train_heads": table}.items(), strict=True
):
    many, few = (100 * rows.loc[method][["id_acc", "ood_acc"]] for method in ("diverse", "erm"))
    book.cloud(ax, many["id_acc"], many["ood_acc"], book.GREY, "diverse heads")
    ax.scatter(few["id_acc"], few["ood_acc"], s=6, color=book.RED, lw=0, label="ERM heads")
    ax.set(title=title, xlabel="ID accuracy (%)", ylabel="OOD accuracy (%)")
book.label_marks(ax)
book.show(axes, rests_on="related real data", source="PatchCamelyon, under an ImageNet ResNet-18")

# %% [markdown] tags=["caption"]
# **The loop above and the library train the same kinds of head.** Each dot is an ERM head at one
# epoch, and the shaded regions hold 50% and 95% of the diverse heads. The loop trains 24 ERM heads,
# and the library one for each of three seeds.

# %% [markdown]
# The two panels agree. Every head loses several points on purple patches. The ERM heads form a
# small cluster on the right, and the diverse heads spread about twice as far OOD, at a lower ID
# accuracy. This small trial shows no falling line, and with one generic backbone and 1,000 patches
# in each test set it could hardly detect one.
#
# ## The answer
#
# The two stains differ in a feature that helps ID and fails OOD, and cheap heads let us sample many
# models that depend on it to different degrees. [The next chapter](main_result.ipynb) runs the
# experiment at the paper's size.
