import csv
import gzip
import shutil
from datetime import date

import pytest

import idood
from idood.data import mimic
from idood.errors import DataError


@pytest.mark.parametrize("chronological", [False, True])
def test_the_real_demo_against_a_row_by_row_reading(real_data, chronological):
    paths = mimic.find_tables(real_data("mimic-iv-demo"))
    patients, admissions, *codes = (
        list(csv.DictReader(gzip.decompress(path.read_bytes()).decode().splitlines()))
        for path in paths.values()
    )
    expected = {}
    for patient in patients:
        stays = [row for row in admissions if row["subject_id"] == patient["subject_id"]]
        stays.sort(key=lambda row: row["admittime" if chronological else "hadm_id"])
        days = [date.fromisoformat(row["admittime"][:10]) for row in stays]
        for stay, day, then in zip(stays, days, [*days[1:], None], strict=True):
            offset = day.year - int(patient["anchor_year"])
            year = int(patient["anchor_year_group"][:4]) + offset
            own = [[row for row in kind if row["hadm_id"] == stay["hadm_id"]] for kind in codes]
            if all(own) and 18 <= int(patient["anchor_age"]) + offset <= 89 and year < 2020:
                words = []
                for row in (
                    r for kind in own for r in sorted(kind, key=lambda r: int(r["seq_num"]))
                ):
                    length = 4 if (row["icd_version"], row["icd_code"][0]) == ("9", "E") else 3
                    words.append(f"ICD{row['icd_version']}_{row['icd_code'][:length]}")
                back = then is not None and (then - day).days <= 15
                expected[int(stay["hadm_id"])] = (year, " ".join(words), back)
    found = mimic.stays(paths, chronological=chronological)
    assert len(expected) > 100
    assert {stay: tuple(rest) for stay, *rest in found.itertuples(index=False)} == expected


def test_both_labels_end_to_end(mimic_tables, tmp_path, monkeypatch):
    monkeypatch.setenv("IDOOD_DATA", str(mimic_tables))
    upstream, ordered = (mimic.load(chronological=c).splits["train"].labels for c in (False, True))
    assert upstream.mean() > ordered.mean()  # It counts earlier stays too.
    table = idood.run_study("mimic-chronological", scale="quick", out=tmp_path / "run", workers=1)
    assert set(table["method"]) == {"erm", "mildly-balanced", "class-balanced"}
    assert table["ood_acc"].equals(table["ood_balanced_acc"])
    assert "NOT the published" in idood.load_metadata(tmp_path / "run")["title"]


def test_missing_or_wrong_tables_are_named(mimic_tables, tmp_path, monkeypatch):
    monkeypatch.setenv("IDOOD_DATA", str(tmp_path))
    with pytest.raises(DataError, match="no folder mimic-iv.*credentialed"):
        mimic.load()
    root = shutil.copytree(mimic_tables / "mimic-iv", tmp_path / "mimic-iv")
    (root / "1.0/core/admissions.csv").write_text("subject_id,hadm_id,admittime\n1,1,91313.33\n")
    with pytest.raises(DataError, match="(?s)91313.*not MIMIC-IV's admissions table"):
        mimic.load()
    (root / "1.0/core/patients.csv").write_text("subject_id\n1\n")
    with pytest.raises(DataError, match="anchor_age.*not MIMIC-IV's patients table"):
        mimic.load()
    (root / "patients.csv").touch()
    with pytest.raises(DataError, match="patients is in both"):
        mimic.load()
