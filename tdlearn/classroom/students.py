"""Works out whose each file is, from the names of folders and files."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tdlearn.classroom.files import Entry

NOBODY = ""

_MOODLE = r"(?P<name>.+?)_(?P<id>\d+)_assignsubmission_"
_CANVAS = r"(?P<name>\S+?)_(?:late_)?(?!20\d\d_)(?P<id>\d{3,})_\d{3,}_"  # a year is no id
_BLACKBOARD = r".+_(?P<name>[^_]+)_attempt_\d{4}(?:-\d\d){5}(?P<id>)"
_EXTENSION = r"(\.(ipynb|json|txt|py|pdf|html?|docx?|md|zip|rar|7z|tar|gz|png|jpe?g|csv|xlsx?))+$"
_COPY = r"\s*[(（]\d{1,2}[)）]|-copy\d+|^copy of |的?副本|(?<=[-_ ])(copy|final|draft|v\d)$"
_ASSIGNMENT = (
    r"(?<![^\W_])(home_?work|hw|worksheet|ws|assignment|exercises?|submission|notebook|untitled"
    r"|solutions?|answers?|week|lab)([-_ ]?\d{1,2})?(?![^\W_])|(第.次)?(作业|练习)(\d{1,2}(?!\d))?"
)
_CLASS_FOLDER = r"(?<![^\W_])(submissions?|submitted|downloads?|class|students)(?![^\W_])"
_CLASS_FILE = r"readme|index|roster|grades|students|manifest|gradebook"
_MAX_WRAPPERS = 10
_SEPARATORS = " _-–—.,+"


class _Student(NamedTuple):
    name: str
    id: str = ""
    """A learning platform's number, which tells namesakes apart."""


def by_student(
    entries: list[Entry], worksheets: Iterable[str], archive: str | None = None
) -> dict[str, list[Entry]]:
    """Each student's files, which may be none. `archive` is the zip's name, without `.zip`."""
    titles = _title_pattern(worksheets)
    depth = 0
    while _is_wrapped(entries, depth, titles, archive):
        depth += 1
    found: defaultdict[_Student, list[Entry]] = defaultdict(list)
    for entry in entries:
        if len(entry.parts) > depth or entry.source:
            found[_owner(entry, depth, titles)] += [entry] if entry.source else []
    namesakes = Counter(student.name for student in found)
    named = {
        f"{name} ({number})" if number and namesakes[name] > 1 else name: files
        for (name, number), files in found.items()
    }
    return dict(sorted(named.items(), key=lambda item: (item[0].casefold(), item[0])))


def _title_pattern(worksheets: Iterable[str]) -> str:
    """Matches a worksheet's name, with or without its number and however it is spaced."""
    patterns = []
    for name in sorted(worksheets, key=len, reverse=True):
        number, topic = re.findall(r"^(\d+(?=_))?_?(.*)", name, re.S)[0]
        words = "[-_ ]?".join(map(re.escape, topic.split("_")))
        patterns.append(f"(?:{number}[-_ ]?)?{words}" if number else words)
    return rf"(?<![a-z])(?:{'|'.join(patterns) or '$^'})(?![a-z0-9])"


def _from_platform(name: str) -> _Student | None:
    matches = (re.match(pattern, name, re.I) for pattern in (_MOODLE, _BLACKBOARD, _CANVAS))
    return next((_Student(match["name"], match["id"]) for match in matches if match), None)


def _stem(name: str) -> str:
    return re.sub(_EXTENSION, "", name, flags=re.I) or name


def _from_file_name(name: str, titles: str) -> _Student | None:
    """What is left of a file's name without the words that name the assignment."""
    if student := _from_platform(name):
        return student
    text = _stem(name)
    for pattern in (_COPY, titles, _ASSIGNMENT, _COPY):
        text = re.sub(pattern, "\0", text, flags=re.I).rstrip("\0")
    # A leading minus or plus may be part of the name, so only separators at a cut are dropped.
    pieces = re.split(rf"[{re.escape(_SEPARATORS)}]*\0[\0{re.escape(_SEPARATORS)}]*", f"{text}\0")
    text = " ".join(filter(None, pieces)).strip()
    return _Student(text) if text else None


def _is_class_file(entry: Entry) -> bool:
    stem = _stem(entry.parts[-1])
    return entry.suffix != ".ipynb" and bool(re.fullmatch(_CLASS_FILE, stem, re.I))


def _is_in_folder(entry: Entry, depth: int) -> bool:
    return len(entry.parts) > depth + 1 or entry.source is None


def _owner(entry: Entry, depth: int, titles: str) -> _Student:
    name = entry.parts[min(depth, len(entry.parts) - 1)]
    if _is_in_folder(entry, depth):
        return _from_platform(name) or _Student(name)
    if _is_class_file(entry):
        return _Student(NOBODY)
    # With no name left, `homework` and `homework (1)` may well be two people.
    return _from_file_name(name, titles) or _Student(_stem(name))


def _is_wrapped(entries: list[Entry], depth: int, titles: str, archive: str | None) -> bool:
    """Whether one folder holds the whole class, rather than the work of its only student."""
    here = [entry for entry in entries if len(entry.parts) > depth]
    folders = {entry.parts[depth] for entry in here if _is_in_folder(entry, depth)}
    work = [entry for entry in here if entry.suffix in (".ipynb", ".zip")]
    if len(folders) != 1 or not all(_is_in_folder(entry, depth) for entry in work):
        return False
    (name,) = folders
    if _from_platform(name) or depth == _MAX_WRAPPERS:
        return False
    if _is_wrapped(entries, depth + 1, titles, archive):
        return True
    work = [entry for entry in work if len(entry.parts) > depth + 1]
    people = {who for entry in work if (who := _from_file_name(entry.parts[depth + 1], titles))}
    people = {who for who in people if not re.fullmatch(r"\d\d?", who.name)}  # lessons' numbers
    if name == archive or re.search(_CLASS_FOLDER, name, re.I) or not _from_file_name(name, titles):
        return bool(people)
    # Zips are often wrapped. In a folder, two loose files are more likely one student's drafts.
    is_likely = archive or any(_is_in_folder(entry, depth + 1) for entry in work)
    return len(people) >= (2 if is_likely else 3) or any(who.id for who in people)
