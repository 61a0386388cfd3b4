"""How a long job tells its progress."""

from collections.abc import Callable

# Called with (step, done, total). Raise to cancel.
Progress = Callable[[str, int, int], None]


def no_progress(step: str, done: int, total: int) -> None:
    """The `Progress` of a caller that shows none."""
