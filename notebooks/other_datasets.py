# %% tags=["install"]
source = ""  # @param {type: "string"}
import importlib.util

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    assert source, "Set `source` to idood's git URL, or upload its wheel and give the file's name."
    package = f"{source}[train]" if source.endswith(".whl") else f"idood[train] @ git+{source}"
    get_ipython().run_line_magic("pip", f'install --quiet "{package}"')

# %% [markdown]
# # Other datasets
#
# **Does ordinary training show a trade-off on other datasets too?**
#
# This chapter follows Section 5 and Appendix B of the paper, with Figures 6 and 11 to 16. The paper
# trains well-known methods on five more datasets, and reports some trade-off on four. We run each
# design on a related dataset, and the text describes those saved results. To train on one of the
# paper's own, [choose it in the form in Colab](../book/reference/colab.md), and it takes its
# counterpart's place.
#
# | shift | the paper's data | our data | Figures |
# |---|---|---|---|
# | later *titles* of papers | Wild-Time's arXiv | another arXiv archive | 6, 11 |
# | a *shortcut* stops working | Waterbirds | tissue whose stain gives the label away | 6, 12 |
# | rare *groups* | CivilComments | revised film reviews | 13, 14 |
# | later hospital *records* | MIMIC | patients with diabetes | 15 |
# | gradual *drift* | Yearbook | tissue from pink to purple | 16 |
#
# A shortcut is a spurious feature that predicts the label in most of the training set.

# %% tags=["parameters"]
# `study` may also be a run folder. `settings` changes a run, as in {"n_seeds": 2}.
study = "pcam-confounded"  # @param ["arxiv-archive", "wildtime-arxiv", "pcam-confounded", "waterbirds", "imdb-counterfactual", "civilcomments", "diabetes130", "mimic", "mimic-chronological", "pcam-drift", "yearbook"] {allow-input: true}
scale = "book"  # @param ["quick", "colab", "book", "paper"]
train = False  # @param {type: "boolean"}
storage = ""  # @param {type: "string"}
settings = {}  # @param {type: "raw"}

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

import idood
from idood import companion as book
from idood import examples

SECTIONS = {  # The study with saved results comes first, and then the paper's.
    "titles": ["arxiv-archive", "wildtime-arxiv"],
    "shortcut": ["pcam-confounded", "waterbirds"],
    "groups": ["imdb-counterfactual", "civilcomments"],
    "records": ["diabetes130", "mimic", "mimic-chronological"],
    "drift": ["pcam-drift", "yearbook"],
}
tables, abouts = {}, {}
for section, names in SECTIONS.items():
    tables[section], abouts[section] = book.load_study(names[0])

form = {"scale": scale, "train": train, "storage": storage}
table, about = book.load_study(study, form, **settings)
if "ood_acc" not in table:
    raise idood.IdoodError("This chapter needs OOD labels. Without them, use `idood.choose`.")
if "ood_val_acc" not in table:
    book.say("This run has no OOD validation set. Its test set selects, which inflates its gains.")
chosen = next((section for section, names in SECTIONS.items() if about["study"] in names), "own")
if about["basis"] == "your own data":
    chosen = "own"
tables[chosen], abouts[chosen] = table, about


def models_of(section, score="acc"):
    """Each model's checkpoints, in percent, without those that have seen OOD labels."""
    rows = tables[section].query("not method.str.match('label-shift-oracle|front')")
    ood = rows[f"ood_{score}"]
    scores = {"id": rows["id_acc"], "ood": ood, "ood_val": rows.get(f"ood_val_{score}", ood)}
    rows = rows.assign(**{split: 100 * values for split, values in scores.items()})
    models = rows.groupby(list(rows.filter(["backbone", "held_out"])), sort=False)
    return {", ".join(map(str, names)): rows for names, rows in models}


