"""The limit on how many diagnostics an editor is sent."""

from typing import get_args

from tflsp.checks.diagnostic import Diagnostic, Severity
from tflsp.checks.rule import Rule, RuleExample
from tflsp.graph import examples
from tflsp.graph.places import Place
from tflsp.support.wording import how_many

MOST_DIAGNOSTICS = 1000


def within_limit(ordered: list[Diagnostic]) -> list[Diagnostic]:
    """Return the most severe diagnostics, and one that counts the rest."""
    if len(ordered) <= MOST_DIAGNOSTICS:
        return ordered
    severities = get_args(Severity)
    by_severity = sorted(ordered, key=lambda diagnostic: severities.index(diagnostic.severity))
    left_out = len(ordered) - MOST_DIAGNOSTICS
    message = f"{how_many(left_out, 'more diagnostic')} not shown; `tflsp check` lists them all"
    notice = Diagnostic("too-many-diagnostics", "information", message, Place(None))
    return [*by_severity[:MOST_DIAGNOSTICS], notice]


TOO_MANY_DIAGNOSTICS = Rule(
    code="too-many-diagnostics",
    severity="information, one for the file",
    meaning="An editor is sent the 1,000 most severe diagnostics, and this one counts the rest.",
    way_out="`tflsp check` lists them all.",
    example=RuleExample(
        examples.node("all", "NoOp", *(f"^gone_{number}" for number in range(1200))),
    ),
    checks=(),
)
