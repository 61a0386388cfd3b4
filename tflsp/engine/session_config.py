"""The configuration with which graphs are run."""

from tflsp.syntax.schema import Proto, protos


def unoptimized_config() -> Proto:
    """Return a `ConfigProto` under which no optimizer rewrites a graph or a function."""
    config = protos.ConfigProto(allow_soft_placement=True)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = protos.OptimizerOptions.L0
    return config
