"""The files of a 26,000-patch subset of PatchCamelyon."""

from idood.data.github import Archive

DIGEST = "a6f5580e8a89ed7afcaac5c3cf9bf9859098e29116d128e2af672deafd88631d"
ARCHIVE = Archive(
    name="pcam",
    url="https://github.com/vflorenc/AI4ALL-PCam/archive/"
    "1907292c0a399a624763d6f89024246ac025d240.zip",
    folder="data",
    pattern=r"data/(train|valid|test)/[01]/patch\d{7}\.jpg",
    n_images=26_000,
    digest=DIGEST,
)
fetch = ARCHIVE.fetch
