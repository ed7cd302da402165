"""Lists what was handed in, from a folder or a zip. Nothing is unpacked or written."""

import io
import lzma
import os
import re
import time
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tdlearn.classroom.results import GradingError, Status, Ungradable

MAX_ARCHIVE_FILES = 10_000
MAX_ARCHIVE_BYTES = 1_000_000_000
MAX_FILE_BYTES = 100_000_000

_CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini"}
# RuntimeError is what zipfile raises for a password or an unknown compression.
_DAMAGE = (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile)
_READ_ERRORS = (*_DAMAGE, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class Entry:
    """A file, or a folder if it has no `source`."""

    parts: tuple[str, ...]
    source: Callable[[], bytes] | None = None
    size: int = 0
    modified: float = 0

    @property
    def path(self) -> str:
        return "/".join(self.parts)

    @property
    def suffix(self) -> str:
        return Path(self.parts[-1]).suffix.lower()

    def read(self) -> bytes:
        if self.size > MAX_FILE_BYTES:
            raise Ungradable(Status.TOO_LARGE, f"It is over {MAX_FILE_BYTES // 10**6} MB.")
        try:
            return self.source() if self.source else b""
        except _READ_ERRORS as error:
            raise Ungradable(Status.UNREADABLE, f"It cannot be read: {error}") from None


@contextmanager
def listing(submissions: Path) -> Iterator[list[Entry]]:
    """Every file and folder, readable while the context lasts."""
    if submissions.is_dir():
        yield list(_walk(submissions, ()))
        return
    if not submissions.is_file():
        raise GradingError(f"There is no folder or zip file {submissions}.")
    try:
        archive = zipfile.ZipFile(submissions)
    except _DAMAGE:
        raise GradingError(
            f"{submissions} is neither a folder nor a whole zip file. "
            "Give the folder that holds the submissions, or download the zip again."
        ) from None
    with archive:
        try:
            members = _members(archive)
        except Ungradable as refusal:
            raise GradingError(f"{submissions} is refused. {refusal}") from None
        yield [_zipped(parts, info, partial(_read, archive, info)) for parts, info in members]


def inside(zipped: Entry) -> list[Entry]:
    """The files of a zip that one student handed in."""

    def read(info: zipfile.ZipInfo) -> bytes:
        with zipfile.ZipFile(io.BytesIO(zipped.read())) as archive:
            return _read(archive, info)

    try:
        with zipfile.ZipFile(io.BytesIO(zipped.read())) as archive:
            members = [(parts, info) for parts, info in _members(archive) if not info.is_dir()]
    except _DAMAGE:
        raise Ungradable(Status.UNREADABLE, "It is not a whole zip file.") from None
    return [_zipped(zipped.parts + parts, info, partial(read, info)) for parts, info in members]


def _is_clutter(name: str) -> bool:
    visible_notebook = name.lower().endswith(".ipynb") and not name.startswith(("._", ".~"))
    return name.lower() in _CLUTTER or (name.startswith(".") and not visible_notebook)


def _walk(folder: Path, above: tuple[str, ...]) -> Iterator[Entry]:
    for path in sorted(folder.iterdir()):
        if _is_clutter(path.name):
            continue
        parts = (*above, _decoded([os.fsencode(path.name)])[0])
        try:
            if path.is_dir():
                yield Entry(parts)
                if not (above and path.is_symlink()):  # deeper links could form a circle
                    yield from _walk(path, parts)
            elif path.is_file():
                yield Entry(parts, path.read_bytes, path.stat().st_size, path.stat().st_mtime)
            else:
                raise OSError("it is a broken link or no ordinary file")
        except OSError as error:
            yield Entry(parts, partial(_fail, error))


def _fail(error: OSError) -> bytes:
    raise error


def _read(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    with archive.open(info) as member:
        return member.read(info.file_size + 1)  # a bare read() unpacks more than was declared


def _zipped(parts: tuple[str, ...], info: zipfile.ZipInfo, source: Callable[[], bytes]) -> Entry:
    if info.filename.endswith(("/", "\\")):
        return Entry(parts)
    return Entry(parts, source, info.file_size, time.mktime((*info.date_time, 0, 0, -1)))


def _members(archive: zipfile.ZipFile) -> list[tuple[tuple[str, ...], zipfile.ZipInfo]]:
    infos = archive.infolist()
    if len(infos) > MAX_ARCHIVE_FILES:
        reason = f"It holds {len(infos):,} files, and the limit is {MAX_ARCHIVE_FILES:,}."
        raise Ungradable(Status.REFUSED_ARCHIVE, reason)
    if (size := sum(info.file_size for info in infos)) > MAX_ARCHIVE_BYTES:
        reason = f"It unpacks to {size:,} bytes, and the limit is {MAX_ARCHIVE_BYTES:,}."
        raise Ungradable(Status.REFUSED_ARCHIVE, reason)
    members = []
    for name, info in zip(_decoded(list(map(_raw_name, infos))), infos, strict=True):
        parts = tuple(part for part in re.split(r"[/\\]", name) if part not in ("", "."))
        if ".." in parts or re.match(r"[/\\]|[A-Za-z]:[/\\]", name):
            raise Ungradable(Status.REFUSED_ARCHIVE, f"The path {name!r} leaves the folder.")
        if parts and not any(map(_is_clutter, parts)):
            members.append((parts, info))
    return sorted(members, key=lambda member: member[0])


def _raw_name(info: zipfile.ZipInfo) -> bytes:
    """Unless a name is flagged as UTF-8, zipfile has read it as cp437, whatever it was."""
    flagged = info.flag_bits & 0x800 or info.filename != info.orig_filename
    return info.filename.encode("utf-8" if flagged else "cp437")


def _decoded(names: list[bytes]) -> list[str]:
    """Names as UTF-8, or else in the code page that Chinese or Western Windows writes."""
    legacy = [name for name in names if name.decode(errors="ignore").encode() != name]
    encoding = "cp437"
    with suppress(UnicodeDecodeError):
        # "Müller" is valid GBK too, but only as a rare character.
        wide = [c for c in b"/".join(legacy).decode("gbk") if not c.isascii()]
        if 2 * sum(bool(c.encode("gb2312", "ignore")) for c in wide) >= len(wide):
            encoding = "gbk"
    foreign = set(legacy)
    texts = (name.decode(encoding if name in foreign else "utf-8") for name in names)
    return [unicodedata.normalize("NFC", text) for text in texts]
