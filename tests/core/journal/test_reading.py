import codecs

import pytest

from skein_core import JournalError
from skein_core import events as e
from skein_core.journal.codec import encode
from skein_core.journal.reading import FileReader

RECORDS = [e.SessionStarted("id", "/root", seq=1), e.UserSaid("日本", seq=2), e.Warned("x", seq=3)]


def test_a_file_that_grows_by_the_byte_gives_each_record_once_and_names_a_bad_line(tmp_path):
    file = tmp_path / "session.jsonl"
    reader, found = FileReader(file), []
    with file.open("wb", buffering=0) as writer:
        writer.write(codecs.BOM_UTF8)
        for byte in b"".join(map(encode, RECORDS)):
            writer.write(bytes([byte]))
            found += reader.new_records()
        writer.write(b"oops\n")
    assert found == RECORDS
    with pytest.raises(JournalError, match="line 4 is damaged"):
        list(reader.new_records())
