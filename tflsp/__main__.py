from tflsp.cli import run

run()
