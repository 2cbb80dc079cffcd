"""How often the audit is right on simulated sweeps, as tables in Markdown.

Usage: python -m idood.analysis.calibration

The manual summarises these tables, so measure them again after changing a check. The checks were
developed on other seeds, except that the least-squares floor in `seed_checks` was added after
seeing the sweeps with two seeds to a setting.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
from tqdm import tqdm

from idood.analysis.coverage import coverage
from idood.analysis.noise import Scale
from idood.analysis.scores import Scores
from idood.analysis.tradeoff import tradeoff_verdict
from idood.analysis.worlds import WORLDS, simulate_sweep

SIZES = ((12, 15, 5_000), (8, 10, 5_000), (12, 15, 2_000), (20, 30, 10_000))
FIRST_SEED = 500_000  # Far from the seeds that the tests use.
MIN_INTERVALS = 100  # Of a family in one world, for its coverage there to be reported.


def count_verdicts(kind: str, size: tuple[int, int, int], seeds: range) -> Counter[str]:
    """The answers that `idood.audit` gives. A world with a shape of its own keeps that."""
    world, (runs, epochs, test_size) = WORLDS[kind], size
    sizes = [n or test_size if world.sizes_given else None for n in (world.n_id, world.n_ood)]
    id_scale, ood_scale = (Scale(test_size=n) for n in sizes)
    answers: Counter[str] = Counter()
    for seed in seeds:
        table = simulate_sweep(kind, runs=runs, epochs=epochs, test_size=test_size, seed=seed)
        models = replace(Scores.from_table(table), id_scale=id_scale, ood_scale=ood_scale)
        answers[tradeoff_verdict(models).answer] += 1
    return answers


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _verdict_table(
    kinds: list[str], sizes: dict[str, tuple[int, int, int]], seeds: range, sweeps: int
) -> Iterator[str]:
    yield _row("sweep", *sizes)
    yield "|---" * (len(sizes) + 1) + "|"
    for kind in tqdm(kinds, leave=False):
        counts = (count_verdicts(kind, size, seeds) for size in sizes.values())
        cells = (f"{n['yes'] / sweeps:.1%} ({n['no'] / sweeps:.0%})" for n in counts)
        yield _row(f"{'trade-off' if WORLDS[kind].has_tradeoff else 'none'}: {kind}", *cells)


def _coverage_table(seeds: range) -> Iterator[str]:
    counts = pd.concat({kind: coverage(kind, seeds) for kind in tqdm(WORLDS, leave=False)})
    yield _row("interval", "over all sweeps", "in the worst kind of sweep")
    yield "|---|---|---|"
    for family, rows in counts.groupby("family"):
        by_world = (rows["covered"] / rows["given"])[rows["given"] >= MIN_INTERVALS]
        overall = rows["covered"].sum() / rows["given"].sum()
        yield _row(str(family), f"{overall:.1%}", f"{by_world.min():.1%}")


def main(sweeps: int = 1_000) -> None:
    """Print the share of "yes", with the share of "no" in brackets, and then the coverage."""
    seeds = range(FIRST_SEED, FIRST_SEED + sweeps)
    sizes = {f"{size[0]} × {size[1]}, n = {size[2]:,}": size for size in SIZES}
    any_shape = [kind for kind, world in WORLDS.items() if not world.shape]
    own_shape = [kind for kind, world in WORLDS.items() if world.shape]
    for table in (
        _verdict_table(any_shape, sizes, seeds, sweeps),
        _verdict_table(own_shape, {"yes (no)": SIZES[0]}, seeds, sweeps),
        _coverage_table(seeds[: sweeps // 2]),
    ):
        print("\n".join(table), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
