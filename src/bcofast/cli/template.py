"""A command line with `{name}` placeholders."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

from bcofast.cli.common import as_text


class Template:
    """Only a name in braces is special, so that JSON, awk and `${shell}` text pass as they are.

    `{{name}}` stands for `{name}` itself. `used` holds the names that have a placeholder.
    """

    def __init__(
        self, words: Sequence[str], names: Collection[str], others: Collection[str] = ()
    ) -> None:
        """`names` are the parameters. The context's features and the seed are `others`."""
        name = "|".join([*map(re.escape, [*names, *others]), r"[^\W\d][\w.-]*"])
        self._pattern = re.compile(rf"\{{(\{{(?:{name})\}})\}}|(?<!\$)\{{({name})\}}")
        self._words = words
        self.used = {found[2] for word in words for found in self._pattern.finditer(word)} - {None}
        if unknown := sorted(self.used.difference(names, others)):
            placeholder = "{" + unknown[0] + "}"
            raise ValueError(
                f"the command has {placeholder}, but the parameters are {', '.join(names)}; "
                f"to pass it as it is, write {{{placeholder}}}"
            )

    def fill(self, values: Mapping[str, object]) -> list[str]:
        def replace(found: re.Match[str]) -> str:
            return found[1] or as_text(values[found[2]])

        return [self._pattern.sub(replace, word) for word in self._words]
