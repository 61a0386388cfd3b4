import subprocess
import sys

SCRIPT = """
import os
from tflsp.support.streams import take_standard_streams
incoming, outgoing = take_standard_streams()
os.write(1, b"noise" + os.read(0, 9))
outgoing.write(incoming.read())
outgoing.flush()
"""


def test_libraries_reach_neither_end_of_the_protocol():
    done = subprocess.run([sys.executable, "-c", SCRIPT], input=b"a\r\n\n", capture_output=True)
    assert (done.stdout, done.stderr) == (b"a\r\n\n", b"noise")
