"""Hospital stays of patients with diabetes, as bags of codes: who returns within 30 days?"""

import zipfile

import numpy as np
import pandas as pd

from idood.data.github import GitHubFiles
from idood.data.periods import early_and_late
from idood.data.split import Split
from idood.data.task import PinnedTask

SOURCE = GitHubFiles(
    "diabetes130",
    "kenza-ily/24UCL_HospitalReadmissionPred-DiabeticPatients",
    "2c6bea9383e8a69fec8d92b395826fefc9e9492d",
)
(FILE,) = SOURCE.sha256
CLASSES = ("not_readmitted", "readmitted")
# Discharge by death or to a hospice, after which a return is impossible or not expected.
FINAL_DISCHARGES = ("11", "13", "14", "19", "20", "21")
CONTEXT = (
    "age",
    "admission_type_id",
    "admission_source_id",
    "discharge_disposition_id",
    "number_inpatient",
)


def stays() -> pd.DataFrame:
    with zipfile.ZipFile(SOURCE.fetch(FILE)) as archive:
        file = archive.open("dataset_diabetes/diabetic_data.csv")
        table = pd.read_csv(file, dtype=str, keep_default_na=False)
    return table[~table["discharge_disposition_id"].isin(FINAL_DISCHARGES)]


def load(*, progress: bool = True) -> PinnedTask:
    """Early against late stays. There are no dates, so the encounter's number stands for time."""
    table = stays()
    numbers = table["encounter_id"].astype(np.int64)
    late = numbers > numbers.median()
    # A patient belongs to the half of their first stay, and their stays in the other are dropped.
    keep = late == late.groupby(table["patient_nbr"]).transform("all")
    table, late = table[keep], late[keep]
    whole = Split(
        names=table["encounter_id"].to_numpy(object),
        inputs=_codes(table),
        labels=(table["readmitted"] == "<30").to_numpy(np.int64),
        metric="balanced",
    )
    splits = early_and_late(
        whole,
        late.to_numpy(),
        held_out=0.2,
        early_name="stays in the first half by encounter number",
        late_name="stays in the second half, of patients with none in the first",
        units=table["patient_nbr"].to_numpy(np.int64),
    )
    return PinnedTask("Diabetes 130-US hospitals", CLASSES, splits, "codes", SOURCE.sha256[FILE])


def _codes(table: pd.DataFrame) -> np.ndarray:
    """Each stay's diagnoses, tests, drugs and context, separated by spaces."""
    columns = [
        ("diagnosis=" + table[name].str.partition(".")[0]).where(table[name] != "?", "")
        for name in ("diag_1", "diag_2", "diag_3")
    ]
    tests_and_drugs = table.loc[:, "max_glu_serum":"metformin-pioglitazone"].columns
    for name in (*CONTEXT, *tests_and_drugs):
        columns.append((f"{name}=" + table[name]).where(~table[name].isin(["No", "None"]), ""))
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return np.array([" ".join(filter(None, row)) for row in rows], dtype=object)
