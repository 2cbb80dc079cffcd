"""One table, saved as people save it."""

import bz2
import gzip
import io
import json
import lzma

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import idood
from idood.analysis.calibration import simulate_sweep
from idood.errors import InputError
from idood.reading import log
from idood.reading.files.examples import read_examples

TABLE = simulate_sweep("within runs", runs=5, epochs=6)
TABLE = TABLE.assign(run=[f"sé {run}" for run in TABLE["run"]], epoch=500 * TABLE["epoch"])
CSV = TABLE.to_csv(index=False)
LINES = TABLE.to_json(orient="records", lines=True)
RECORDS = TABLE.to_dict("records")


def essentials(table, **options):
    found = idood.audit(table, **options).to_dict()
    last = found["selection"]["across_runs"][1]["ood"]
    keys = ("n_models", "n_runs", "pearson", "within_run_spearman", "regret")
    return [last, *(found[key] for key in keys)]


@pytest.fixture
def save(tmp_path):
    def write(content, name="table.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def formatted(**formats):
    return TABLE.assign(**{name: TABLE[name].map(how) for name, how in formats.items()})


def with_damaged_notes(table):
    stream = io.BytesIO()
    notes = {"pandas": '{"columns": 3}'}
    pq.write_table(pa.Table.from_pandas(table).replace_schema_metadata(notes), stream)
    return stream.getvalue()


TWO_LEVELS = TABLE.set_index(["run", "epoch"]).assign(a=0.5, b=0.5)
TWO_LEVELS.columns = pd.MultiIndex.from_product([["acc", "f1"], ["id", "ood"]])
FORMS = {
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(LINES.encode()),
    "two header rows": TWO_LEVELS.to_csv(),
    "merged header cells": ",,acc,,f1,\nrun,epoch,id,ood,id,ood\n"
    + TWO_LEVELS.to_csv(header=False),
    "reordered header": TABLE[:9].to_csv(index=False) + TABLE.iloc[9:, ::-1].to_csv(index=False),
    "commented rows": CSV.replace("sé 3,500,", "#sé 9,500,0.99,0.1\n# a remark\nsé 3,500,"),
    "names that start with #": CSV.replace("sé ", "#"),
    "spreads": formatted(ood_acc="{:.2%} ± 0.3%".format).to_csv(),
    "csv": CSV,
    "tsv": TABLE.to_csv(sep="\t"),
    "spaces": TABLE.to_csv(sep=" ", index=False),
    "decimal commas": TABLE.to_csv(sep=";", decimal=",", index=False),
    "quoted decimal commas": TABLE.to_csv(decimal=",", index=False),
    "excel hint": "sep=;\n" + TABLE.to_csv(sep=";", index=False),
    "bom and crlf": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "utf-16 without bom": CSV.encode("utf-16-le"),
    "windows": CSV.encode("cp1252"),
    "titles and gaps": "My sweep,,,\nMade by,me\n\n" + CSV.replace("\n", "\n,,,\n", 3),
    "title with numbers": "Made by,me\nExported,2024,12\n" + CSV,
    "prose above": "These are the runs of my second try\n" * 40 + CSV,
    "padded by a crash": CSV + "\0" * 512,
    "comments with digits": "# lr 0.1, seed 3 of 5\n" * 40 + CSV,
    "utf-16 padded by a crash": CSV.encode("utf-16") + bytes(512),
    "another code page": CSV.replace("sé", "sť").encode("cp1250"),
    "no last line break": CSV.rstrip(),
    "header case": CSV.replace("run,epoch,id_acc,ood_acc", " Run , EPOCH,ID Acc.,OOD acc"),
    "repeated header": CSV.replace("sé 3,500,", "run,epoch,id_acc,ood_acc\nsé 3,500,"),
    "summary rows": CSV + "Mean,,0.8,0.6\nStandard deviation,,0.01,0.02\n",
    "percent": formatted(ood_acc=lambda v: 100 * v).to_csv(),
    "percent signs": formatted(id_acc="{:.2%}".format).to_csv(),
    "tensors": formatted(id_acc="tensor({}, device='cuda:0')".format).to_csv(),
    "numpy scalars": formatted(id_acc="np.float64({})".format).to_csv(),
    "colour codes": CSV.replace("sé 1", "\x1b[32msé 1\x1b[0m"),
    "spaces after commas": TABLE.to_csv(index=False, quoting=2).replace(",", ", "),
    "notes of two lines": TABLE.assign(note="one, two, three, four, five\nsix").to_csv(),
    "thousands": formatted(epoch="{:,}".format).to_csv(),
    "named steps": formatted(epoch="checkpoint-{}".format).to_csv(),
    "odd spacing": CSV.replace("sé 0", "sé\u00a00 ", 1),
    "json lines": LINES,
    "json lines with cr": LINES.replace("\n", "\r"),
    **{
        f"json {how}": TABLE.to_json(orient=how)
        for how in ("records", "split", "columns", "index", "table")
    },
    "json lists": json.dumps(TABLE.to_dict("list")),
    "json wrapped": json.dumps({"version": 1, "results": RECORDS}),
    "json by run": json.dumps(
        {k: v.drop(columns="run").to_dict("list") for k, v in TABLE.groupby("run")}
    ),
    "json nested": json.dumps(
        [
            {"run": r["run"], "epoch": r["epoch"], "acc": {"id": r["id_acc"], "ood": r["ood_acc"]}}
            for r in RECORDS
        ]
    ),
    "parquet": TABLE.set_index(["run", "epoch"]).to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_audit(save, form):
    assert essentials(save(FORMS[form])) == pytest.approx(essentials(TABLE))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("label", ["ñ", "€5", "Größe", "λ=10", "Ж", "模型"])
def test_labels_keep_their_letters(save, encoding, label):
    content = f"run,id_acc,ood_acc\n{label},0.9,0.7\n{label},0.8,0.6\n".encode(encoding, "replace")
    found = idood.audit(save(content)).to_dict()
    assert found["pareto_front"] == [f"run {label.encode(encoding, 'replace').decode(encoding)}"]


def test_a_stray_quote_swallows_no_examples(save):
    text = 'text\tlabel\tsplit\n"so so\t0\ttrain\ngood\t1\ttrain\nbad"\t0\tid\nfine\t1\ttrain\n'
    with pytest.raises(InputError, match="stray quote.*3 rows"):
        read_examples(save(text), "label", "split")
    text = 'text,label,split\n"a, b, c\nd, e, f",0,train\n'
    assert len(read_examples(save(text), "label", "split")) == 1


def test_workbook_with_a_title_and_several_sheets(tmp_path):
    path = tmp_path / "runs.xlsx"
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        pd.DataFrame(["Read me"]).to_excel(writer, sheet_name="notes", header=False, index=False)
        TABLE.to_excel(writer, sheet_name="first", startrow=3, startcol=2, index=False)
        writer.sheets["first"]["A1"] = "Results"
    assert essentials(path) == pytest.approx(essentials(TABLE))
    with pd.ExcelWriter(path, engine="openpyxl", mode="a") as writer:
        TABLE.head(12).to_excel(writer, sheet_name="second")
    with pytest.raises(InputError, match="'first', 'second'. Choose with sheet="):
        idood.audit(path)
    assert idood.audit(path, sheet="second").to_dict()["n_models"] == 12


@pytest.mark.parametrize(
    "content",
    [CSV + "sé 4,3500,0.8", CSV + "sé 4,3500,0.8123,0.", CSV + '"sé 4', LINES + '{"run": "s'],
    ids=range(4),
)
def test_half_written_last_line_is_counted(save, content):
    found = idood.audit(save(content)).to_dict()
    ((reason, count),) = found["left_out"].items()
    assert (found["n_models"], count) == (30, 1)
    assert "half-written" in reason


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_that_is_cut_inside_a_letter_keeps_its_whole_lines(save, encoding):
    found = idood.audit(save((CSV + "sé").encode(encoding)[:-1])).to_dict()
    assert (found["n_models"], found["pareto_front"][0][:6]) == (30, "run sé")


def test_every_row_is_used_or_counted(save):
    report = idood.audit(save(CSV + "a,1,,0.5\na,2,0.5,n/a\na,3,,\na,4,oops,0.5\n"))
    found = report.to_dict()
    assert found["n_models"] == 30
    assert found["left_out"] == {"no ID or OOD score": 1, "no ID score": 2, "no 'ood_acc'": 1}
    assert "'oops' in data row 34" in found["warnings"][0]
    assert "Rows left out: 1 (no ID or OOD score)" in str(report)


@pytest.mark.parametrize(
    ("closing", "n_models", "is_ambiguous"),
    [
        ("Mean,0.82,0.62\nMax,0.84,0.66", 3, False),
        ("Total,3,3", 3, False),
        ("mean,0.85,0.5", 4, True),
    ],
)
def test_a_closing_row_is_a_summary_if_it_adds_up(save, closing, n_models, is_ambiguous):
    path = save(f"pool,id_acc,ood_acc\na,0.8,0.6\nb,0.81,0.66\nc,0.84,0.61\n{closing}\n")
    found, settled = idood.audit(path).to_dict(), idood.audit(path, run="pool").to_dict()
    assert found["n_models"] == settled["n_models"] == n_models
    assert ("pass run='pool'" in str(found["warnings"])) == is_ambiguous
    assert "kept as a model" not in str(settled["warnings"])


def test_an_archive_is_unpacked_only_up_to_the_limit(save, monkeypatch):
    monkeypatch.setattr(log, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="unpacked, holds more than the limit of 1 MiB"):
        idood.audit(save(gzip.compress(bytes(2**21))))


def test_a_first_row_of_failures_is_not_taken_for_the_header(save):
    found = idood.audit(
        save("model,id_acc,ood_acc\na,failed,crashed\nb,0.9,0.7\nc,0.8,0.6\n")
    ).to_dict()
    assert (found["n_models"], found["left_out"]) == (2, {"no ID or OOD score": 1})


def test_run_names_that_look_like_numbers_stay_apart(save):
    names = dict(zip(TABLE["run"].unique(), ["1.1", "1.10", "007", "7", "NA"], strict=True))
    assert idood.audit(save(formatted(run=names).to_csv())).to_dict()["n_runs"] == 5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id_acc,ood_acc\n", "Found no table"),
        ("0.9,0.8\n0.7,0.6\n", "row of column names"),
        (gzip.compress(CSV.encode())[:-20], "damaged archive"),
        (bytes(range(1, 256)) * 9, "not text. Unpack it"),
        (with_damaged_notes(TABLE), "damaged Parquet"),
        ('[{"id_acc": 0.9, "a": ' + '{"a": ' * 900 + "1" + "}" * 901 + "]", "nested more than 30"),
        ('{"a": ' * 5000, "nested more than 30"),
        (CSV + "run,lr,id_acc,ood_acc\n", "repeated with other columns"),
        (FORMS["parquet"][:-50], "damaged Parquet"),
        (b"PK\x03\x04 cut short", "not a readable workbook"),
        ('[{"id_acc": 0.9},', "not valid JSON"),
        ('{"a": [1], "b": [1, 2]}', "no single table"),
        (CSV + "a,1,0,85,0,61\n", "Data row 31 .* more cells.*quotes"),
        (CSV.replace("epoch", "id_acc"), r"'id_acc \(1\)', 'id_acc \(2\)'. Choose with id="),
        (CSV + "a,1,85.0,0.6\n", "mostly holds fractions, but also 85.*units="),
        (CSV + "a,1,85.0,0.6\n" * 20, "mix fractions .* with percentages.*units="),
        (CSV.replace("sé 1,500", '"sé 1,500').replace("sé 2,500", 'sé 2",500'), "stray quote"),
        (CSV.replace("sé 1,500", '"sé 1,500'), "stray quote"),
        (CSV + "a,1,-1,0.6\n", "Data row 31 has -1 in 'id_acc'"),
        (CSV.replace("id_acc", "id_acc (%)"), "no value exceeds 1.*units="),
    ],
    ids=range(21),
)
def test_unreadable_or_ambiguous_files_say_why(save, content, message):
    with pytest.raises(InputError, match=message):
        idood.audit(save(content))


@pytest.mark.parametrize("form", ["csv", "json lines", "json records", "parquet"])
def test_size_limits(save, monkeypatch, form):
    monkeypatch.setattr(log, "MAX_ROWS", 29)
    with pytest.raises(InputError, match="30 rows, and the limit is 29"):
        idood.audit(save(FORMS[form]))
    monkeypatch.setattr(log, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="MiB"):
        idood.audit(save(FORMS[form]))
