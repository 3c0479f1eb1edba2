"""A tuner's history of format 1, which was rows of a ticket, a loss and positions, end to end."""

from bcofast.storage.archive import Tree
from bcofast.tuning._codec import Codec
from bcofast.tuning._history import History, layout_of
from bcofast.tuning._space import Space


def tuner_history(tree: Tree) -> Tree | None:
    if tree["history"] is None:
        return None
    space = Space.from_tree(tree)
    history = History(space)
    params, rows = Codec(space).params, tree["history"].reshape(-1, 2 + space.size)
    told = ([int(row[0]), *params(row[2:]).values(), float(row[1]), None, None] for row in rows)
    try:
        history.extend(layout_of(False, (), space.parameters, ()), told)
    except ValueError as error:
        raise ValueError(f"the saved history contradicts the parameters: {error}") from None
    return history.to_tree()
