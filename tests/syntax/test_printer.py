from tflsp.syntax.printer import print_string
from tflsp.syntax.schema import protos


def test_a_string_is_printed_alike_with_every_protobuf():
    assert print_string("é模\0\x1b\x7f\n\"'\\") == r'''"é模\000\033\177\n\"\'\\"'''
    assert print_string("é\0".encode()) == r'"\303\251\000"'


def test_tensorflows_native_parser_reads_every_printed_character(tf):
    text = "".join(map(chr, range(300))) + "模😀"
    _, [[name]] = tf.io.decode_proto(
        [f"name: {print_string(text)}"],
        protos.NodeDef.DESCRIPTOR.full_name,
        ["name"],
        [tf.string],
        message_format="text",
    )
    assert name.numpy()[0].decode() == text
