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
# # Every figure, scored
#
# Our verdicts are on related data, and **none is about the paper's own**. "Differs" means that a
# claim did not carry over, and not that the paper is wrong. Each figure's chapter has the evidence,
# and any further claims.

# %% tags=["parameters"]
# To score your own runs, map a recorded study to a folder: {"pcam": "runs/camelyon17-paper"}.
instead = {}  # @param {type: "raw"}

# %% tags=["hide-input"]
import pandas as pd
import seaborn as sns

from idood import companion as book

# For each figure: its chapter, its claim, and the study and claim number of each verdict.
figures = {
    1: ("idea", "ID and OOD can rise together, or part.", {}),
    2: ("idea", "A falling line is a fifth pattern.", {}),
    3: ("main_result", "Diverse heads trade ID for OOD.", {"": ("pcam", 0)}),
    4: ("method", "A penalty makes heads differ.", {}),
    5: ("selection", "Keeping the last epoch hides the fall.", {"": ("pcam", 0)}),
    6: (
        "other_datasets",
        "Fine-tuning shows a trade-off.",
        {"titles": ("arxiv-archive", 0), "shortcut": ("pcam-confounded", 0)},
    ),
    7: (
        "shift",
        "A large shift turns the line down.",
        {"all probes": ("pcam-confounded", 0), "ERM's alone": ("pcam-confounded", 1)},
    ),
    8: ("main_result", "Diverse heads rise, then fall.", {"": ("pcam", 0)}),
    9: (
        "main_result",
        "ERM's fall recurs on a second OOD set.",
        {"accuracy": ("pcam", 1), "AUROC": ("pcam", 2)},
    ),
    10: (
        "main_result",
        "Longer training gains ID and loses OOD.",
        {"accuracy": ("pcam", 1), "AUROC": ("pcam", 2)},
    ),
    11: ("titles", "Titles show a trade-off.", {"": ("arxiv-archive", 0)}),
    12: (
        "shortcut",
        "A shortcut gives a trade-off.",
        {"probes": ("pcam-confounded", 0), "tuned": ("pcam-confounded", 1)},
    ),
    13: ("rare_groups", "Fine-tuning costs the rare groups.", {"": ("imdb-counterfactual", 0)}),
    14: ("rare_groups", "A probe does not.", {"": ("imdb-counterfactual", 0)}),
    15: ("records", "On hospital records, both rise.", {"": ("diabetes130", 0)}),
    16: (
        "drift",
        "Under drift, both mostly rise, with a small trade-off.",
        {"the rise": ("pcam-drift", 0), "the trade-off": ("pcam-drift", 1)},
    ),
}
names = {
    "pcam": "stain",
    "arxiv-archive": "titles",
    "pcam-confounded": "shortcut",
    "imdb-counterfactual": "rare groups",
    "diabetes130": "hospital records",
    "pcam-drift": "drift",
}
studies = {name: book.load_study(instead.get(name, name), {}) for name in names}

costs = {}
for study, (table, about) in studies.items():
    if study == "pcam-drift":  # As in its chapter, without the adjustment that fails.
        table = table[table["method"] != "label-shift"]
    if "heads" in about["settings"]:
        costs[names[study]] = book.choosing_costs(table, "backbone")
    else:
        for model, rows in table.groupby("backbone", sort=False):
            kind = ", probes" if model.endswith("-probe") else ""
            costs[names[study] + kind] = book.choosing_costs(rows, "seed")
costs = pd.concat(costs, names=["study"]).iloc[:, :2].reset_index("study")


def verdict(number, label, study, position):
    found = book.judge_figure(number, *studies[study])[position : position + 1]
    return f"{label} **{found[0].verdict if found else 'no verdict'}**".strip()


lines = ["| figure | the paper's claim | on our data |", "|:--|:--|:--|"]
for number, (chapter, claim, parts) in figures.items():
    found = ", ".join(verdict(number, label, *part) for label, part in parts.items())
    link = f"[Figure {number}]({chapter}.ipynb#paper-fig-{number})"
    lines.append(f"| {link} | {claim} | {found or 'a diagram'} |")

# %%
ax, rows = book.panels(height=2.3), costs.melt("study", var_name=" ")
dots = {"ls": "none", "dodge": 0.4, "ms": 3, "lw": 1.2, "palette": [book.RED, book.GREY]}
sns.pointplot(rows, x="value", y="study", hue=" ", errorbar=book.interval, **dots, ax=ax)
ax.set(xlabel="OOD points", ylabel="")
ax.axvline(0, color="black", lw=0.6)
sns.move_legend(ax, "lower right", bbox_to_anchor=(1, 1), ncols=2, title=None, borderaxespad=0)
book.show(
    ax,
    "[What choosing by ID costs](selection.ipynb), with 95% intervals. Only what exceeds the grey "
    "control is owed to a trade-off.",
    alt="A forest plot with a row for each study, of the cost of choosing by ID and of the same "
    "cost with ID scores shuffled.",
    rests_on=" and ".join(dict.fromkeys(about["basis"] for _, about in studies.values())),
    source="the runs that you named" if instead else "our six recorded studies",
)
book.say("\n".join(lines))
