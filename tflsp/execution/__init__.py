"""Running a graph: the runner, its inputs, and the guard on what may run."""
