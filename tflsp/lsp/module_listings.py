"""The text of StableHLO modules, printed in the background when a hover first asks for it."""

from concurrent.futures import Future, ThreadPoolExecutor, wait

from tflsp.engine.client import Engine
from tflsp.engine.stablehlo import stablehlo_text
from tflsp.errors import TflspError
from tflsp.ide.module_markup import ModuleListing, listing_of
from tflsp.syntax.nodes import Node

# Too short to notice, but enough for a small module to be in its first hover.
_PATIENCE_SECONDS = 0.02
# Each entry keeps its node alive, and a module may hold a model's weights.
_MOST_KEPT = 4


class ModuleListings:
    """Remembers the listings of the last few nodes. A node stays the same until it is edited."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._thread = ThreadPoolExecutor(1, "stablehlo")
        self._listings: dict[Node, Future[ModuleListing | str]] = {}

    def get(self, node: Node) -> ModuleListing | str | None:
        """Return a node's listing, or why it cannot be read; None while it is being printed."""
        if node not in self._listings:
            if len(self._listings) == _MOST_KEPT:
                self._listings.pop(next(iter(self._listings))).cancel()
            self._listings[node] = self._thread.submit(self._print, node)
            wait([self._listings[node]], _PATIENCE_SECONDS)
        future = self._listings[node]
        return future.result() if future.done() else None

    def _print(self, node: Node) -> ModuleListing | str:
        try:
            return listing_of(stablehlo_text(node, self._engine))
        except TflspError as error:
            return str(error)
