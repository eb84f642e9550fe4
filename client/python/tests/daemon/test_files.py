import asyncio
import hashlib
import io
import random

import pytest

from sandboxd import AsyncSandbox, FileError, NotFoundError, RequestError, TooLargeError

DATA = random.Random(2).randbytes(10 << 20)


def test_ten_mebibytes_round_trip_exactly(sb):
    async def round_trip():
        twin = AsyncSandbox.attach(sb.id)
        await twin.write_file("two", io.BytesIO(DATA))
        return await twin.read_file("one")

    assert sb.write_file("one", DATA).size == len(DATA)
    assert asyncio.run(round_trip()) == DATA
    assert b"".join(sb.stream_file("two")) == DATA
    assert sb.exec("sha256sum <one").stdout.split()[0] == hashlib.sha256(DATA).hexdigest()


def test_an_upload_that_is_refused_midway_says_why(sb):
    with pytest.raises(FileError, match="permission_denied"):
        sb.write_file("/etc/x", DATA)
    with pytest.raises(FileError, match="permission_denied"):
        asyncio.run(AsyncSandbox.attach(sb.id).write_file("/etc/x", DATA))


def test_a_source_that_fails_raises_its_own_error_and_leaves_the_old_file(sb):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell():
                raise OSError("the disk failed")
            return super().read(size)

    sb.write_file("kept", "old")
    with pytest.raises(OSError, match="the disk failed"):
        sb.write_file("kept", Failing(DATA))
    with pytest.raises(TypeError, match="NoneType"):
        sb.write_file("kept", None)
    assert sb.read_file("kept") == b"old"


@pytest.mark.parametrize("name", ["a b+c", "é%41&x=#?", "line\nbreak", "semi;colon"])
def test_a_name_stays_text(sb, name):
    assert sb.write_file(f"names/{name}", "", mode=0o600).mode == "0600"
    assert [entry.name for entry in sb.list_dir("names")] == [name]
    assert sb.stat(f"names/{name}").modified_at.tzinfo
    sb.remove("names", recursive=True)


def test_reads_are_bounded(sb):
    sb.write_file("five", "12345")
    with pytest.raises(TooLargeError) as caught:
        sb.read_file("five", max_bytes=0)
    assert (caught.value.size_bytes, caught.value.limit_bytes) == (5, 0)
    with pytest.raises(FileError, match="invalid_path"):
        sb.read_file("/etc/passwd", beneath="/workspace")
    with pytest.raises(RequestError):
        sb.read_file("x" * 100_000)


def test_a_tree_goes_through_archives_and_snapshots(sb, client):
    sb.write_file("tree/sub/f", "content")
    saved = sb.snapshot("local-snapshot://tree", path="tree")
    client.write_snapshot("local-snapshot://copy", b"".join(sb.read_archive("tree")))
    assert saved in client.snapshots(scheme="local-snapshot")
    sb.write_archive("again", b"".join(client.read_snapshot("local-snapshot://copy")))
    assert [entry.path for entry in sb.glob("again/**/f")] == ["/workspace/again/sub/f"]
    client.delete_snapshot(saved.pointer)
    with pytest.raises(NotFoundError):
        list(client.read_snapshot(saved.pointer))