# %% [markdown]
# ## One test and one kind of figure serve every dataset
#
# A model is *fine-tuned* as a whole, or is a *probe*: a linear head on a frozen backbone. Besides
# ERM, we use three families of methods.
#
# - **Balancing** samples classes equally often, or *groups*, which are pairs of a class and a
#   domain such as a stain. Mild balancing goes half of the way.
# - **Mixup** trains on blends of two examples. Its *selective* forms pair them by class and domain.
#   Unlike LISA, the published form, ours do not also balance the groups.
# - **Label shift** adjusts an ERM model for the class shares that it estimates from unlabelled OOD
#   data.
#
# A *run* is one method with one seed. The paper marks each run's best ID and best OOD epoch, and
# reads their distance as a trade-off. Noise alone would part them, so we select the second on OOD
# validation data, and compare the two on the test sets. The **OOD gain** is the [cost of choosing
# by ID](selection.ipynb), and the **control** is that gain with ID scores shuffled. The gain is
# zero if ID scores are a perfect guide, equals the control if they are unrelated to OOD scores, and
# exceeds it if they mislead. We speak of a trade-off wherever a clear gain OOD comes with a clear
# loss ID. If the gain also exceeds the control, choosing by ID is worse than chance.
#
# We select *within runs*; *along paths*, with one epoch for all seeds of a method, so that a run's
# random swings cannot help; and *across methods*, among all of a seed's checkpoints. The first two
# are means over methods. The ID set both selects and scores, which overstates the ID loss.
# Intervals are over seeds, and leave out the sampling error of the shared test sets.

# %%
RUN = ["method", "seed", "head"]


def best(rows, merit, groups):
    """In each group, the scores of the checkpoint with the highest `merit`. Ties are averaged."""
    is_best = merit == merit.groupby([rows[column] for column in groups]).transform("max")
    return rows[is_best].groupby(groups)[["id", "ood"]].mean()


def compare_picks(rows, merits, groups):
    by_id, by_ood = best(rows, merits["id"], groups), best(rows, merits["ood_val"], groups)
    gain, shuffled = by_ood - by_id, by_ood["ood"] - rows.groupby(groups)["ood"].mean()
    return pd.DataFrame({"OOD gain": gain["ood"], "control": shuffled, "ID change": gain["id"]})


def in_average_run(rows, merits):
    """Each method counts once, however many heads it has."""
    effects = compare_picks(rows, merits, RUN).groupby(["method", "seed"]).mean()
    return effects.groupby("seed").mean()


def trade_off(rows):
    """Each seed's effects, for the three ways to select."""
    paths = rows.groupby(["method", "epoch"])[["id", "ood_val"]].transform("mean")
    effects = {
        "within runs": in_average_run(rows, rows),
        "along paths": in_average_run(rows, paths),
        "across methods": compare_picks(rows, rows, ["seed"]),
    }
    return pd.concat(effects, axis=1)


def show_test(models):
    effects = pd.concat({name: trade_off(rows) for name, rows in models.items()}, axis=1)
    effects = effects.rename_axis(columns=["model", "selecting", "effect"])
    by_effect = {name: effects.xs(name, axis=1, level=2) for name in effects.columns.unique(2)}
    book.show_effects(pd.concat(by_effect))


# %% [markdown]
# Figures 11 to 16 draw each checkpoint as a dot, and follow one method of each family with a path,
# which is its mean over seeds from the first epoch to the last. We follow group balancing where it
# was trained, and otherwise class balancing, and the selective mixup that pairs one class across
# domains. The other methods are grey dots, and count in every test. The axes leave out the worst
# few checkpoints.

# %%
FOLLOWED = [  # A label, a colour, and the methods in order of preference.
    ("ERM", book.RED, ["erm"]),
    ("balancing", book.BLUE, ["group-balanced", "class-balanced"]),
    ("mixup", book.GREEN, ["mixup-same-class-other-domain", "mixup"]),
    ("label shift", "orchid", ["label-shift"]),
]
MODELS = {"resnet": "ResNet-", "bert-tiny": "BERT-tiny", "minilm": "MiniLM", "-probe": " probes"}


