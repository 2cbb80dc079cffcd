"""The project's address on GitHub, for the install cell and, as a Sphinx setting, for the site."""

import os
import re
import subprocess
from pathlib import Path
from typing import Any


def repository(checkout: Path) -> str:
    """OWNER/NAME on GitHub, or "" if the project has no address there."""
    name = os.environ.get("IDOOD_REPOSITORY")
    if name is None:
        name = os.environ.get("GITHUB_REPOSITORY") or _from_git_remote(checkout)
    if name and not re.fullmatch(r"[\w.-]+/[\w.-]+", name):
        raise ValueError(f"IDOOD_REPOSITORY must be OWNER/NAME on GitHub, or empty, not {name!r}.")
    return name


def _from_git_remote(checkout: Path) -> str:
    try:
        command = ["git", "config", "--get", "remote.origin.url"]
        remote = subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout
    except FileNotFoundError:
        return ""
    found = re.search(r"[@/]github\.com[:/]([\w.-]+/[\w.-]+?)(\.git)?/?$", remote.strip())
    return found[1] if found else ""


def setup(app: Any) -> dict[str, bool]:
    app.add_config_value("repository", repository(Path(app.srcdir)), "env")
    return {"parallel_read_safe": True, "parallel_write_safe": True}
