"""The commands that train studies, draw the book's figures and time the trainers."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from idood.cli.options import AsJson, column, number, pairs, with_settings
from idood.errors import InputError, needs_training_extra


@with_settings
def run(
    study: Annotated[
        str, typer.Argument(help="A study, such as pcam; or your folder of images, or your table.")
    ],
    scale: Annotated[str, typer.Option(help="quick, colab, book or paper.")] = "book",
    out: Annotated[
        Path | None, typer.Option(help="The run folder; by default runs/STUDY-SCALE.")
    ] = None,
    label: Annotated[str | None, column("Your table's classes.")] = None,
    split: Annotated[str | None, column("Its splits: train, id, ood, ood_val, ood_NAME.")] = None,
    domain: Annotated[str | None, column("Its domains, in the place of --split.")] = None,
    hold_out: Annotated[
        list[str] | None,
        typer.Option(metavar="DOMAIN", help="The domain to test on, or each. May be repeated."),
    ] = None,
    group: Annotated[str | None, column("Its groups, each scored by itself.")] = None,
    input: Annotated[
        list[str] | None, column("Its text, image paths, numbers or categories. May be repeated.")
    ] = None,
    map_split: Annotated[
        list[str] | None,
        typer.Option(metavar="YOURS=OURS", help="Renames a split, as in val=id. May be repeated."),
    ] = None,
    image_size: Annotated[
        int | None, number("Pixels a side of your images; by default 224.")
    ] = None,
    keep_models: Annotated[bool, typer.Option(help="Keep weights and logits.")] = True,
    download_from: Annotated[
        str | None, typer.Option(help="official or mirror; by default whichever answers.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cuda, cuda:N, mps or cpu.")] = "auto",
    workers: Annotated[int | None, number("Jobs at once; by default one a core or GPU.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Send the jobs to this Dask scheduler.")
    ] = None,
    **settings: Any,
) -> None:
    """Train a study's models, on our data or on yours. Run it again to resume."""
    with needs_training_extra():
        from idood.data.task import read_task
        from idood.studies.catalogue import is_study_name
        from idood.studies.run import run_study

    split_names = pairs(map_split, "--map-split takes YOURS=OURS, such as --map-split val=id.")
    reading: dict[str, Any] = {
        "label": label,
        "split": split,
        "domain": domain,
        "hold_out": hold_out or None,
        "group": group,
        "input": input or None,
    }
    reading |= {"split_names": split_names or None, "image_size": image_size}
    source: Any = study
    if is_study_name(study):
        if any(value is not None for value in reading.values()):
            raise InputError(
                f"{study} is one of our studies, which has its own inputs and splits. For your own "
                f"data of that name, write ./{study}."
            )
    elif Path(study).expanduser().exists():
        source = read_task(study, **reading)
    table = run_study(
        source,
        scale=scale,
        out=out,
        keep_models=keep_models,
        download_from=download_from,
        device=device,
        workers=workers,
        scheduler=scheduler,
        **settings,
    )
    folder = table.attrs["idood"]["folder"]
    folder = f"./{folder}" if is_study_name(folder) else folder
    typer.echo(f"{len(table):,} models. Open them with idood.load_results({folder!r}).")


def status(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")],
    as_json: AsJson = False,
) -> None:
    """Show which jobs of a run are done, running, failed and left."""
    from idood.results.folder import RunFolder

    run_folder = RunFolder(folder.expanduser())
    found = run_folder.status()
    if as_json:
        typer.echo(json.dumps(found, indent=2))
        return
    total = sum(map(len, found.values()))
    typer.echo(f"{len(found['done'])} of {total} jobs done.")
    for state in ("running", "left"):
        if jobs := list(found[state]):
            more = f", and {len(jobs) - 10} more" if len(jobs) > 10 else ""
            typer.echo(f"{len(jobs)} {state}: {', '.join(jobs[:10])}{more}")
    for job, cause in found["failed"].items():
        typer.echo(f"failed: {job}: {cause}")
    if not run_folder.is_finished():
        if len(found["done"]) == total:
            typer.echo("The results table is missing or damaged.")
        typer.echo(f"To finish: {run_folder.resume_command()}")


def figures(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
) -> None:
    """Write every figure of the book that needs no download, as PDF and PNG."""
    from idood.companion.export import write_figures

    typer.echo(f"{len(write_figures(out))} figures, and their captions.md, are in {out}.")


BENCHMARKS = (
    "steps",
    "profile",
    "classes",
    "sweep",
    "job",
    "scaling",
    "front",
    "networks",
    "route",
)


def bench(
    part: Annotated[str, typer.Argument(help=f"One of: {', '.join(BENCHMARKS)}.")] = "steps",
    device: Annotated[str, typer.Option(help="cpu, cuda, cuda:N, mps or auto.")] = "cpu",
    as_json: AsJson = False,
) -> None:
    """Time the trainers against plain versions of them."""
    if part not in BENCHMARKS:
        raise InputError(f"There is no benchmark {part!r}. Choose from: {', '.join(BENCHMARKS)}.")
    with needs_training_extra():
        from idood.bench import run_benchmark

    result = run_benchmark(part, device)
    if as_json:
        typer.echo(json.dumps(result, indent=2))
        return
    for name, value in result.items():
        typer.echo(f"{name:<32}{_readable(value)}")


def _readable(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_readable(item)}" for name, item in value.items())
    return f"{value:.4g}" if isinstance(value, float) else str(value)
