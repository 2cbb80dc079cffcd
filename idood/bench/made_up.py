"""A made-up Camelyon17 in the mirror's format, and a server on this machine that acts as its hosts.

The benchmark of the whole route uses them, and so do the tests.
"""

import hashlib
import http.server
import io
import json
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from PIL import Image
from pyarrow import parquet

from idood.data.wilds_mirrors import MIRRORS

HOSPITALS = {"train": (0, 3, 4), "id": (0, 3, 4), "ood_val": (1,), "ood": (2,)}
SHARDS = {"train": 14, "validation": 3, "test": 4}
ROWS_A_GROUP, DISTINCT_IMAGES = 100, 64


def patch(number: int, label: int) -> bytes:
    """Noise, darker for a tumour, which packs to about the 23 kB of a real patch."""
    pixels = np.random.default_rng([number, label]).integers(0, 90, (96, 96, 3), np.uint8)
    stream = io.BytesIO()
    Image.fromarray(pixels + np.uint8(150 - 20 * label)).save(stream, "PNG")
    return stream.getvalue()


def write_shards(folder: Path, sizes: Mapping[str, int], group_size: int = ROWS_A_GROUP) -> None:
    """Each split is sorted by hospital and label, as the real table is."""
    parts = []
    for name, size in sizes.items():
        cell = np.arange(size) * 2 * len(HOSPITALS[name]) // size
        split = {"train": "train", "ood": "test"}.get(name, "validation")
        columns = {"center": np.array(HOSPITALS[name])[cell // 2], "label": cell % 2}
        parts.append(pd.DataFrame({**columns, "split": split}))
    rows = pd.concat(parts, ignore_index=True).eval("patient = center").eval("slide = center")
    rows = rows.assign(image_id=rows.index, node=0, x_coord=32 * rows.index, y_coord=0)
    images = [[patch(number, label) for number in range(DISTINCT_IMAGES)] for label in (0, 1)]
    folder.mkdir(parents=True, exist_ok=True)
    for split, some in rows.groupby("split"):
        for number, places in enumerate(np.array_split(some.index, SHARDS[split])):
            shard = rows.loc[places].drop(columns="split")
            content = [
                images[label][row % DISTINCT_IMAGES] for row, label in shard["label"].items()
            ]
            table = pyarrow.Table.from_pandas(shard, preserve_index=False).append_column(
                "image", pyarrow.array([{"bytes": png, "path": "patch.png"} for png in content])
            )
            path = folder / f"{split}-{number:05d}-of-{SHARDS[split]:05d}.parquet"
            parquet.write_table(table, path, row_group_size=group_size, use_dictionary=False)


@dataclass
class Hosts:
    """Serves `files` by their address's path, with ranges, and answers any other with 500."""

    address: str = ""
    files: dict[str, Path | bytes] = field(default_factory=dict)
    asked_for: list[str] = field(default_factory=list)
    tokens: set[str | None] = field(default_factory=set)
    bytes_sent: int = 0

    def mirror(self, name: str, folder: Path) -> None:
        """Act as the mirror of the dataset `name`, whose Parquet files are those in `folder`."""
        mirror, listing = MIRRORS[name], []
        for path in sorted(folder.glob("*.parquet")):
            with path.open("rb") as stream:
                checksum = hashlib.file_digest(stream, "sha256").hexdigest()
            size, file = path.stat().st_size, f"data/{path.name}"
            lfs = {"oid": checksum, "size": size, "pointerSize": 1}
            listing.append({"type": "file", "path": file, "size": size, "oid": "0", "lfs": lfs})
            self.files[f"/datasets/{mirror.repository}/resolve/{mirror.revision}/{file}"] = path
        api = f"/api/datasets/{mirror.repository}"
        tree = f"{api}/tree/{mirror.revision}"
        self.files[tree] = self.files[f"{tree}/data"] = json.dumps(listing).encode()
        self.files[f"{api}/revision/{mirror.revision}"] = (
            b'{"id": "%s"}' % mirror.repository.encode()
        )


@contextmanager
def serving() -> Iterator[Hosts]:
    hosts = Hosts()

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *arguments: Any) -> None:
            pass

        def do_GET(self) -> None:
            hosts.asked_for.append(path := self.path.partition("?")[0])
            hosts.tokens.add(self.headers["Authorization"])
            if (file := hosts.files.get(path)) is None:
                self.send_error(500)
                return
            with io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as stream:
                size = stream.seek(0, io.SEEK_END)
                wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
                start, end = (
                    (int(wanted[1]), int(wanted[2] or size - 1)) if wanted else (0, size - 1)
                )
                self.send_response(206 if wanted else 200)
                self.send_header("Content-Length", str(end + 1 - start))
                self.send_header("ETag", f'"{size}"')
                self.send_header("X-Repo-Commit", "0" * 40)
                if wanted:
                    self.send_header("Content-Range", f"bytes {start}-{end}/{size}")
                self.end_headers()
                stream.seek(end + 1 if self.command == "HEAD" else start)
                with suppress(ConnectionError):
                    while content := stream.read(min(2**20, end + 1 - stream.tell())):
                        hosts.bytes_sent += len(content)
                        self.wfile.write(content)

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        hosts.address = f"http://127.0.0.1:{server.server_port}"
        yield hosts
        server.shutdown()