def frame(ax, title, rows):
    scores, picks = rows[["id", "ood"]], best(rows, rows["ood_val"], RUN)
    low, high = np.minimum(scores.quantile(0.04), picks.min()), scores.max()
    margin = 0.04 * (high - low) + 0.1
    x_limits, y_limits = zip(low - margin, high + margin, strict=True)
    title = pd.Series(title).replace(MODELS, regex=True).item()
    ax.set(title=title, xlim=x_limits, ylim=y_limits)
    ax.set(xlabel="ID score (%)", ylabel="OOD score (%)")


def draw(models, height=2.9):
    axes = np.ravel(book.panels(len(models), height=height))
    for ax, (title, rows) in zip(axes, models.items(), strict=True):
        ax.scatter(rows["id"], rows["ood"], s=7, color="gainsboro", lw=0)
        for label, colour, methods in FOLLOWED:
            if trained := [method for method in methods if method in set(rows["method"])]:
                runs = rows[rows["method"] == trained[0]]
                path = runs.groupby("epoch")[["id", "ood"]].mean()
                ax.scatter(runs["id"], runs["ood"], s=7, color=colour, alpha=0.3, lw=0)
                ax.plot(path["id"], path["ood"], color=colour, label=label)
        frame(ax, title, rows)
        book.add_arrows(ax)
    book.label_marks(ax)
    return axes


# %% [markdown]
# ## The two picks part under a shortcut, and coincide on titles

# %%
titles, shortcut = models_of("titles"), models_of("shortcut")
panels = {f"titles\n{name}": rows for name, rows in titles.items()}
panels |= {f"shortcut\n{name}": rows for name, rows in shortcut.items()}
marks = [("id", "best ID", book.BLUE, "s"), ("ood_val", "best OOD validation", book.RED, "o")]

axes = book.panels(len(panels), columns=3, height=2.7)
for ax, (title, rows) in zip(axes, panels.items(), strict=True):
    ax.scatter(rows["id"], rows["ood"], s=5, color=book.GREY, alpha=0.5, lw=0, label="every epoch")
    for split, label, colour, marker in marks:
        picks = best(rows, rows[split], RUN)
        ax.scatter(*picks.to_numpy().T, 14, "none", marker=marker, ec=colour, lw=0.8, label=label)
    frame(ax, title, rows)
book.label_marks(ax)
book.show(axes, rests_on=[abouts["titles"], abouts["shortcut"]], number=6)

# %% [markdown] tags=["caption"]
# **Figure 6. Under a shortcut, the probes' best ID and best OOD epochs differ.** Each run has one
# square and one ring. The OOD score is accuracy on titles, and the worst group's accuracy under the
# shortcut.

# %% [markdown]
# These are the paper's two headline cases, on our data. On titles, the rings sit on the squares.
# Among the shortcut's probes, they lie to the left and mostly higher. The next two sections measure
# this.
#
# ## Paper titles lie on a rising line
#
# The paper sorts Wild-Time's arXiv preprints into 172 categories with BERT-tiny, and finds a clear
# trade-off within and across methods. We fine-tune the same model on titles from another archive,
# training on 2007 to 2016 and testing on 2017 to 2019. A domain is a year.

# %%
book.show(draw(titles), rests_on=abouts["titles"], number=11)

# %% [markdown] tags=["caption"]
# **Figure 11. On titles, ID and OOD accuracy rise together.**

# %%
show_test(titles)

# %% [markdown]
# The paths climb the same slope, and ERM's last epochs lose both scores together. Choosing by ID
# costs only a fraction of a point. Our archive lacks the 48 largest categories, machine learning
# among them, so this is probably a weaker shift than the paper's, and does not contradict it.
#
# ## A shortcut makes the probes trade ID for OOD accuracy
#
# In Waterbirds, the background gives away the class of 95% of the training images. The OOD score is
# *worst-group* accuracy, the lowest over the four groups. The paper finds inverse correlations both
# for probes and for a fine-tuned ResNet-50.
#
# For our *stain shortcut*, we draw 4,795 tissue patches, of which 80% are either normal and pink or
# tumour and purple. About three quarters are normal, to match the imbalance of Waterbirds. (At 95%,
# [ERM does no better than the stain alone](../book/reference/data.md).) The ID and OOD test sets
# each have 500 further patches of each group, and OOD validation has 250 from other slides. The ID
# score weights the groups as in training; the paper does not state its own. To suit a CPU, we crop
# the central 48 pixels, and fine-tune a ResNet-18.

