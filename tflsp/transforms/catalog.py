"""Every transform. To add one, define it in its family's file and list it here."""

from tflsp.transforms.definition import Transform

TRANSFORMS: list[Transform] = []
