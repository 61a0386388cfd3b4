"""The tensors that the `saved` fixture writes."""

import numpy as np

MATRIX = np.arange(12, dtype="float32").reshape(6, 2)


VALUES = {
    "matrix": MATRIX,
    "step": np.int64(7),
    "half": np.float16([1.5, np.inf]),
    "flag": np.bool_(True),
    "word": np.array(b"caf\xc3\xa9\0", dtype=object),
    "none": np.zeros([0, 3], "float32"),
}
