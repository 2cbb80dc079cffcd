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
# # When it appears: Camelyon17, and other published results
#
# **Does the trade-off turn up in results that were not made to show it?**
#
# Many groups publish the scores of every model that they trained. One such table is our only
# evidence on the paper's main dataset.

# %% tags=["parameters"]
# The tables take 12 MB.

# %% tags=["hide-input"]
import pandas as pd
import seaborn as sns

import idood
from idood import companion as book
from idood import examples

# %% [markdown]
# ## Camelyon17, all five hospitals
#
# [Salaudeen et al.](https://github.com/olawalesalaudeen/misspecified_DG_benchmarks_viz) trained
# thousands of checkpoints on Camelyon17, holding out each hospital in turn. Hospital 2 is the one
# that the paper tests on. We take the models that anyone would consider, above 85% ID, and average
# each tenth of them.

# %%
camelyon = examples.published_scores("camelyon17")
good = camelyon[camelyon["id"] >= 0.85]
tenth = good.groupby("domain")["id"].transform(pd.qcut, 10, labels=False, duplicates="drop")
means = 100 * good.groupby(["domain", tenth.rename("tenth")])[["id", "ood"]].mean()

ax = book.panels(height=3.3)
colours = ["#56B4E9", "#009E73", book.RED, "#CC79A7", book.BLUE]
for (hospital, line), colour in zip(means.groupby("domain"), colours, strict=True):
    style = {"color": colour, "lw": 3 if hospital == 2 else 1, "label": f"hospital {hospital}"}
    sns.lineplot(line, x="id", y="ood", **style, ax=ax)
ax.set(xlabel="ID accuracy (%)", ylabel="accuracy on the held-out hospital (%)")
book.add_arrows(ax)
book.label_marks(ax)
book.show(
    ax,
    f"Camelyon17 with each hospital held out. The {len(camelyon) - len(good):,} of "
    f"{len(camelyon):,} checkpoints below 85% ID accuracy are not drawn, but are audited.",
    alt="Five lines of OOD against ID accuracy, one for each held-out hospital.",
    rests_on="published results",
    source="Salaudeen et al.",
)


# %% [markdown]
# Now we audit each hospital. *Pearson* is the usual correlation. The *pattern* describes the whole
# cloud, so it can be "increasing" and still hold a trade-off near its top. The *drop* is the
# largest fall that the audit fitted, in points, and is not read off the lines above.


# %%
def audited(tables):
    rows = {}
    for name, table in tables.items():
        found = idood.audit(table, id="id", ood="ood").to_dict()
        drop = max((100 * one["drop"] for one in found["checks"] if one["found"]), default=None)
        rows[name] = [found["pearson"], found["pattern"], found["tradeoff"], drop]
    summary = pd.DataFrame(rows, ["Pearson", "pattern", "trade-off", "largest drop"]).T
    book.show_table(summary.rename_axis("table"), {"Pearson": "{:+.2f}", "largest drop": "{:.1f}"})
    return summary


distinct = camelyon.drop_duplicates()
by_hospital = audited({f"hospital {number}": rows for number, rows in distinct.groupby("domain")})
book.say(
    f"The pooled correlation is {by_hospital['Pearson'].min():.2f} or more at every hospital, and "
    "would end most enquiries. Yet in the figure, **hospital 2** ends "
    f"{means.loc[2, 'ood'].max() - means.loc[2, 'ood'].iloc[-1]:.1f} points below its peak. The "
    f"table leaves out repeats, since the {len(camelyon):,} rows hold only {len(distinct):,} "
    "distinct pairs of scores."
)

# %% [markdown]
# So these models support the paper where it looked, and suggest that the effect belongs to a
# particular shift more than to the dataset. Two limits apply. They were trained on four
# hospitals, where the paper's saw three. And the tables name no runs, so the audit takes every
# row as independent: **its "yes" is too confident here**. Being the largest of several fits, a
# drop also tends to be too large.
#
# ## One of each pattern
#
# We chose these five *as* examples of [the five patterns](idea.ipynb#paper-fig-2). They show that
# the patterns exist, and say nothing about how common they are.

