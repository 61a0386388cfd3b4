"""What the transforms that compute share: matching nodes, constants, and TensorFlow's passes."""