# %%
book.show(draw(shortcut), rests_on=abouts["shortcut"], number=12)

# %% [markdown] tags=["caption"]
# **Figure 12. The methods that are best on the worst group are not the best ID.** The OOD score is
# worst-group accuracy. Blue is group balancing on the left, and class balancing on the right.

# %%
show_test(shortcut)

# %% [markdown]
# **The probes reproduce the paper's finding.** The paths of ERM and balancing rise and then bend
# down, as do those of most grey methods, so stopping early gains two or three points OOD for about
# as many ID. That is below the control, since ID scores do rule out the untrained epochs. Across
# methods, ID scores mislead: the gain is 26 points, which exceeds the control, for nine points ID.
# The upper cluster holds group balancing, and the two forms of selective mixup that pair examples
# from different groups of one class or of one domain. The fine-tuned networks lean the same way,
# but three seeds cannot settle it. We built this shortcut on purpose, so it says nothing about how
# common such shortcuts are.
#
# ## Rare groups in text show at most a small trade-off within runs
#
# CivilComments asks whether a comment is toxic, and scores the worst group. In the paper, a
# fine-tuned BERT-tiny peaks ID and OOD at different epochs, while probes show almost no trade-off.
# We use film reviews that crowd workers minimally revised to flip their sentiment (Kaushik, Hovy
# and Lipton, 2020). One training review in twenty is a revised one, a group is a label and a
# version, and both versions of a review stay in one split. Frozen BERT-tiny leaves the worst group
# at chance, so we probe MiniLM.

# %%
texts = models_of("groups")
probes = {name: rows for name, rows in texts.items() if name.endswith("-probe")}
tuned = {name: rows for name, rows in texts.items() if name not in probes}
if tuned:
    book.show(draw(tuned, height=2.5), rests_on=abouts["groups"], number=13)

# %% [markdown] tags=["caption"]
# **Figure 13. Fine-tuning raises both scores.** The OOD score is worst-group accuracy.

# %%
if probes:
    book.show(draw(probes, height=2.5), rests_on=abouts["groups"], number=14)

# %% [markdown] tags=["caption"]
# **Figure 14. The probes' paths rise too, at different heights.** The OOD score is worst-group
# accuracy.

# %%
show_test(tuned | probes)

# %% [markdown]
# In Figure 13 the paths climb to one cluster, except for selective mixup's, which stays further
# left and higher. In Figure 14 they rise, and end side by side. Fine-tuning gives no clear gain
# along paths, and the probes give under a point, so only the paper's second claim holds here.
# Across methods the probes gain a few points, less than the control; the two best on the worst
# group are group balancing and a selective mixup. Each test group has only about 240 reviews, so
# differences of this size are uncertain.
#
# ## On hospital records, ID accuracy is a good guide
#
# MIMIC is the paper's exception: in predicting readmission, balancing the classes helps both ID and
# OOD. We train the same model, a sum of embeddings of a stay's codes, to predict which patients
# with diabetes return within 30 days. Their records have no dates, so we split them by encounter
# number, an unverified proxy for time. No patient is in two splits. The paper names no metric, and
# we use class-balanced accuracy, since few patients return.

# %%
records = models_of("records")
book.show(draw(records, height=2.5), rests_on=abouts["records"], number=15)

# %% [markdown] tags=["caption"]
# **Figure 15. Balancing raises both scores.** Both are class-balanced accuracies, for which chance
# is 50%.

