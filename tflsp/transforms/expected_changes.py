"""What verification must know of the transforms that were run."""

from dataclasses import dataclass, field


@dataclass
class ExpectedChanges:
    """How a transformed graph is meant to differ from its source.

    `former_names` maps a renamed top-level node to its name in the source. `fixed` holds the
    source's inputs that became constants. `input_range` is set if float inputs became 8-bit.
    """

    former_names: dict[str, str] = field(default_factory=dict)
    fixed: dict[str, bool] = field(default_factory=dict)
    input_range: tuple[float, float] | None = None
    is_lossy: bool = False
