"""Making and printing constants, with TensorFlow as the judge."""

import numpy as np
import pytest

from tflsp.graph.attr_values import python_dtype
from tflsp.graph.tensors import dtype_name, parse_dtype
from tflsp.graph.value_text import value_text
from tflsp.graph.values import make_tensor
from tflsp.syntax.schema import protos

ODD_NANS = np.array([0x7FFFFFFF, 0x7F800001, 0xFFFFFFFF], "u4").view("f4")
QUANTIZED = np.array([1, -2], "i1").view([("qint8", "i1")])


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([0.1, 1e30, -np.inf], "bfloat16"),
        (ODD_NANS, "bfloat16"),
        ([0.1, 60000], "float16"),
        ([1, 2], "complex64"),
        (np.array([2.0]), "int32"),
        ([0, 255], "uint8"),
        ([], "string"),
        (QUANTIZED, None),
        (QUANTIZED, "qint8"),
    ],
)
def test_a_constant_is_tensorflows(tf, values, dtype):
    expected = tf.make_tensor_proto(values, dtype)
    made = make_tensor(values, dtype and parse_dtype(dtype)).SerializeToString()
    ours, theirs = tf.make_ndarray(type(expected).FromString(made)), tf.make_ndarray(expected)
    assert (ours.dtype, str(ours.tolist())) == (theirs.dtype, str(theirs.tolist()))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (0.5, "int32"),
        (np.nan, "int32"),
        (2**40, "int32"),
        (-1, "uint32"),
        (300, "quint8"),
        (2, "bool"),
        (1j, "float32"),
        (70000.0, "float16"),
        (1e39, "bfloat16"),
        ("1", "int32"),
        (1, "string"),
    ],
)
def test_a_value_that_the_dtype_cannot_hold_is_refused(value, dtype):
    with pytest.raises(ValueError, match=f"cannot be {dtype}"):
        make_tensor(value, parse_dtype(dtype))


def test_numpys_boolean_is_a_dtype():
    assert dtype_name(python_dtype(np.bool_)) == "bool"


def test_a_long_string_is_cut_between_characters():
    assert value_text(protos.AttrValue(s=("模" * 30).encode())) == f'"{"模" * 26}"…'
    assert value_text(protos.AttrValue(s="模".encode()[:2])) == r'"\346\250"'