# %%
show_test(records)
stays = pd.concat(records, names=["model", "row"])
picks = stays.loc[stays.groupby(["model", *RUN])["id"].idxmax()]
metrics = {"ood_acc": "balanced accuracy", "ood_average_acc": "accuracy", "ood_auroc": "AUROC"}
by_method = 100 * picks.groupby("method")[list(metrics)].mean().rename(columns=metrics)
book.show_table(by_method.rename_axis("OOD, at the best ID epoch"), "{:.1f}")

# %% [markdown]
# The three clusters are ERM, mild balancing in grey, and full balancing, and choosing by ID costs
# nothing, as in the paper. But balancing only moves the decision threshold: it leaves AUROC nearly
# unchanged, and lowers plain accuracy.
#
# ## Under drift, longer training costs about a point
#
# The paper trains a small CNN on early Yearbook portraits, and tests it on later ones. It finds a
# mostly rising line, with a small trade-off among the best models. We let colour stand for time. We
# sort the patches into ten bins from pink to purple, and sample each bin to be half tumour. The
# first five bins give the training set, less a fifth for ID, and the last five the OOD test set,
# less a fifth for validation. The small CNN is at chance on the last bin, so we probe a ResNet-18.

# %%
drift = {f"{name}, average": rows for name, rows in models_of("drift").items()}
drift |= {f"{name}, worst group": rows for name, rows in models_of("drift", "worst_acc").items()}
book.show(draw(drift), rests_on=abouts["drift"], number=16)

# %% [markdown] tags=["caption"]
# **Figure 16. Under drift, OOD accuracy falls among the best ID models.** The OOD score is the
# accuracy on all OOD images, or on their worst group.

# %%
show_test(drift)

# %% [markdown]
# Stopping early gains about a point OOD for two or three ID, which is about the control. The worst
# group's paths rise and then fall, which resembles the paper's pattern, though by less than that
# group's sampling error. Average accuracy falls over the whole range, and not only at its top.
# Label shift does worst, since it mistakes the effect of the stain for a change in class shares.
#
# ## The audit confirms only the drift's trade-off
#
# The table counts the methods behind each figure. Spearman's correlation is taken within each seed,
# and without label shift, which can lower both scores and so make any line seem to rise.

# %%
overview = {}
for section in tables:
    for model, rows in models_of(section).items():
        seeds = rows.query("method != 'label-shift'").groupby("seed")
        spearman = book.interval(seeds["id"].corr(rows["ood"], method="spearman"), (-1, 1))
        audit = idood.audit(rows[tables[section].columns]).to_dict()
        counts = rows[["method", "seed"]].nunique()
        overview[section, model] = [*counts, f"{spearman:+z.2f}", audit["tradeoff"]]
overview = pd.DataFrame(overview, ["methods", "seeds", "Spearman", "audit: a trade-off?"]).T
book.show_table(overview.rename_axis(["data", "model"]), "{}")

# %% [markdown]
# `idood.audit` is stricter than our direct test. It corrects for searching the whole table, counts
# each method as one sample when it compares methods, and allows for the sampling error of the test
# sets. With a few hundred examples in each group, it leaves even the shortcut's probes
# inconclusive. Its one "yes" treats the drift's runs as independent, though those of one seed start
# from the same weights.
#
# ## Your own runs get the same figure and test
#
# If `study` is a run folder of any other dataset, its figure and test appear here.

# %%
if chosen == "own":
    book.show(draw(models_of("own")), "**Your runs.** Other methods are grey.", rests_on=about)

# %%
if chosen == "own":
    show_test(models_of("own"))

# %% [markdown]
# These are the splits and recipes of the study in the form, which is the stain shortcut unless you
# have changed it.

# %%
book.show_design(about)

