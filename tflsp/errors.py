"""The errors that reach users."""

from typing import Any


class TflspError(Exception):
    """Bad input or a failed job. The message says what happened and what to do."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the class and the message, and nothing else."""
        # By default `__init__` would get the message, but a subclass takes other arguments. A
        # `multiprocessing.Pool` waits for ever for an error that it cannot rebuild.
        return Exception.__new__, (type(self), *self.args)


class TensorFlowUnavailableError(TflspError):
    """TensorFlow is not installed, or does not load."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"TensorFlow cannot be used: {cause}. Install tflsp again, in an environment of its "
            "own: run `uv tool install --reinstall .` or "
            "`pipx install --force .` in its repository"
        )
