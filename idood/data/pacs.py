"""PACS (Li et al. 2017): seven classes of object in paintings, cartoons, photos and sketches."""

from dataclasses import replace

from idood.data.github import Archive
from idood.data.task import PinnedTask, Task, pin

ARCHIVE = Archive(
    name="pacs",
    url="https://github.com/MachineLearning2020/Homework3-PACS/archive/"
    "d586a6cf3db84896fb6cc465c7bf51bdaf6d65d8.zip",
    folder="PACS",
    pattern=r"PACS/\w+/\w+/[^.].*\.(jpg|png)",
    n_images=9_991,
    digest="6a3e8284d17f09285dfb7e86f9d9cbcf629a0bdf90413e226957a3bba5f89a9a",
)
HOLD_OUT = ("each", "photo from sketch")  # The paper's Figure 7 names the second as an example.


def load(*, progress: bool = True) -> PinnedTask:
    folder = ARCHIVE.fetch(progress=progress)[0] / ARCHIVE.folder
    task = Task.from_folder(folder, hold_out=HOLD_OUT, title="PACS")
    return pin(replace(task, origin=None), progress)[0].checked({"all": ARCHIVE.n_images})
