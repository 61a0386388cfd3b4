"""The graph transforms, with their grammar and the pipeline that runs them."""
