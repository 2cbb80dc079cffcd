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
# # The lab: run it yourself
#
# **What happens to real classifiers when you change λ, the learning rate or the shift?**
#
# This chapter runs [the main experiment](main_result.ipynb) live, in a few minutes on a CPU. To
# save hours, its backbone is a ResNet-18 that was trained on everyday photographs. It downloads
# 120 MB of patches and 47 MB of weights. To run it, use the download button at the top of this
# page, and open the file in Jupyter or [Colab](../book/reference/colab.md#running-a-chapter). Its
# first cell installs idood.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns
import timm
import torch
from tqdm import tqdm

import idood
from idood import companion as book
from idood import examples

# %% [markdown]
# ## 1. Look at the patches

# %%
n_patches = 16_000
patches = examples.patches().query("stain != 'unclear'")
patches = patches.sample(n_patches, random_state=0, ignore_index=True)

axes = book.panels(2, columns=1, height=0.9)
for ax, (stain, rows) in zip(axes, patches.groupby("stain"), strict=True):
    ax.imshow(np.hstack([plt.imread(file) for file in rows["file"][:6]]))
    ax.set(ylabel=stain, xticks=[], yticks=[])
book.show(
    axes,
    "Six patches of each [stain](tissue.ipynb).",
    alt="A row of pink microscope patches, and a row of purple ones.",
    rests_on="related real data",
    source="PatchCamelyon, by Veeling et al.",
    holds_data=True,
)

# %% [markdown]
# ## 2. Turn them into features
#
# This is the slow step, and you need it only once.

# %%
backbone = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
mean, deviation = (torch.tensor(backbone.pretrained_cfg[name]) for name in ("mean", "std"))


@torch.no_grad()
def embed(files):
    pixels = torch.tensor(np.stack([plt.imread(file) for file in files])) / 255
    return backbone(((pixels - mean) / deviation).permute(0, 3, 1, 2))


batches = np.array_split(patches["file"].to_numpy(), n_patches // 100)
features = torch.cat([embed(files) for files in tqdm(batches)]).numpy()
features.shape

# %% [markdown]
# ## 3. Train heads
#
# Half of the first stain's patches are for training, and a quarter are the ID test. The OOD test
# is the last quarter of the second stain's. The next cell is a form, in which `diversity_weight`
# is λ. Change it, and run from there down.

# %% tags=["parameters"]
split = "pink to purple"  # @param ["pink to purple", "purple to pink", "pink to pink"]
diversity_weight = 10.0  # @param {type: "number"}
n_heads = 24  # @param {type: "integer"}
learning_rate = 0.001  # @param {type: "number"}


# %%
def experiment(split="pink to purple", **settings):
    source, target = (patches["stain"] == stain for stain in split.split(" to "))
    quarter = patches.index % 4
    masks = {"train": source & (quarter < 2), "id": source & (quarter == 2)}
    masks["ood"] = target & (quarter == 3)
    splits = {name: (features[mask], patches["label"][mask]) for name, mask in masks.items()}
    return idood.train_heads(**splits, **settings, n_seeds=5, standardise=True, progress=False)


table = experiment(
    split, diversity_weight=diversity_weight, n_heads=n_heads, learning_rate=learning_rate
)

# %% [markdown]
# ## 4. Plot them

# %%
ax = idood.plot(table, id="id_auroc", ood="ood_auroc", ax=book.panels(height=3.3))
path = table.query("method == 'erm'").groupby("epoch")[["id_auroc", "ood_auroc"]].mean()
label = "ERM, first\nepoch to last"
sns.lineplot(path, x="id_auroc", y="ood_auroc", sort=False, color="black", label=label, ax=ax)
book.add_arrows(ax)
book.label_marks(ax)
book.show(
    ax,
    f"{len(table):,} heads, from {split}, with λ = {diversity_weight:g} and a rate of "
    f"{learning_rate:g}.",
    alt="Scatter plot of OOD against ID AUROC, for ERM and diverse heads.",
    rests_on="related real data",
    source="PatchCamelyon under a ResNet-18, trained in this notebook",
)


# %%
def in_words(table):
    means = 100 * table.groupby(["method", "epoch", "seed"])[["id_auroc", "ood_auroc"]].mean()
    erm, diverse = means.loc["erm"], means.loc["diverse"]
    change, lead = erm.loc[10] - erm.loc[1], diverse.loc[10] - erm.loc[10]
    return (
        f"With longer training, ERM changes by {book.interval(change['id_auroc']):+z.1f} points ID "
        f"and {book.interval(change['ood_auroc']):+z.1f} OOD. At the end, diverse heads minus ERM "
        f"is {lead['id_auroc'].mean():+z.1f} points ID, and {lead['ood_auroc'].mean():+z.1f} OOD."
    )


book.say(in_words(table))

# %% [markdown]
# Those intervals are over five seeds, on one backbone and one sample of patches. They understate
# the doubt. With the form's first values, we found ERM's trade-off, and no gain OOD from diverse
# heads, just as in [our main study](main_result.ipynb).
#
# ## Exercises
#
# Guess first, then change the form. Each answer was computed with that one change from the form's
# first values.
#
# **1. Set λ to 0.** Where does the grey cloud go?

# %%
book.say(f"""<details><summary>Answer</summary>

With no penalty, a diverse head is just one more ERM head, so the cloud collapses onto ERM's.
{in_words(experiment(diversity_weight=0))}

</details>""")

# %% [markdown]
# **2. Make the learning rate ten times smaller.** Does longer training still have the same effect?

# %%
book.say(f"""<details><summary>Answer</summary>

Ten epochs now cover what one did, so you see an earlier stretch of [the same path](ridge.ipynb).
Whether a study finds a trade-off depends on which stretch it happens to see.
{in_words(experiment(learning_rate=0.0001))}

</details>""")

# %% [markdown]
# **3. Choose the split "pink to pink".** What must the plot look like, and why is it worth running?

# %%
book.say(f"""<details><summary>Answer</summary>

There is no shift, so both axes measure one thing, and the line must rise. This is the control:
any gap between the two changes is noise, which shows how much to believe in the real split.
{in_words(experiment("pink to pink"))}

</details>""")

# %% [markdown]
# To do the same with [your own images](your_data.ipynb), you need only a folder.
