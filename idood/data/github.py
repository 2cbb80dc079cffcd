"""Files of a GitHub repository at a fixed commit."""

import re
from dataclasses import dataclass
from pathlib import Path

import pooch

from idood.data.download import download, download_target, supplied_copy
from idood.errors import DataError

HOST = "https://raw.githubusercontent.com"
CHECKSUMS = Path(__file__).with_name("github.sha256")


@dataclass(frozen=True)
class GitHubFiles:
    """The files keep their own paths, inside `folder` under `IDOOD_DATA` or in the cache."""

    folder: str
    repository: str
    commit: str

    @property
    def sha256(self) -> dict[str, str]:
        """The checksum of each file that we use, in the order of their paths."""
        listed = re.findall(rf"(\w+)  {self.folder}/(.+)", CHECKSUMS.read_text())
        return {file: checksum for checksum, file in listed}

    def url(self, file: str) -> str:
        return f"{HOST}/{self.repository}/{self.commit}/{file}"

    def fetch(self, file: str) -> Path:
        """The verified file. If `IDOOD_DATA` has the folder, the file must be there."""
        url, checksum = self.url(file), self.sha256[file]
        supplied = supplied_copy(self.folder)
        if supplied is None:
            return download(url, download_target(self.folder) / file, checksum=checksum)
        path = supplied / file
        if not path.exists():
            raise DataError(f"{path} is missing. Download it from {url}.")
        if pooch.file_hash(path) != checksum:
            raise DataError(f"{path} is damaged: its checksum is wrong. Download it from {url}.")
        return path
