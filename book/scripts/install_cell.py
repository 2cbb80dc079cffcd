"""The first cell of every notebook, which installs idood where it is missing, as in Colab."""

import re

INSTALL_CELL = """# %% tags=["install"]
# @title Install idood from its git URL or a wheel, if it is missing
source = "{source}"  # @param {{type: "string"}}
import importlib.util
import pathlib
import subprocess
import sys

if not getattr(importlib.util.find_spec("idood"), "origin", None):
    if not source and "google.colab" in sys.modules:
        ((name, content),) = importlib.import_module("google.colab.files").upload().items()
        # Colab saves a second upload as "NAME (1).whl", which pip refuses.
        source = name.removesuffix(".whl").partition(" (")[0] + ".whl"
        pathlib.Path(source).write_bytes(content)
    assert source, "Set `source` to idood's git URL or wheel, and run this cell again."
    url = source.removeprefix("git+").replace(":///", "://localhost/")
    package = {wheel} if source.endswith(".whl") else f"idood{extra} @ git+{{url}}"
    pip = subprocess.run([sys.executable, "-m", "pip", "install", package], capture_output=True)
    assert pip.returncode == 0, pip.stderr.decode()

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