# %%
tables = {
    "ImageNet → V2": examples.published_scores("timm"),
    "MNLI → HANS": examples.published_scores("bert-seeds"),
    "under attack": examples.published_scores("imagenet-attack"),
    "ImageNet → A": examples.published_scores("model-soups"),
    "Covid X-rays": examples.published_scores("covid-x-rays").query("domain == 3"),
}
axes = book.panels(5, columns=3, height=1.6)
for ax, (title, table) in zip(axes, tables.items(), strict=True):
    sns.scatterplot(100 * table[["id", "ood"]], x="id", y="ood", color=book.GREY, s=6, lw=0, ax=ax)
    ax.set(title=title, xlabel="ID accuracy (%)", ylabel="OOD accuracy (%)")
    low, high = 100 * table[["id", "ood"]].min(), 100 * table[["id", "ood"]].max()
    half = 0.55 * (high - low).max()
    x, y = ((low + high) / 2).clip(half, 100 - half)
    ax.set(xlim=(x - half, x + half), ylim=(y - half, y + half))
book.show(
    axes,
    "A real example of each pattern of Figure 2, in its order. Within a panel, both axes have the "
    "same scale.",
    alt="Five scatter plots of published models: rising, vertical, low and flat, shapeless, and "
    "falling.",
    rests_on="published results",
    source="sources below",
)
patterns = audited(tables)

# %% [markdown]
# They are from [Ross Wightman's timm](https://github.com/huggingface/pytorch-image-models); [McCoy,
# Min and Linzen](https://github.com/tommccoy1/hans), on cases where word overlap misleads; [Taori
# et al.](https://github.com/modestyachts/imagenet-testbed), less the models that were trained
# against attacks; [Wortsman et al.](https://github.com/mlfoundations/model-soups); and Salaudeen et
# al. again. The names shade into each other: our example of no trend is tall and narrow too. The
# X-rays are one held-out domain of five, and here are all of them.

# %%
x_rays = examples.published_scores("covid-x-rays").groupby("domain")
by_domain = audited({f"domain {number}": rows for number, rows in x_rays})

# %% [markdown]
# ## Waterbirds, epoch by epoch
#
# A [public copy](https://github.com/chengyuehuang511/group_DRO) of Sagawa et al.'s code holds the
# logs of four ResNet-50 runs on Waterbirds. They are unreviewed working logs, and all share one
# seed.

# %%
waterbirds = idood.audit(examples.waterbirds_logs())
ax = idood.plot(waterbirds, color="", ax=book.panels())
ax.set_ylabel("worst-group accuracy (%)")
book.label_marks(ax)
birds = waterbirds.to_dict()
picks = {pick["rule"]: pick for pick in birds["selection"]["across_runs"]}
by_id, by_validation = picks["best ID"], picks["best OOD validation"]
book.show(
    ax,
    "Every epoch of four runs on Waterbirds. ID weights the validation groups as in training, and "
    "OOD is the worst test group.",
    alt="Scatter plot of worst-group against ID accuracy, with the recommended epoch marked.",
    rests_on="published results",
    source="working logs of group_DRO",
)
book.say(
    f"The best ID checkpoint scores {by_id['ood']:.1%} on the worst group. Choosing on OOD "
    f"validation data gives {by_validation['ood']:.1%}, for "
    f"{100 * (by_id['id'] - by_validation['id']):.1f} points of ID accuracy. That looks like a "
    "trade-off. But a random pick from the better half by ID scores "
    f"{by_id['ood'] + birds['recommendation']['random_pick_gain']:.1%}, and the "
    f"{birds['n_models']:,} dots are only {birds['n_runs']} runs. The audit's verdict is "
    f"**{birds['tradeoff']}**."
)

# %% [markdown]
# A trade-off is not the rule, but you cannot count on its absence. So [what should you choose
# by?](choosing.ipynb)
