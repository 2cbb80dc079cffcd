"""Fetching and verifying files of a GitHub repository at a fixed commit, singly or as a zip."""

import hashlib
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import pooch

from idood.data.download import download, download_target, reading, supplied_copy
from idood.errors import DataError
from idood.locks import locked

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


@dataclass(frozen=True, kw_only=True)
class Archive:
    """The `n_images` files in the repository's `folder` whose paths match `pattern`.

    They are kept in `name/folder`, under `IDOOD_DATA` or in the cache. GitHub does not keep an
    archive's bytes stable, so `digest` covers the contents. For the list of those paths, it equals
    `LC_ALL=C sort | xargs sha256sum | sha256sum`.
    """

    name: str
    url: str
    folder: str
    pattern: str
    n_images: int
    digest: str

    def fetch(self, *, progress: bool = True) -> tuple[Path, dict[str, str]]:
        """The verified dataset folder, and the SHA-256 of each image by its relative path."""
        if root := supplied_copy(self.name):
            remedy = f"Restore it from {self.url}, or move it away to have it downloaded."
            return root, self._verified_hashes(root, remedy)
        root = download_target(self.name)
        with locked(root.with_suffix(".lock")):
            if root.exists():
                try:
                    return root, self._verified_hashes(root, "Downloading it again.")
                except DataError as error:
                    print(error, file=sys.stderr)
            return root, self._download(root, progress)

    def _download(self, root: Path, progress: bool) -> dict[str, str]:
        remedy = (
            "Try again, or download that archive by other means, unpack it so that "
            f"SOME_FOLDER/{self.name}/{self.folder} exists, and set IDOOD_DATA=SOME_FOLDER."
        )
        with tempfile.TemporaryDirectory(dir=root.parent) as work:
            file = Path(work, f"{self.name}.zip")
            download(self.url, file, remedy=remedy, progress=progress)
            try:
                shutil.unpack_archive(file, work)
                (unpacked,) = Path(work).glob(f"*/{self.folder}")
            except (shutil.ReadError, zipfile.BadZipFile, zlib.error, ValueError) as error:
                message = f"The download of {self.url} is damaged: {error}.\n{remedy}"
                raise DataError(message) from error
            hashes = self._verified_hashes(unpacked.parent, f"It came from {self.url}. {remedy}")
            root.mkdir(exist_ok=True)
            shutil.rmtree(root / self.folder, ignore_errors=True)
            unpacked.rename(root / self.folder)
        return hashes

    def _verified_hashes(self, root: Path, remedy: str) -> dict[str, str]:
        found = (path.relative_to(root).as_posix() for path in root.glob(f"{self.folder}/*/*/*"))
        names = sorted(name for name in found if re.fullmatch(self.pattern, name))
        if len(names) != self.n_images:
            raise DataError(
                f"{root} has {len(names):,} images in {self.folder}, and not {self.n_images:,}. "
                f"{remedy}"
            )
        with reading(root, remedy):
            hashes = {
                name: hashlib.sha256((root / name).read_bytes()).hexdigest() for name in names
            }
        listing = "".join(f"{digest}  {name}\n" for name, digest in hashes.items())
        if hashlib.sha256(listing.encode()).hexdigest() != self.digest:
            raise DataError(f"An image in {root} is damaged or in the wrong folder. {remedy}")
        return hashes
