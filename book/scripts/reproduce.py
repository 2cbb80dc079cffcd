"""Train recorded studies from their data, and make the results the package's record.

Usage: python book/scripts/reproduce.py STUDY ...
"""

import os
import shutil
import sys
from pathlib import Path

import idood
from idood.data.download import download_target
from idood.results.store import RECORDED, save_results

WORK = Path("runs", "reproduce")


def main(studies: list[str]) -> None:
    os.environ["IDOOD_DOWNLOADS"] = str(download_target(""))
    os.environ["IDOOD_CACHE"] = str(WORK.resolve() / "cache")
    for study in studies:
        table = idood.run_study(study, out=WORK / study)
        del table.attrs["idood"]["folder"]  # A record names no path of the machine that made it.
        save_results(RECORDED / study, table, idood.load_metadata(WORK / study))
    shutil.rmtree(WORK)


if __name__ == "__main__":
    try:
        main(sys.argv[1:] or sys.exit(__doc__))
    except idood.IdoodError as error:
        sys.exit(f"idood: {error}")
