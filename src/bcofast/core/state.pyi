from typing import Any, TypeVar

_S = TypeVar("_S", bound=Stateful)

class Stateful: ...

def rebuild(
    kind: type[_S], settings: dict[str, Any], state: dict[str, Any], most_bytes: int | None = None
) -> _S: ...
