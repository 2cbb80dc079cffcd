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
# # Why: what the heads rely on
#
# **Do the heads that are best ID lean on the stain, and does the fall go if they cannot?**
#
# The paper puts the trade-off down to spurious features, and does not name them. We made [our
# shift](tissue.ipynb) from colour, so we have a suspect, and can intervene on it. We recolour
# held-out ID patches towards the OOD stain, by degrees, reading no label. The tissue stays as it
# is, so whatever changes in a head's output is its response to colour.

# %% tags=["parameters"]
# `study` may also be a run folder. With `train`, it is trained at `scale`; without, it is loaded.
# In Colab, take the scale `colab`, with /content/drive/MyDrive/idood as `storage` to resume from.
study = "pcam-stain"  # @param ["pcam-stain", "camelyon17-stain"] {allow-input: true}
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

# %% [markdown]
# ## Recolour the patches
#
# Here is the AUROC that recolouring takes from ERM heads, beside what the real shift takes. We
# designed this experiment after trials on backbones 0 to 3, so the tables show the others apart.

# %%
erm = table.query("method == 'erm'")
shifts = {f"recoloured by {n}%": f"recoloured_{n}_auroc" for n in (33, 67, 100)}
shifts["the real OOD set"] = "ood_auroc"
lost = {name: 100 * (erm["recoloured_0_auroc"] - erm[column]) for name, column in shifts.items()}
lost = pd.DataFrame(lost).groupby([erm["backbone"], erm["epoch"]]).mean().groupby("backbone")
book.show_effects(lost.last().rename_axis(columns="points lost, at the last epoch"), about)
growth = (lost.last() - lost.first())[["recoloured by 100%", "the real OOD set"]]
book.show_effects(growth.rename_axis(columns="last epoch minus first"), about)

# %% [markdown]
# Recolouring moves a head's outputs. The mean of that move, its *offset*, shifts the threshold. The
# *spread* scrambles the ranking. Do they tell one diverse head from another on the real OOD
# patches? If not, these correlations would be zero.

# %%
pairs = {
    "offset, and share called tumour OOD": ["stain_offset", "ood_share_tumour"],
    "spread, and OOD AUROC": ["stain_spread", "ood_auroc"],
    "recoloured AUROC, and OOD AUROC": ["recoloured_100_auroc", "ood_auroc"],
    "ID AUROC, and OOD AUROC": ["id_auroc", "ood_auroc"],
}
diverse = table.query("method == 'diverse'").groupby("backbone")
spearman = {
    name: diverse[pair].apply(lambda rows: rows.corr("spearman").iloc[0, 1])
    for name, pair in pairs.items()
}
book.show_effects(pd.DataFrame(spearman).rename_axis(columns="Spearman"), about, "+.2f", (-1, 1))

# %% [markdown]
# ## Take the stain away
#
# Recolouring moves the features mostly along a few directions. We remove a growing number of those,
# and fit [the path of converged heads](ridge.ipynb) again. The control removes as many random
# directions.

# %%
paths = table[table["penalty"].notna()].fillna({"removed": "none"}).reset_index(drop=True)
each_path = paths.groupby(["backbone", "removed", "directions", "seed"])


def best_on(column, score="ood_auroc"):
    picks = paths.loc[each_path[column].idxmax()].astype({"directions": int})
    return 100 * picks.pivot_table(score, "backbone", ["removed", "directions"])


on_ood, on_id = best_on("id_auroc"), best_on("id_auroc", "id_auroc")
gains, id_gains = (one.sub(one["none", 0], axis=0) for one in (on_ood, on_id))

# %%
ax = book.panels()
for label, gain, colour in (
    ("OOD, without\nstain directions", gains["stain"], book.RED),
    ("OOD, without\nrandom ones", gains["random"], book.GREY),
    ("ID, without\nstain directions", id_gains["stain"], book.BLUE),
):
    line = {"color": colour, "label": label, "errorbar": book.interval}
    sns.lineplot(gain.melt(), x="directions", y="value", marker="o", **line, ax=ax)
