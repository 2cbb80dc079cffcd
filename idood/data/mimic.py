"""Wild-Time's readmission task, built from the user's own copy of MIMIC-IV."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pooch

from idood.data.download import find_local, reading
from idood.data.periods import early_and_late
from idood.data.split import Split
from idood.data.task import PinnedTask
from idood.errors import DataError

CLASSES = ("not_readmitted", "readmitted")
_CODE_COLUMNS = ["hadm_id", "seq_num", "icd_code", "icd_version"]
TABLES = {
    "patients": ["subject_id", "anchor_age", "anchor_year", "anchor_year_group"],
    "admissions": ["subject_id", "hadm_id", "admittime"],
    "diagnoses_icd": _CODE_COLUMNS,
    "procedures_icd": _CODE_COLUMNS,
}
DAYS = 15
FIRST_OOD_YEAR, LAST_YEAR = 2014, 2019
REMEDY = (
    "MIMIC-IV needs credentialed access from PhysioNet, so idood cannot download it. Put one "
    f"version's tables ({', '.join(TABLES)}; .csv or .csv.gz) anywhere under SOME_FOLDER/mimic-iv, "
    "and set IDOOD_DATA=SOME_FOLDER."
)


def load(*, chronological: bool = False, progress: bool = True) -> PinnedTask:
    root = find_local("mimic-iv")
    if root is None:
        raise DataError(f"There is no folder mimic-iv under IDOOD_DATA. {REMEDY}")
    paths = find_tables(root)
    table = stays(paths, chronological=chronological)
    whole = Split(
        names=table["hadm_id"].astype(str).to_numpy(object),
        inputs=table["codes"].to_numpy(object),
        labels=table["readmitted"].to_numpy(np.int64),
        metric="balanced",
    )
    splits = early_and_late(
        whole,
        (table["year"] >= FIRST_OOD_YEAR).to_numpy(),
        held_out=0.2,
        early_name="stays from 2008 to 2013",
        late_name="stays from 2014 to 2019",
    )
    digest = hashlib.sha256("".join(map(pooch.file_hash, paths.values())).encode()).hexdigest()
    label = "chronological" if chronological else "Wild-Time's"
    task = PinnedTask(
        f"MIMIC-IV readmission, with the {label} label", CLASSES, splits, "codes", digest
    )
    # Versions differ in size, so no exact count applies. Each has some 200,000 such stays.
    return task if len(table) >= 100_000 else task.flagged(f"it has only {len(table):,} stays")


def find_tables(root: Path) -> dict[str, Path]:
    """Version 1 keeps two of the tables in core/, and later versions keep all in hosp/."""
    paths = {}
    for name in TABLES:
        found = sorted([*root.rglob(f"{name}.csv"), *root.rglob(f"{name}.csv.gz")])
        folders = sorted({str(path.parent) for path in found})
        if len(folders) != 1:
            places = f"is in both {' and '.join(folders[:2])}" if found else f"is not under {root}"
            raise DataError(f"The table {name} {places}. {REMEDY}")
        paths[name] = found[0]
    return paths


def stays(paths: dict[str, Path], *, chronological: bool) -> pd.DataFrame:
    """Adults' stays with a diagnosis and a procedure: `hadm_id`, `year`, `codes`, `readmitted`.

    A stay is labelled by the patient's next one. Wild-Time takes "next" in order of `hadm_id`,
    which is not the order in time, so that an *earlier* stay counts as a readmission too.
    """
    patients, admissions, diagnoses, procedures = (_read(paths[name], name) for name in TABLES)
    order = "admittime" if chronological else "hadm_id"
    table = admissions.sort_values(["subject_id", order, "hadm_id"])
    day = table["admittime"].dt.normalize()
    table["readmitted"] = (day.groupby(table["subject_id"]).shift(-1) - day).dt.days <= DAYS

    table = table.merge(patients, on="subject_id")
    offset = table["admittime"].dt.year - table["anchor_year"]
    table["year"] = offset + table["anchor_year_group"].str[:4].astype(int)
    table = table[(offset + table["anchor_age"]).between(18, 89) & (table["year"] <= LAST_YEAR)]

    external = (diagnoses["icd_version"] == 9) & diagnoses["icd_code"].str.startswith("E")
    codes = _joined(diagnoses, external) + " " + _joined(procedures, False)
    table = table.assign(codes=table["hadm_id"].map(codes)).dropna(subset="codes")
    return table[["hadm_id", "year", "codes", "readmitted"]].sort_values("hadm_id")


def _joined(rows: pd.DataFrame, longer: pd.Series | bool) -> pd.Series:
    """Each stay's codes, cut to three characters, or to four where `longer`."""
    code = rows["icd_code"].str.strip()
    short = np.where(longer, code.str[:4], code.str[:3])
    rows = rows.assign(code="ICD" + rows["icd_version"].astype(int).astype(str) + "_" + short)
    return rows.sort_values("seq_num").groupby("hadm_id")["code"].agg(" ".join)


def _read(path: Path, name: str) -> pd.DataFrame:
    text = {"icd_code": str, "anchor_year_group": str}
    with reading(path, f"It is not MIMIC-IV's {name} table, or is damaged. Download it again."):
        # As a number, a spreadsheet's date would pass for a moment in 1970.
        table = pd.read_csv(path, usecols=TABLES[name], dtype=text | {"admittime": str}).dropna()
        for column in table.columns.difference(list(text)):
            convert = pd.to_datetime if column == "admittime" else pd.to_numeric
            table[column] = convert(table[column])
    return table
