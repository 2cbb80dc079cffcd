"""Titles of arXiv papers from 2007 to 2019, to be sorted into their primary categories."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pooch
from tqdm import tqdm

from idood.atomic import atomic_write
from idood.data.download import download, download_target, find_local, reading
from idood.data.github import GitHubFiles
from idood.data.periods import early_and_late, year_groups
from idood.data.split import Split
from idood.data.task import PinnedTask
from idood.errors import DataError
from idood.locks import locked

SOURCE = GitHubFiles(
    "arxiv-archive", "staeiou/arxiv_archive", "f043eb1d71da6ed2fb9eac63ab8707359ff606ea"
)
# The archive's 48 largest category files are left out, to keep the download small.
_SUBJECTS = {
    "cond-mat": "other quant-gas",
    "cs": "AR CC CE CG CR CY DB DC DL DM ET FL GL GR GT HC IR LO MA MM MS NA NE NI OH OS PF PL "
    "RO SC SD SE SI SY",
    "econ": "EM GN TH",
    "eess": "AS IV SP SY",
    "math": "AC AT CA CT CV FA GM GN GR GT HO KT LO MG OA QA RA RT SG SP ST",
    "nlin": "AO CD CG PS SI",
    "physics": "acc-ph ao-ph app-ph atm-clus atom-ph bio-ph chem-ph class-ph comp-ph data-an "
    "ed-ph gen-ph geo-ph hist-ph med-ph plasm-ph pop-ph space-ph",
    "q-bio": "BM CB GN MN NC OT PE QM SC TO",
    "q-fin": "CP EC GN MF PM PR RM ST TR",
    "stat": "AP CO ME OT",
}
CATEGORIES = tuple(
    f"{field}.{subject}" for field, subjects in _SUBJECTS.items() for subject in subjects.split()
)
# The SHA-256 of the category files' SHA-256s, joined in that order; and of the table built of them.
FILES_DIGEST = "e1d3f586f81504d3270ba0058419c45c524ada0b682914e68b7a82060065226c"
TABLE_DIGEST = "9544a3d81a0499eb8c78ba9672064112c76b0ca4f3505c37c46bf83823eb441a"
COLUMNS = ["title", "primary_cat", "created"]
FIRST_OOD_YEAR = 2017


def load(*, progress: bool = True) -> PinnedTask:
    table = _titles(progress)
    lines = table["created"] + "\t" + table["primary_cat"] + "\t" + table["title"]
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    table = table[~table["title"].str.lower().duplicated()]  # The model is blind to case.
    years = table["created"].str[:4].astype(int).to_numpy()
    classes, labels = np.unique(table["primary_cat"].to_numpy(str), return_inverse=True)
    whole = Split(
        names=table.index.astype(str).to_numpy(object),
        inputs=table["title"].to_numpy(object),
        labels=labels,
        domains=years,
        groups=year_groups(years, years),
    )
    splits = early_and_late(
        whole,
        years >= FIRST_OOD_YEAR,
        held_out=0.1,
        early_name="titles from 2007 to 2016",
        late_name="titles from 2017 to 2019",
    )
    task = PinnedTask(
        "arXiv titles from Geiger's archive", tuple(classes.tolist()), splits, "text", digest
    )
    return task if digest == TABLE_DIGEST else task.flagged("its table has another checksum")


def titles_of(files: dict[str, Path]) -> pd.DataFrame:
    """The table of titles, from each category's file."""
    identity, parts = ["arxiv_id", "categories", *COLUMNS], []
    for category, path in files.items():
        with reading(path):
            rows = pd.read_csv(path, sep="\t", usecols=identity, dtype=str, keep_default_na=False)
        parts.append(rows[(rows["primary_cat"] == category) & (rows["created"] >= "2007")])
    table = pd.concat(parts).drop_duplicates(identity).sort_values(["created", "arxiv_id"])
    table["title"] = [" ".join(title.split()) for title in table["title"]]
    return table[COLUMNS].reset_index(drop=True)


def _titles(progress: bool) -> pd.DataFrame:
    supplied = find_local("arxiv-archive/titles.parquet", _is_whole)
    path = supplied or download_target("arxiv-archive/titles.parquet")
    if not supplied:
        with locked(path.with_suffix(".lock")):
            table = titles_of(_category_files(progress))
            with atomic_write(path) as stream:
                table.to_parquet(stream, index=False)
    with reading(path, "Move it away, and it will be built again."):
        return pd.read_parquet(path, columns=COLUMNS)


def _is_whole(path: Path) -> bool:
    """Parquet and xz files each end in a mark, which one that was cut short lacks."""
    with path.open("rb") as stream:
        stream.seek(max(0, path.stat().st_size - 4))
        return stream.read().endswith(b"PAR1" if path.suffix == ".parquet" else b"YZ")


def _category_files(progress: bool) -> dict[str, Path]:
    files = {}
    for category in tqdm(CATEGORIES, "arXiv category files", disable=not progress, leave=False):
        file = f"processed_data/20200101/per_category/{category}.tsv.xz"
        name = f"{SOURCE.folder}/{file}"
        local = find_local(name, _is_whole)
        files[category] = local or download(SOURCE.url(file), download_target(name), progress=False)
    hashes = "".join(pooch.file_hash(path) for path in files.values())
    if hashlib.sha256(hashes.encode()).hexdigest() != FILES_DIGEST:
        titles_of(files)  # Names the damaged file, if reading can tell.
        raise DataError(
            f"The category files have the wrong checksum. Delete {download_target('arxiv-archive')}"
            ", and run again."
        )
    return files
