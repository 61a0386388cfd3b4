"""Saves a transform's result, after verifying it if the user asks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tflsp.engine.client import Engine
from tflsp.errors import TflspError
from tflsp.operations.save import why_unloadable
from tflsp.operations.transform import TransformResult


class OutputsDifferError(TflspError):
    """The result does not compute what the original does. The message has the whole report."""


@dataclass(frozen=True)
class VerifyOptions:
    """The values of `--inputs`, `--outputs`, `--checkpoint` and `--tolerance`."""

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    checkpoints: Sequence[str] = ()
    tolerance: float | None = None


def verify_and_save(
    result: TransformResult,
    options: VerifyOptions | None,
    path: str | Path | None = None,
    as_text: bool | None = None,
    report: Callable[[str], None] = lambda line: None,
    engine: Engine | None = None,
) -> None:
    """Verify the result if there are `options`, and then save it if there is a `path`.

    `report` is called with each line for the user. Nothing is written after an error:
    `OutputsDifferError`, or `TflspError` if the graphs cannot be compared.
    """
    if options is not None:
        # This loads NumPy, which most transforms do not need.
        from tflsp.operations.verify import verify

        verification = verify(
            result.source,
            result.model,
            options.inputs,
            options.outputs,
            engine,
            expected=result.expected,
            checkpoints=options.checkpoints,
            tolerance=options.tolerance,
        )
        for line in verification.lines():
            report(f"verify: {line}")
        if not verification.agrees:
            raise OutputsDifferError("\n".join(["verification failed:", *verification.lines()]))
    if path is not None:
        file = result.save(path, as_text)
        report(f"wrote {file}{'' if result.changed else ', with the graph unchanged'}")
        if obstacle := why_unloadable(result.source, file):
            report(obstacle)
