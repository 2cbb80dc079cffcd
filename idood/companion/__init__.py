"""What the book's notebooks use to load a study and to show their work. Its names are public."""

from idood.companion.colab import uploaded_file, use_storage
from idood.companion.design import show_design
from idood.companion.display import say, show, show_table
from idood.companion.effects import choosing_costs, interval, show_effects, threshold_share
from idood.companion.study import load_study, stack
from idood.plots.diagrams import diagram
from idood.plots.marks import add_arrows, cloud, label_marks, panels
from idood.plots.style import BLUE, GREEN, GREY, RED

__all__ = [
    "BLUE",
    "GREEN",
    "GREY",
    "RED",
    "add_arrows",
    "choosing_costs",
    "cloud",
    "diagram",
    "interval",
    "label_marks",
    "load_study",
    "panels",
    "say",
    "show",
    "show_design",
    "show_effects",
    "show_table",
    "stack",
    "threshold_share",
    "uploaded_file",
    "use_storage",
]
