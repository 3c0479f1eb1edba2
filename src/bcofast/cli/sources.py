"""The entries of `[measure]`: each finds one number in a program's output."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from bcofast.cli.common import check_keys

MAX_CHARACTERS = 1_000  # of a regular expression or a JSON path
KINDS = ("regex", "json", "clock")
# Colours and cursor movements; titles and links; the choice of character set.
ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])")


class NotFoundError(Exception):
    """The output does not have the number. The text says why."""


@dataclass
class Output:
    """What a finished program left. A stream that was too long has lost its first lines."""

    stdout: str
    stderr: str
    seconds: float
    is_cut: bool = False


def plain_text(stream: bytes | bytearray) -> str:
    return ESCAPE.sub("", stream.decode("utf-8-sig", errors="replace"))


class Source:
    """The default: the last line of standard output."""

    def find(self, output: Output) -> float:
        before, _, rest = output.stdout.rpartition("\n")
        # A progress counter redraws an unfinished line, with a return before or after each count.
        is_progress = rest.startswith("\r") or rest.rstrip(" ").endswith("\r")
        is_alone = not before.strip() and "\r" not in rest.strip()
        lines = (before if is_progress and not is_alone else output.stdout).rstrip().splitlines()
        if not lines and output.is_cut:
            raise NotFoundError("the last line of output is too long to be a number")
        if not lines:
            raise NotFoundError("nothing on standard output, whose last line must be the loss")
        return _number(lines[-1], "the last line of output")


class Clock(Source):
    def find(self, output: Output) -> float:
        return output.seconds


class Regex(Source):
    """The last match: its group if it has one, and otherwise all of it."""

    def __init__(self, pattern: Any, stream: str) -> None:
        if not isinstance(pattern, str) or not 0 < len(pattern) <= MAX_CHARACTERS:
            raise ValueError(f"regex must be a string of 1 to {MAX_CHARACTERS:,} characters")
        try:
            self._pattern, self._stream = re.compile(pattern, re.MULTILINE), stream
        except (re.error, RecursionError, OverflowError, FutureWarning) as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        if self._pattern.groups > 1:
            raise ValueError(
                f"the regex has {self._pattern.groups} groups, and only the number may have one; "
                "write the others as (?:...)"
            )

    def find(self, output: Output) -> float:
        text = re.sub(r"\r\n?", "\n", getattr(output, self._stream))
        if not (found := self._pattern.findall(text)):
            raise NotFoundError(f"nothing on {self._stream} matches '{self._pattern.pattern}'")
        return _number(found[-1], "what the regex matches")


class JsonField(Source):
    """A field of the last JSON document that has it."""

    def __init__(self, path: Any, stream: str) -> None:
        if isinstance(path, str):
            keys = re.sub(r"\[(\d+)\]", r".\1", path).removeprefix(".").split(".")
        elif isinstance(path, list) and all(type(key) in (str, int) for key in path):
            keys = list(map(str, path))
        else:
            keys = []
        self._keys, self._path, self._stream = keys, ".".join(keys), stream
        if not keys or not all(keys) or len(self._path) > MAX_CHARACTERS:
            raise ValueError(
                'json must be a path such as "latency.p99" or "results.0.mean", or a list of '
                f"keys, in at most {MAX_CHARACTERS:,} characters"
            )

    def find(self, output: Output) -> float:
        found, is_json = [], False
        for value in json_documents(getattr(output, self._stream)):
            is_json = True
            with contextlib.suppress(LookupError, ValueError):
                for key in self._keys:
                    value = value[int(key)] if isinstance(value, list) else _fields(value)[key]
                found = [value]
        if not is_json:
            cause = ", or it is too long" if output.is_cut else ""
            raise NotFoundError(f"there is no JSON on {self._stream}{cause}")
        if not found:
            raise NotFoundError(f"the JSON on {self._stream} has no field {self._path}")
        text = found[0] if isinstance(found[0], str) else json.dumps(found[0])
        return _number(text, f"the field {self._path}")


def _fields(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def json_documents(text: str) -> Iterator[Any]:
    """Each object or array that begins a line. Other lines, such as a log's, are passed over."""
    decoder, end = json.JSONDecoder(), 0
    for opening in re.finditer(r"^[ \t]*([{\[])", text, re.MULTILINE):
        if opening.start() < end:
            continue
        # An error counts the lines before it, so a log's "[INFO]" must not get as far as that.
        if not re.match(r'\{\s*["}]|\[\s*[-\d"{\[\]]', text[opening.start(1) : opening.end() + 80]):
            continue
        try:
            value, end = decoder.raw_decode(text, opening.start(1))
        except json.JSONDecodeError as error:
            # The parts of a broken document are not documents.
            end = text.rfind("\n", 0, error.pos) + 1
        except ValueError, RecursionError:
            return
        else:
            yield value


def _number(text: str, what: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise NotFoundError(f"{what} must be one number, not {text[:80]!r}") from None


def read_source(entry: Any) -> Source:
    """One entry of `[measure]`."""
    if isinstance(entry, dict):
        check_keys(entry, [*KINDS, "stream"])
    if not isinstance(entry, dict) or sum(kind in entry for kind in KINDS) != 1:
        raise ValueError(
            """it must be one of { regex = '...' }, { json = "..." } and { clock = "wall" }"""
        )
    if "clock" in entry:
        if entry != {"clock": "wall"}:
            raise ValueError('the only clock is { clock = "wall" }')
        return Clock()
    stream = entry.get("stream", "stdout")
    if stream not in ("stdout", "stderr"):
        raise ValueError(f'stream must be "stdout" or "stderr", not {stream!r:.60}')
    return Regex(entry["regex"], stream) if "regex" in entry else JsonField(entry["json"], stream)
