"""Numbers as a report writes them. Each function is also a filter in the templates."""

import math

from idood.analysis.estimate import Estimate, Interval
from idood.reading import Metric


def score(value: float | None, metric: Metric) -> str:
    """`value` is as the statistics have it, with higher better."""
    if value is None or math.isnan(value):
        return "n/a"
    return f"{metric.sign * value:.1%}" if metric.is_fraction else f"{metric.sign * value:.4g}"


def number(value: float, metric: Metric, sign: str = "") -> str:
    """A difference between scores, in points if they are fractions."""
    if math.isnan(value):
        return "n/a"
    text = f"{100 * value:{sign}z.1f}" if metric.is_fraction else f"{value:{sign}z.3g}"
    return text.replace("-", "−")


def amount(value: float, metric: Metric, sign: str = "") -> str:
    return number(value, metric, sign) + (" points" if metric.is_fraction else "")


def bounds(interval: Interval, metric: Metric, sign: str = "") -> str:
    """If a bound would round to zero, both get more digits, since its sign may decide something."""
    nearest = 100 * min(map(abs, interval))
    if metric.is_fraction and 0.001 <= nearest < 0.05:
        spec = f"{sign}.{2 if nearest > 0.005 else 3}f"
        return " to ".join(f"{100 * bound:{spec}}" for bound in interval).replace("-", "−")
    return " to ".join(number(bound, metric, sign) for bound in interval)


def gain(estimate: Estimate, metric: Metric) -> str:
    """For a table: "+4.0 (+3.1 to +4.9)"."""
    mean = number(estimate.mean, metric, "+")
    return f"{mean} ({bounds(estimate.interval, metric, '+')})" if estimate.interval else mean


def gain_in_words(estimate: Estimate, metric: Metric) -> str:
    interval = estimate.interval and f"95% CI {bounds(estimate.interval, metric, '+')}"
    return f"{amount(estimate.mean, metric, '+')} ({interval or 'no interval'})"


def with_error(estimate: Estimate, metric: Metric) -> str:
    """A mean score and its standard error, as papers print them: "85.5 ± 0.2"."""
    mean = score(estimate.mean, metric).removesuffix("%")
    return f"{mean} ± {number(estimate.error, metric)}" if estimate.interval else mean


def correlation(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:+z.2f}".replace("-", "−")


def percentage(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    return f"{share if share in (0, 1) else min(max(share, 0.01), 0.99):.0%}"


def count(how_many: int, noun: str) -> str:
    return f"1 {noun}" if how_many == 1 else f"{how_many:,} {noun}s"


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def p_value(value: float) -> str:
    if math.isnan(value):
        return "n/a"
    return "< 0.001" if value < 0.001 else f"{value:.3f}"


def roughly(value: float) -> str:
    """A positive count, rounded up to two significant figures."""
    step = 10 ** max(0, math.floor(math.log10(max(value, 1))) - 1)
    return f"{math.ceil(value / step) * step:,}"
