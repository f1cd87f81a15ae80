"""From bytes to numbered lines: compression, encodings, line ends and size limits."""

import codecs
import gzip
import io
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, count
from pathlib import Path
from typing import cast

from dgl_egnn_adapters.errors import ReadError
from dgl_egnn_adapters.limits import MAX_LINE_LENGTH, MAX_RECORD_SIZE

Line = tuple[int, str]
"""A line's number, from 1, and its text without the line end."""

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file; save it as .xlsx or CSV",
    b"BZh91AY": "compressed with bzip2; unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
}
_CONTROL = re.compile("[\x00-\x08]")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """Open a file, unpacking it on the fly if its first bytes say that it is gzip."""
    if path.is_dir():
        raise ReadError("this is a folder, not a file")
    with ExitStack() as stack:
        stream = stack.enter_context(open(path, "rb"))
        try:
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = cast(io.BufferedReader, stack.enter_context(gzip.open(stream)))
            start = stream.peek(8)
            if not start:
                raise ReadError("the file is empty")
            for magic, cause in _UNSUPPORTED.items():
                if start.startswith(magic):
                    raise ReadError(f"the file is {cause}")
            yield stream
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ReadError(f"the gzip data is cut short or damaged ({error})") from None


def read_lines(stream: io.BufferedReader, encoding: str | None) -> Iterator[Line]:
    """Yield the lines of a stream, whatever its line ends."""
    start = stream.peek(1024)[:1024]
    encoding = encoding or _wide_encoding(start)
    # CRLF written through a Windows text stream becomes CR CR LF, which is one line end.
    newline = "\n" if b"\r\r\n" in start else None
    errors = "strict" if encoding else "surrogateescape"
    try:
        text = io.TextIOWrapper(stream, encoding or "utf-8", errors, newline)
    except LookupError:
        raise ReadError(f"encoding={encoding!r} is not a known text encoding") from None
    warned = False
    with text:
        for number in count(1):
            try:
                line = text.readline(MAX_LINE_LENGTH + 3)
            except UnicodeError:
                raise ReadError(
                    f"line {number} or one soon after is not {encoding} text; "
                    "give the right encoding="
                ) from None
            if not line:
                return
            line = line.rstrip("\r\n\x1a")  # DOS programs end a file with Ctrl-Z.
            if _CONTROL.search(line):
                raise ReadError(f"line {number} holds a NUL or other binary data, not text")
            if len(line) > MAX_LINE_LENGTH:
                raise ReadError(
                    f"line {number} exceeds the limit of {MAX_LINE_LENGTH:,} characters"
                )
            if not line.isascii():
                line = line.lstrip("\ufeff")  # Joined files have a mark at each joint.
                if _NOT_UTF8.search(line):
                    line = line.encode("utf-8", "surrogateescape").decode("cp1252", "replace")
                    if not warned:
                        warnings.warn(
                            f"line {number} is not UTF-8, and was read as Windows-1252; "
                            "if names look wrong, give encoding=",
                            UnicodeWarning,
                            stacklevel=2,
                        )
                    warned = True
            yield number, line


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero byte that goes with each ASCII character.
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) < len(start) / 32:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def look_ahead(lines: Iterator[Line], limit: int = 100) -> tuple[list[Line], Iterator[Line]]:
    """Return the first lines that are not blank, and an iterator that still gives every line."""
    seen, sample = [], []
    size = 0
    for line in lines:
        seen.append(line)
        if line[1].strip():
            sample.append(line)
        size += len(line[1]) + 10  # Blank lines take memory too.
        if len(sample) == limit or size > MAX_LINE_LENGTH:
            break
    return sample, chain(seen, lines)


class Block:
    """The lines of one record, which may not grow past the limit."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.start = 0
        self._size = 0

    def add(self, number: int, line: str) -> None:
        self.start = self.start or number
        self._size += len(line) + 1
        if self._size > MAX_RECORD_SIZE:
            raise ReadError(
                f"the record at line {self.start} exceeds the limit of "
                f"{MAX_RECORD_SIZE:,} characters"
            )
        self.lines.append(line)

    @property
    def location(self) -> str:
        return f"line {self.start}"

    @property
    def blank(self) -> bool:
        return not any(line.strip() for line in self.lines)
