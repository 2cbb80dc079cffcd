import hashlib
import http.server
import random
import threading

import pytest

from idood.data import github
from idood.data.download import download, resumable_http
from idood.errors import DataError, DownloadError

CONTENT = random.Random(0).randbytes(256_000)


@pytest.mark.parametrize(
    ("status", "kept", "is_cut", "expected"),
    [
        (206, 200_000, False, [56_001]),
        (206, 256_000, False, [1]),
        (200, 200_000, False, [256_000]),
        (400, 200_000, False, [256_000]),
        (416, 200_000, False, [256_000]),
        (206, 0, True, [2**17, 256_001 - 2**17]),
        (400, 0, True, [2**17, 256_000]),
    ],
)
def test_a_large_file_resumes_or_else_starts_over(
    tmp_path, monkeypatch, status, kept, is_cut, expected
):
    """The host answers a range with `status`, and may cut its first answer short."""
    sent = []

    class Host(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            answer = status if "Range" in self.headers else 200
            if answer >= 400:
                return self.send_error(answer)
            start = int(self.headers["Range"].strip("bytes=-")) if answer == 206 else 0
            self.send_response(answer)
            self.send_header("Content-Length", str(len(CONTENT) - start))
            self.end_headers()
            body = CONTENT[start : 2**17 if is_cut and not sent else None]
            sent.append(len(body))
            self.wfile.write(body)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "big.unfinished").write_bytes(CONTENT[:kept])
    with http.server.HTTPServer(("127.0.0.1", 0), Host) as host:
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        path = download(
            f"http://127.0.0.1:{host.server_port}/big",
            tmp_path / "big",
            checksum=hashlib.sha256(CONTENT).hexdigest(),
            resumable=resumable_http,
        )
        host.shutdown()
    assert path.read_bytes() == CONTENT
    assert sent == expected


def test_files_are_verified_when_fetched_and_when_reused(server, tmp_path, monkeypatch):
    folder, address = server
    monkeypatch.delenv("IDOOD_DATA", raising=False)
    monkeypatch.setattr(github, "HOST", address)
    monkeypatch.setattr(github, "CHECKSUMS", tmp_path / "checksums")
    github.CHECKSUMS.write_text(f"{hashlib.sha256(b'right').hexdigest()}  set/a/b.csv\n")
    served = folder / "repository/commit/a/b.csv"
    served.parent.mkdir(parents=True)

    def fetch():
        return github.GitHubFiles("set", "repository", "commit").fetch("a/b.csv")

    with pytest.raises(DownloadError, match="404"):
        fetch()
    served.write_text("wrong")
    with pytest.raises(DownloadError, match="does not match"):
        fetch()
    served.write_text("right")
    assert fetch().read_text() == "right"
    fetch().write_text("harmed")
    assert fetch().read_text() == "right"

    (tmp_path / "supplied/set").mkdir(parents=True)
    monkeypatch.setenv("IDOOD_DATA", str(tmp_path / "supplied"))
    with pytest.raises(DataError, match="b.csv is missing. Download it from"):
        fetch()
    assert list((tmp_path / "supplied/set").iterdir()) == []
    (mine := tmp_path / "supplied/set/a/b.csv").parent.mkdir()
    mine.write_text("harmed")
    with pytest.raises(DataError, match="b.csv is damaged.*Download it from http"):
        fetch()
    assert mine.read_text() == "harmed"
