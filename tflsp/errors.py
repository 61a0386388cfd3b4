"""The errors that reach users."""


class TflspError(Exception):
    """Bad input or a failed job. The message says what happened and what to do."""


class TensorFlowUnavailableError(TflspError):
    """TensorFlow is not installed, or does not load."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"TensorFlow cannot be used: {cause}. Install tflsp again, in an environment of its "
            "own: run `uv tool install --reinstall .` or "
            "`pipx install --force .` in its repository"
        )