ax.set(xscale="log", xlabel="directions removed", ylabel="change in AUROC (points)")
ax.set_xticks(counts := gains["stain"].columns[::2], counts)
book.label_marks(ax)
book.show(
    ax,
    "What removing directions does to the head that is best ID. Bands are 95% intervals over "
    "backbones, where there are several.",
    alt="Three lines against the number of directions removed: OOD AUROC without stain directions "
    "and without random ones, and ID AUROC without stain directions.",
    rests_on=about,
)
book.say(
    "We also tried removing the features' own principal axes. That costs up to "
    f"{-id_gains['principal'].mean().min():.0f} points of ID AUROC, so it is no fair control."
)

# %% [markdown]
# ## Does the theorem foretell it?
#
# [The theorem](theory.ipynb), two chapters on, says that a feature hurts if and only if
# $u + \mu^2 > s^2 + 2v$. We treat each step along the path as one more feature. ID patches give the
# error that was left, $s^2$, and the feature's noise, $v$. Recoloured ones give its shifted noise
# $u$ and offset $\mu$. Does the condition foretell which steps raise the error on real OOD patches?

# %%
steps = table[table["step_s2"].notna()]
foretold = steps["step_u"] + steps["step_offset"] ** 2 > steps["step_s2"] + 2 * steps["step_v"]
hurts = steps["step_ood_risk"] > 0
rates = {
    "did hurt": hurts,
    "were foretold to hurt": foretold,
    "foretold rightly": foretold == hurts,
}
rates = pd.DataFrame(rates).groupby(steps["backbone"]).mean()
p, q, right = (rates[column] for column in rates)
rates["rightly, by chance alone"] = by_chance = p * q + (1 - p) * (1 - q)
book.show_effects(100 * rates.rename_axis(columns="percent of steps"), about, "z.0f", (0, 100))

# %% [markdown]
# ## The answer
#
# Trials on backbones 0 to 3 pointed to 64 directions, and we then fixed that number. So only the
# later backbones can test it fairly. The *fall* is [the cost of choosing the penalty by
# ID](selection.ipynb). It is positive even with ID scores shuffled, so that control is beside it.

# %%
n = min(64, gains["stain"].columns.max())
falls = {
    removed: book.choosing_costs(rows, "backbone", auroc=True).iloc[:, :2]
    for removed, rows in paths[paths["directions"] == n].groupby("removed")
    if removed != "principal"
}
book.show_effects(pd.concat(falls, axis=1, names=["removed", "points of OOD AUROC"]), about)
leads = {
    "OOD AUROC gained": gains["stain", n] - gains["random", n],
    "ID AUROC gained": id_gains["stain", n] - id_gains["random", n],
    "fall removed": (falls["random"] - falls["stain"])["cost of choosing by ID"],
}
book.show_effects(pd.DataFrame(leads).rename_axis(columns="stain against random, in points"), about)

# %%
claims = {
    "Recolouring costs the last epoch more than the first.": growth["recoloured by 100%"],
    f"Removing {n} stain directions gains more OOD than removing random ones.": (
        leads["OOD AUROC gained"]
    ),
    "It also shrinks the fall more.": leads["fall removed"],
    "The theorem's condition beats chance.": 100 * (right - by_chance),
}
verdicts = book.judge(about, claims)
verdicts

# %% [markdown]
# **In our record, the heads lean on the stain.** Removing it costs a point ID and gains several
# OOD, also on the backbones that no trial saw. Eight directions give most of that gain. Recolouring
# costs more after longer training, but those six backbones would not show that by themselves.
#
# We cannot say that removing the stain removes the fall. Among converged heads, the fall is below
# its shuffled control to begin with. The theorem's condition foretold the steps that hurt no better
# than chance.
#
# Recolouring imitates only the colour, and purple patches may also differ in their slides and
# tissue. Next: [why do studies miss such a trade-off?](selection.ipynb)
