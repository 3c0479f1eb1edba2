"""A command line with `{name}` placeholders."""

import re
from collections.abc import Collection, Mapping, Sequence

from bcofast.cli.common import as_text

#: Such as --decay or -c, whose value is the next argument.
OPTION = re.compile(r"--?[^\W\d][\w.-]*")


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
        self._names = [{found[2] for found in self._pattern.finditer(w) if found[2]} for w in words]
        self.used = set[str]().union(*self._names)
        if unknown := sorted(self.used.difference(names, others)):
            placeholder = "{" + unknown[0] + "}"
            raise ValueError(
                f"the command has {placeholder}, but the parameters are {', '.join(names)}; "
                f"to pass it as it is, write {{{placeholder}}}"
            )

    def check_conditions(self, conditions: Mapping[str, str]) -> None:
        """An argument is dropped whole, so it must hold no value that is still needed."""
        for place, (word, names) in enumerate(zip(self._words, self._names, strict=True)):
            conditional = sorted(names & conditions.keys())
            if conditional and (not place or len({conditions.get(name) for name in names}) > 1):
                raise ValueError(
                    f"{word!r} would be dropped whenever {conditional[0]!r} is inactive; "
                    f"give {{{conditional[0]}}} an argument of its own"
                )
            option = self._option_before(place) if conditional else ""
            if option and not any(_is_named_after(option, name) for name in conditional):
                raise ValueError(
                    f"it is unclear whether {option!r} should be dropped with {word!r} when "
                    f"{conditional[0]!r} is inactive. If so, join them into one argument, or name "
                    "the parameter after the option; if not, move the option elsewhere"
                )

    def _option_before(self, place: int) -> str:
        """The option whose value this argument may be, if there is one."""
        option = self._words[place - 1] if place else ""
        return option if OPTION.fullmatch(option) and self._words[place][:1] != "-" else ""

    def fill(self, values: Mapping[str, object]) -> list[str]:
        """An argument whose parameter is inactive is dropped, with the option that it follows."""

        def replace(found: re.Match[str]) -> str:
            return found[1] or as_text(values[found[2]])

        words: list[str] = []
        for place, (word, names) in enumerate(zip(self._words, self._names, strict=True)):
            if names <= values.keys():
                words.append(self._pattern.sub(replace, word))
            elif self._option_before(place):
                words.pop()
        return words


def _is_named_after(option: str, name: str) -> bool:
    """As --decay, --cache-decay and -d are after decay."""
    option, name = (re.sub(r"[\W_]", "", text).casefold() for text in (option, name))
    return name in option or name.startswith(option)
