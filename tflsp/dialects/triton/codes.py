"""The diagnostic codes of Triton configs."""

from tflsp.dialects.dialect import DiagnosticCode

CONFIG_CODE = "triton-config"
ENSEMBLE_CODE = "triton-ensemble"

_SEVERITY = "error; warning where Triton accepts it, or where a checkout often lacks the file"
CODES = (
    DiagnosticCode(
        code=CONFIG_CODE,
        severity=_SEVERITY,
        meaning="A Triton config breaks one of Triton's rules, or contradicts the model beside it.",
        way_out="Apply the quick fix. See [the rules](check-rules.md#triton).",
        example='backend: "python"\nmax_batch_size: 4\n'
        "dynamic_batching { preferred_batch_size: [ 8 ] }\n",
        file_name="config.pbtxt",
    ),
    DiagnosticCode(
        code=ENSEMBLE_CODE,
        severity=_SEVERITY,
        meaning="The steps of a Triton ensemble do not fit each other, or their models' configs.",
        way_out="Apply the quick fix, or follow the tensor with go to definition.",
        example='platform: "ensemble"\n'
        'ensemble_scheduling { step { model_name: "net" model_version: -1 } }\n',
        file_name="config.pbtxt",
    ),
)
