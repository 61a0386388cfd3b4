--- The plugin's public functions. It needs no `setup` call.
return {
  status = require("tflsp.status").text,
}
