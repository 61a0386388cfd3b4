- id: tflsp-check
  name: tflsp check
  description: Report the faults that TensorFlow would find in graph files.
  entry: tflsp check
  language: python
  files: (?i)(\.(pbtxt|txtpb|textproto|graphdef)|(^|/)saved_model\.pb)$
  # One process checks all files with one TensorFlow worker.
  require_serial: true
