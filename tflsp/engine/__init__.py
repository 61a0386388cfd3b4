"""TensorFlow in a child process."""
