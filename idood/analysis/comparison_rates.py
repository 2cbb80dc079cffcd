"""How often a comparison is right, and its intervals cover, on simulated worlds.

Usage: python -m idood.analysis.comparison_rates [NUMBER OF TRIALS]

"Wrong" is a false "above", "below" or "level" for any method. The last three columns give the
coverage, with no gain, of the 95% interval at matched ID score, of the interval that the answer
uses, and of the worst selection rule's interval. The manual summarises these tables, so measure
them again after changing the comparison.
"""

import itertools
import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from tqdm import tqdm

from idood.analysis.comparison_worlds import WORLDS, World
from idood.analysis.contrast import ABOVE, BELOW, LEVEL, TOLERANCE, Contrast, contrast, overall
from idood.analysis.estimate import Interval
from idood.analysis.gains import method_gain
from idood.analysis.noise import Scale
from idood.analysis.scores import Scores
from idood.analysis.selection import RANDOM_PICK, RULES

FIRST_SEED = 700_000
GAIN = 0.03
MANY_RUNS = 20_000


@dataclass(frozen=True)
class Rates:
    """Shares of trials. `wrong` counts a trial if any method gets a false answer.

    `coverage` is by interval, among the trials that gave one, in a world with no gain.
    A rule has two, as `MethodGain` has.
    """

    answers: dict[str, float]
    wrong: float
    coverage: dict[str, float]


def contrasts(world: World, seed: int) -> list[Contrast]:
    models, side = world.simulate(np.random.default_rng(seed))
    id_scale, ood_scale = (
        Scale(test_size=size if world.sizes_known else None) for size in (world.n_id, world.n_ood)
    )
    models = replace(models, id_scale=id_scale, ood_scale=ood_scale)
    return [
        contrast(models, side == 0, side == number, n_comparisons=world.n_methods)
        for number in range(1, world.n_methods + 1)
    ]


def true_gains(world: World) -> dict[str, float]:
    """By interval. Those of the rules come from choosing in very many runs, the plain way."""
    rng = np.random.default_rng(0)
    large = replace(
        world,
        baseline=replace(world.baseline, runs=MANY_RUNS),
        method=replace(world.method, runs=MANY_RUNS),
        n_methods=1,
        diverged=0,
        noise_by="run" if world.noise_by == "side" else world.noise_by,
    )
    models, side = large.simulate(rng)
    table = pd.DataFrame(models.columns).assign(side=side)
    shortest = min(world.baseline.epochs, world.method.epochs)
    thinned = table.sample(frac=1, random_state=rng).groupby(["side", "run"]).head(shortest)
    gains = {"matched": world.gain, "answer": world.gain}
    for rule in RULES:
        for name, rows in ((rule.name, table), (f"{rule.name}, equal choice", thinned)):
            if rule.applies_to(rows):
                picks = rule.mean_of_picks(rows, ["side", "run"])["ood_acc"]
                gains[name] = picks[1].mean() - picks[0].mean()
    return gains


def measure(world: World, seeds: range) -> Rates:
    truth = {} if world.gain else true_gains(world)
    is_right = {
        ABOVE: world.gain > 0,
        BELOW: world.gain < 0,
        LEVEL: abs(world.gain) < TOLERANCE / 100,
    }
    answers, wrong, covered = [], [], defaultdict(list)
    for seed in seeds:
        found = contrasts(world, seed)
        answers.append(found[0].answer.name)
        wrong.append(not all(is_right.get(each.answer.name, True) for each in found))
        for name, interval in _intervals(found[0]).items():
            if interval and truth:
                covered[name].append(interval[0] <= truth[name] <= interval[1])
    return Rates(
        answers={answer: answers.count(answer) / len(seeds) for answer in set(answers)},
        wrong=float(np.mean(wrong)),
        coverage={name: float(np.mean(hits)) for name, hits in covered.items()},
    )


def _intervals(found: Contrast) -> dict[str, Interval | None]:
    intervals = {"matched": found.matched.interval(), "answer": found.answer.interval}
    for rule, gain in found.rules.items():
        intervals[rule] = gain.gain.interval
        if gain.equal_choice:
            intervals[f"{rule}, equal choice"] = gain.equal_choice.interval
    return intervals


def signs_across_test_sets(
    seeds: range, *, gain: float, between_sets: float, same_runs: bool
) -> np.ndarray:
    """The verdicts of the test across 4 test sets, with 3 runs a side that scatter by a point.

    The true gain on each test set has the standard deviation `between_sets`. With `same_runs`, one
    set of runs is scored on them all, and each run is equally lucky on every one.
    """
    signs, runs, unknown = [], np.arange(3), np.full(3, np.nan)
    for seed in seeds:
        rng = np.random.default_rng(seed)
        scores = rng.normal(0.7, 0.01, (1 if same_runs else 4, 2, 3)) + np.zeros((4, 1, 1))
        scores[:, 1] += rng.normal(gain, between_sets, (4, 1))
        gains = []
        for sides in scores:
            baseline, method = (Scores(ood, ood, runs, unknown, unknown, runs) for ood in sides)
            gains.append(method_gain(RANDOM_PICK, baseline, method, paired=False))
        test = overall(gains, [None] * 4 if same_runs else range(4), 1)
        signs.append(np.sign(test.gain.mean) * (test.p_value < 0.05))
    return np.array(signs)


def main(trials: int = 500) -> None:
    """Print two Markdown tables. Half as many trials are run with a gain as without."""
    headings = ["world", "wrong", '"level"', "gain: found", "gain: wrong"]
    print(f"| {' | '.join(headings)} | covers: matched | answer's | worst rule |")
    print("|---" * 8 + "|")
    seeds = range(FIRST_SEED, FIRST_SEED + trials)
    for name, world in tqdm(WORLDS.items(), leave=False, disable=None):
        without = measure(world, seeds)
        with_gain = measure(replace(world, gain=GAIN), seeds[: trials // 2])
        coverage = dict(without.coverage)
        of_matched = [coverage.pop(name, None) for name in ("matched", "answer")]
        cells = [
            f"{without.wrong:.1%}",
            f"{without.answers.get(LEVEL, 0):.0%}",
            f"{with_gain.answers.get(ABOVE, 0):.0%}",
            f"{with_gain.wrong:.1%}",
            *("none" if share is None else f"{share:.1%}" for share in of_matched),
            f"{min(coverage.values()):.1%}",
        ]
        tqdm.write(f"| {name} | {' | '.join(cells)} |")
    print("\n| runs | spread of gains | wrong | gain: found |\n|---|---|---|---|")
    for same_runs, spread in itertools.product((False, True), (0, 0.01, 0.03)):
        world_of = partial(signs_across_test_sets, seeds, between_sets=spread, same_runs=same_runs)
        wrong, found = np.mean(world_of(gain=0) != 0), np.mean(world_of(gain=GAIN) > 0)
        runs = "shared" if same_runs else "separate"
        print(f"| {runs} | {100 * spread:g} | {wrong:.1%} | {found:.0%} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
