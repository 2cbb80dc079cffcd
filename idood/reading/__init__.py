"""From a table, a folder of logs or a study to a Sweep, with every column and row accounted for."""

from idood.reading.columns import listing
from idood.reading.log import Remarks
from idood.reading.names import words
from idood.reading.options import Names, ReadOptions, Source, spell
from idood.reading.read import read
from idood.reading.sweep import Metric, Panel, Roles, Sweep

__all__ = [
    "Metric",
    "Names",
    "Panel",
    "ReadOptions",
    "Remarks",
    "Roles",
    "Source",
    "Sweep",
    "listing",
    "read",
    "spell",
    "words",
]
