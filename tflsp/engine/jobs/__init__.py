"""What the worker can be asked to do. Only these modules touch TensorFlow's runtime."""
