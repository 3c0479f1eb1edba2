from typing import Any

class Stateful: ...

def rebuild[S: Stateful](
    kind: type[S], settings: dict[str, Any], state: dict[str, Any], most_bytes: int | None = None
) -> S: ...
