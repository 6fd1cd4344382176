"""Give saved state a format version, so that any later release can read it."""

from collections.abc import Callable
from typing import Any

from ._migrations import to_format_2, to_format_3, to_format_4
from ._typing import State

#: Item k takes a class and its state in format k + 1, and returns that of the next.
MIGRATIONS: list[Callable[[type, State], State]] = [
    to_format_2,
    to_format_3,
    to_format_4,
]
_KEY = "_skclue_format"


def current_format() -> int:
    """Return the version in which state is saved."""
    return len(MIGRATIONS) + 1


class Versioned:
    """Stamps what pickle, joblib and skops save, and checks what they load."""

    def __getstate__(self) -> State:
        return self._to_state() | {_KEY: current_format()}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        version = state.pop(_KEY, 0)
        if not 1 <= version <= current_format():
            advice = (
                "Upgrade skclue." if version else "It predates them all: fit it again."
            )
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, but this "
                f"skclue reads formats 1 to {current_format()}. {advice}"
            )
        for migrate in MIGRATIONS[version - 1 :]:
            state = migrate(type(self), state)
        vars(self).update(self._from_state(state))

    def _to_state(self) -> State:
        """Return the attributes, in terms that name no private class."""
        return dict(vars(self))

    def _from_state(self, state: State) -> dict[str, Any]:
        """Undo `_to_state`."""
        return state
