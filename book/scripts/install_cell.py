"""The first cell of every notebook, which installs idood where it is missing, as in Colab."""

import re

INSTALL_CELL = """# %% tags=["install"]
source = "{source}"  # @param {{type: "string"}}
import importlib.util

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    assert source, "Set `source` to idood's git URL, or upload its wheel and give the file's name."
    package = {wheel} if source.endswith(".whl") else f"idood{extra} @ git+{{source}}"
    get_ipython().run_line_magic("pip", f'install --quiet "{{package}}"')

"""


def trains(script: str) -> bool:
    """Whether it can train a study, and so should ask Colab for a GPU."""
    return "\ntrain = False" in script or "idood.run_study(" in script


def with_install_cell(script: str, name: str) -> str:
    """`script` with the current install cell first. With no `name`, its `source` is kept."""
    old = re.match(r'# %% tags=\["install"\]\n.*?source = "(.*?)".*?\n(?=# %%)', script, re.DOTALL)
    source = f"https://github.com/{name}" if name else old[1] if old else ""
    needs_more = trains(script) or "import torch" in script or "examples.patches(" in script
    extra, wheel = ("[train]", 'f"{source}[train]"') if needs_more else ("", "source")
    cell = INSTALL_CELL.format(source=source, extra=extra, wheel=wheel)
    return cell + script[old.end() if old else 0 :]
