"""What the notebooks share: getting a study's results, and showing figures and findings."""

import base64
import os
import re
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import idood
from idood.analysis.claims import Finding, best
from idood.errors import InputError
from idood.plots.methods import LABELS
from idood.plots.style import to_png

BASES = ("paper's dataset", "related real data", "published results", "simulation", "diagram")
DRIVE = Path("/content/drive")
# `idood figures` sets this, to receive each figure, its caption and its number instead.
receiver: Callable[[Figure, str, int], None] | None = None


def study_results(
    study: str, *, scale: str, train: bool, storage: str = ""
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A table and its metadata: trained at `scale`, or else from a run folder or the record.

    Runs and cached features go under `storage`, if that is given.
    """
    if not isinstance(train, bool):
        raise InputError(f"train must be True or False, not {train!r}.")
    folder = _use_storage(storage) / "runs" / f"{study}-{scale}"
    if train:
        idood.run_study(study, scale=scale, out=folder)
    source = folder if train or (storage and folder.exists()) else study
    metadata = idood.load_metadata(source, partial=True)
    if metadata["scale"] != scale:
        say(f"These are at scale `{metadata['scale']}`. For `{scale}`, set `train = True`.")
    if "partial" in metadata:
        say(f"**{_unfinished(metadata)}** Everything below may change.")
    return idood.load_results(source, partial=True), metadata


def _use_storage(storage: str) -> Path:
    folder = Path(storage).expanduser()
    if folder.is_relative_to(DRIVE):
        _colab("drive", "Google Drive can be mounted only in Colab. Change `storage`.").mount(
            str(DRIVE)
        )
        # Drive is far too slow for datasets of many small files, so they stay on the local disk.
        os.environ.setdefault("IDOOD_DOWNLOADS", str(DRIVE.with_name("idood-data")))
    if storage:
        os.environ["IDOOD_CACHE"] = str(folder / "cache")
    return folder


def _unfinished(metadata: dict[str, Any]) -> str:
    return "Partial sweep: {done} of {jobs} jobs.".format(**metadata["partial"])


def rests_on(*studies: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `show` that say what stands behind a figure of these studies."""
    sources = [f"{m['title']}, study `{m['study']}` at scale `{m['scale']}`" for m in studies]
    return {
        "basis": " and ".join(dict.fromkeys(metadata["basis"] for metadata in studies)),
        "source": "; ".join(sources),
        "stamp": " ".join(_unfinished(metadata) for metadata in studies if "partial" in metadata),
    }


def metrics(metadata: dict[str, Any]) -> tuple[str, str]:
    """What a study's ID and OOD scores are."""
    id_metric, ood_metric = (metadata["splits"][n].get("metric", "accuracy") for n in ("id", "ood"))
    return id_metric, ood_metric


def say(text: str) -> None:
    """Show prose, so that the numbers in it can come from the code that ran."""
    text = _with_minus_signs(text)
    _display({"text/markdown": text, "text/plain": text})


def _with_minus_signs(text: str) -> str:
    return re.sub(r"(^|[ (*>])-(?=\d)", r"\1−", text)


def show(
    figure: Figure,
    caption: str,
    *,
    alt: str,
    basis: str,
    source: str = "",
    stamp: str = "",
    number: int = 0,
) -> None:
    """Show a figure and its caption. `number` is the paper's, and gives the site its anchor."""
    if not set(basis.split(" and ")) <= set(BASES):
        raise InputError(f"A figure rests on one of: {', '.join(BASES)}. {basis!r} is not one.")
    lead = f"**Figure {number}.** " if number else ""
    detail = f" ({source})" if source else ""
    caption = f"{lead}{caption} Rests on: **{basis}**{detail}. {stamp}".strip()
    if stamp:
        figure.text(0.5, 0.5, stamp, ha="center", rotation=20, size=20, alpha=0.3)
    if receiver:
        receiver(figure, caption, number)
        return
    image = {"image/png": base64.b64encode(to_png(figure)).decode(), "text/plain": alt}
    anchor = {"anchor": f"paper-fig-{number}"} if number else {}
    _display(image, metadata={"idood": {"alt": alt, **anchor}})
    say(caption)


def show_table(table: pd.DataFrame, formats: str | dict[str, str] = "{:.2f}") -> None:
    """Show a table with the given number formats, and with no random ids in its HTML."""
    by_column = dict.fromkeys(table, formats) if isinstance(formats, str) else formats
    text = table.copy()
    for column, pattern in by_column.items():
        text[column] = ["–" if pd.isna(value) else pattern.format(value) for value in table[column]]
    if any(table.index.names):
        text = text.reset_index()
    html = _with_minus_signs(text.to_html(index=False, border=0, justify="left"))
    _display({"text/html": html, "text/plain": text.to_string(index=False)})


def show_splits(metadata: dict[str, Any]) -> None:
    splits = pd.DataFrame(metadata["splits"]).T.rename_axis("split")
    splits = splits.drop(columns="groups", errors="ignore").fillna("")
    show_table(splits, {"size": "{:,}"})


def show_design(metadata: dict[str, Any]) -> None:
    """The splits of a study of methods, and how each of its models was trained."""
    show_splits(metadata)
    for arm in metadata["settings"]["arms"]:
        recipe, how = (
            arm["recipe"],
            "frozen, under a linear probe" if arm["probe"] else "all weights",
        )
        say(
            f"**{arm['model']}** ({how}): {arm['n_seeds']} seeds × {recipe['epochs']} epochs of "
            f"{recipe['optimiser']}, at a constant rate of {recipe['learning_rate']:g}, in batches "
            f"of {recipe['batch_size']}."
        )


def show_methods(rows: pd.DataFrame) -> None:
    """Each method's mean scores, at the epochs that ID and OOD validation data would pick."""
    picks = (best(rows, column, ["method", "seed"]) for column in ("id_acc", "ood_val_acc"))
    by_id, by_ood = (100 * pick.groupby("method").mean() for pick in picks)
    table = {
        "ID, at the best ID epoch (%)": by_id["id_acc"],
        "OOD test, there (%)": by_id["ood_acc"],
        "OOD test, at the best OOD validation epoch (%)": by_ood["ood_acc"],
    }
    labels = {name: text.replace("\n", " ") for name, text in LABELS.items() if name in by_id.index}
    show_table(pd.DataFrame(table).loc[list(labels)].rename(index=labels), "{:.1f}")


def listed(findings: Iterable[Finding]) -> str:
    return "\n".join(f"- {f.claim} **{f.verdict.capitalize()}**: {f.evidence}." for f in findings)


def uploaded_file() -> str:
    """Ask a Colab user for one file, and return its name."""
    names = list(_colab("files", "Uploading works only in Colab. Elsewhere, set `path`.").upload())
    if len(names) != 1:
        raise InputError(f"Upload one table, not {len(names)}. Run this cell again.")
    return names[0]


def _colab(tool: str, otherwise: str) -> Any:
    try:
        return import_module(f"google.colab.{tool}")
    except ImportError:
        raise InputError(otherwise) from None


def _display(content: dict[str, str], **options: Any) -> None:
    if not receiver:
        from IPython.display import display

        display(content, raw=True, **options)
