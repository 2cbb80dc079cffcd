"""Film reviews, each with a version that a crowd worker revised to flip its sentiment."""

import hashlib

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.feature_extraction.text import TfidfVectorizer

from idood.data.github import GitHubFiles
from idood.data.split import Split, crossed
from idood.data.task import PinnedTask

SOURCE = GitHubFiles(
    "counterfactual-imdb",
    "acmi-lab/counterfactually-augmented-data",
    "6f232a1d2a11462a30ce08fb4825b734ab30828e",
)
CLASSES = ("negative", "positive")
HELD_OUT_SHARE = 0.2
REVISED_SHARE = 0.05


def reviews() -> pd.DataFrame:
    """A row per review: `text`, `label`, `revised`, `file`, and the `story` that it tells."""
    parts = []
    for file in ("train", "dev", "test"):
        original, revised = (
            pd.read_csv(SOURCE.fetch(f"sentiment/{folder}/{file}.tsv"), sep="\t")
            for folder in ("orig", "new")
        )
        # The two files are in different orders, so each revision is matched by its words.
        words = TfidfVectorizer(sublinear_tf=True).fit(original["Text"])
        alike = words.transform(revised["Text"]) @ words.transform(original["Text"]).T
        sources = linear_sum_assignment(alike.toarray(), maximize=True)[1]
        for rows, stories in ((original, original.index), (revised, sources)):
            part = {
                "text": rows["Text"].str.replace("<br />", " "),
                "label": (rows["Sentiment"] == "Positive").astype(np.int64),
                "story": [f"{file}-{number}" for number in stories],
            }
            parts.append(pd.DataFrame(part).assign(revised=rows is revised, file=file))
    table = pd.concat(parts, ignore_index=True)
    repeated = table.loc[table["text"].str.lower().duplicated(keep=False), "story"]
    return table[~table["story"].isin(repeated)].reset_index(drop=True)


def load(*, progress: bool = True) -> PinnedTask:
    """Both versions of a story stay on one side of every split."""
    table = reviews()
    revised, labels = table["revised"].to_numpy(), table["label"].to_numpy()
    whole = Split(
        names=(table["story"] + np.where(revised, "-revised", "")).to_numpy(object),
        inputs=table["text"].to_numpy(object),
        labels=labels,
        domains=revised.astype(np.int64),
        groups=crossed(labels, CLASSES, {"original": ~revised, "revised": revised}),
    )
    stories = np.random.default_rng(0).permutation(
        sorted(set(table.query("file == 'train'")["story"]))
    )
    held_out, kept = np.split(stories, [round(HELD_OUT_SHARE * len(stories))])
    with_revision = kept[: round(len(kept) * REVISED_SHARE / (1 - REVISED_SHARE))]

    def is_of(some_stories: np.ndarray) -> np.ndarray:
        return table["story"].isin(some_stories).to_numpy()

    both = "original and revised reviews"
    splits = {
        "train": whole.take(
            (is_of(kept) & ~revised) | is_of(with_revision),
            "original reviews, with 5% revised ones",
        ),
        "id": whole.take(is_of(held_out), f"held-out {both} from the train files", "weighted"),
        "ood": whole.take(
            (table["file"] == "test").to_numpy(), f"{both} from the test files", "worst"
        ),
        "ood_val": whole.take(
            (table["file"] == "dev").to_numpy(), f"{both} from the dev files", "worst"
        ),
    }
    digest = hashlib.sha256("".join(SOURCE.sha256.values()).encode()).hexdigest()
    return PinnedTask(
        "IMDb reviews and their counterfactual revisions", CLASSES, splits, "text", digest
    )
