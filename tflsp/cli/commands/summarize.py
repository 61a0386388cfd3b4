"""`tflsp summarize`, with the arguments of `summarize_graph`."""

import argparse

from tflsp.analysis.analyzer import analyze
from tflsp.cli.arguments import add_boolean, add_tags
from tflsp.cli.output import escape_controls, escape_line, print_json, say
from tflsp.errors import TflspError
from tflsp.graph.order import execution_order
from tflsp.operations.load import choose_graph, load_graph_file
from tflsp.operations.summarize import summarize


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `tflsp summarize`."""
    parser.add_argument("file", nargs="?", metavar="FILE", help="a graph or a SavedModel folder")
    parser.add_argument("--in_graph", metavar="FILE", help="the same as FILE")
    add_boolean(parser, "--print_structure", "then list every node with its inputs, as they run")
    add_tags(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(args: argparse.Namespace) -> int:
    """Run `tflsp summarize` and return its exit status."""
    if bool(args.file) == bool(args.in_graph):
        raise TflspError("name one graph file\nSee `tflsp summarize --help`.")
    model = load_graph_file(args.file or args.in_graph)
    graph, note = choose_graph(model, args.tags)
    snapshot = analyze(model)
    say(*filter(None, (note, *snapshot.problems)))
    if model.document is not None and model.document.faults:
        say(f"{model.label} is damaged, so the summary may be incomplete; run `tflsp check` on it")
    summary = summarize(snapshot, graph)
    order = execution_order(graph.body)[0] if args.print_structure else []
    if args.format == "json":
        structure = [{"name": node.name, "op": node.op, "inputs": node.inputs} for node in order]
        print_json(summary.to_json() | ({"structure": structure} if args.print_structure else {}))
        return 0
    print(escape_controls(summary.text()) + "\n" * bool(order))
    for node in order:
        line = f"{node.name} ({node.op}): [{', '.join(node.inputs)}]"
        print(escape_line(line))
    return 0