# %% [markdown]
# ## Others have seen it too
#
# Section 5.1 collects earlier sightings. We pass them on from the paper, and have checked only the
# second, in [the first chapter](idea.ipynb).
#
# | where | what was seen |
# |---|---|
# | natural language inference | Rankings reverse under its severe shifts. |
# | BERT's seeds (McCoy et al.) | Runs that tie on MNLI differ widely on HANS. |
# | CIFAR-10 (Kaplun et al.) | Better classifiers do worse on one subset of the images. |
# | CelebA (Xie et al.) | A rising trend has falling stretches. |
# | wide hyperparameter searches (Naganuma et al.) | Many shapes appear besides a line. |
# | subpopulation shifts (Liang et al.) | The curve has a falling and a rising part. |
# | recycled models (Ramé et al.) | OOD accuracy peaks before ID accuracy does. |
# | adversarial examples | Robustness to attack costs clean accuracy. |
# | transfer learning | Gains in one domain sometimes hurt another. |
#
# ### On Camelyon17, the line turns down at the paper's hospital
#
# [Salaudeen et al.](https://github.com/olawalesalaudeen/misspecified_DG_benchmarks_viz) published
# checkpoints' scores on Camelyon17 and on Covid X-rays, holding out each of five domains in turn.
# They are our only evidence on the paper's main dataset, where it tests on hospital 2. We drop
# repeated rows, which are most of Camelyon17's.

# %% tags=["download"]
camelyon, x_rays = (
    examples.published_scores(name).drop_duplicates().set_index("domain") * 100
    for name in ("camelyon17", "covid-x-rays")
)
axes, drops = book.panels(5, columns=3, height=1.8), {}
for ax, (hospital, rows) in zip(axes, camelyon.query("id >= 85").groupby("domain"), strict=True):
    tenths = rows.groupby(pd.qcut(rows["id"], 10, labels=False).to_numpy()).mean()
    drops[hospital] = tenths["ood"].max() - tenths["ood"].iloc[-1]
    ax.scatter(rows["id"], rows["ood"], s=4, color=book.GREY, lw=0, label="checkpoints")
    ax.plot(tenths["id"], tenths["ood"], color=book.RED, label="mean of each tenth by ID accuracy")
    ax.set(title=f"hospital {hospital}", xlabel="ID accuracy (%)", ylabel="OOD accuracy (%)")
book.label_marks(ax)
book.show(axes, rests_on="published results", source="Salaudeen et al.")

# %% [markdown] tags=["caption"]
# **Camelyon17's line turns down most at hospital 2.** Each panel holds out one hospital.
# Checkpoints below 85% ID accuracy are not drawn.

# %%
published = {
    name: rows.groupby("domain").corr("spearman")["ood"].xs("id", level=1)
    for name, rows in {"Camelyon17, Spearman": camelyon, "X-rays, Spearman": x_rays}.items()
}
published = pd.DataFrame(published)
published.insert(1, "Camelyon17, peak minus best tenth", drops)
book.show_table(published, dict.fromkeys(published, "{:+.2f}") | {published.columns[1]: "{:.1f}"})

# %% [markdown]
# The overall correlation is positive at every hospital. Yet **at hospital 2, the best tenth by ID
# accuracy lies about three points below the peak**, against about one point at most elsewhere. Of
# the X-rays' five domains, two have a negative correlation. A largest drop tends to be
# overestimated. These tables name no runs, so their rows are not independent and we give no
# intervals. The models also saw four hospitals, where the paper's saw three.
#
# ### Four runs on Waterbirds are too few to tell
#
# A [public copy](https://github.com/chengyuehuang511/group_DRO) of Sagawa et al.'s code holds the
# logs of four ResNet-50 runs on Waterbirds. Two use ERM and two reweight the classes.

# %%
logs = idood.read(examples.waterbirds_logs()).table
logs[["id", "ood", "ood_val"]] *= 100
book.show_effects(compare_picks(logs, logs, ["run"]).rename_axis(columns="within runs"))

# %% [markdown]
# Selecting on OOD validation data gains about four points on the worst group, for under a point ID.
# But these are unreviewed working logs that share one seed, so the interval is not to be trusted.
#
# ## The answer
#
# Sometimes. The trade-off is large across methods under a shortcut, and about a point within runs
# under drift. It is small and uncertain on the reviews, and absent on titles and hospital records.
# Published Camelyon17 results suggest it at the paper's hospital. [The next chapter](theory.ipynb)
# explains how it can arise even in a linear model.
