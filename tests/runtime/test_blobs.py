"""The copies of files that records name by digest."""

import random

import pytest

from skein_runtime.store.blobs import Blobs, digest


@pytest.mark.slow
@pytest.mark.parametrize("between", [b"\n", b"\r\n", b",", b""])
def test_versions_of_a_large_text_share_their_blobs(tmp_path, between):
    noise = random.Random(2)
    pieces = [noise.randbytes(20).hex().encode() for _ in range(25_000)]
    blobs, versions = Blobs(tmp_path / "blobs"), {}
    for at in range(0, 25_000, 2_500):
        pieces[at] = b"edited"
        versions[blobs.put(between.join(pieces))] = between.join(pieces)
    assert sum(path.stat().st_size for path in blobs.folder.iterdir()) < 2 * 10**6
    assert {name: blobs.get(name) for name in versions} == versions

    name, *_ = versions
    for path in blobs.files_beside([name]):
        path.unlink()
    assert blobs.get(name) == versions[name]
    next(path for path in blobs.folder.iterdir() if not path.suffix).write_text("damaged")
    with pytest.raises(OSError, match="damaged"):
        blobs.get(name)


def test_a_large_text_that_was_stored_whole_is_read_and_kept(tmp_path):
    text = b"a line\n" * 100_000
    (tmp_path / digest(text)).write_bytes(text)
    assert Blobs(tmp_path).get(digest(text)) == text
    assert Blobs(tmp_path).files_beside([digest(text)]) == []
