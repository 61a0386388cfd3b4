--- `:checkhealth tflsp`
local M = {}

local TIMEOUT_MS = 60000
local PROBE = 'node { name: "probe" op: "NoOp" }'

--- The server's program with other arguments in place of `serve`.
local function run(command, ...)
  local serve = vim.fn.index(command, "serve")
  local program = vim.list_slice(command, 1, serve > 0 and serve or 1)
  return vim.system(vim.list_extend(program, { ... }), { text = true }):wait(TIMEOUT_MS)
end

local function check_tensorflow(command)
  local graph = vim.fn.tempname() .. ".pbtxt"
  vim.fn.writefile({ PROBE }, graph)
  local result = run(command, "summarize", graph)
  vim.fn.delete(graph)
  if result.code == 0 and result.stderr == "" then
    vim.health.ok("TensorFlow loads")
  else
    vim.health.error("Ops, shapes and checkpoints cannot be checked", vim.trim(result.stderr))
  end
end

local function check_program(server)
  local problem, command = server.why_absent(), server.command()
  if problem then
    vim.health.error((problem:gsub("^.", string.upper)), {
      "Install it in an environment of its own: `uv tool install .` or `pipx install .` in its clone.",
      "If it lies in a virtual environment, name it in `cmd`: :help tflsp-settings",
    })
  elseif command then
    local version = run(command, "--version")
    if version.code ~= 0 then
      return vim.health.error(command[1] .. " does not run", vim.trim(version.stderr))
    end
    vim.health.ok(("%s (%s)"):format(vim.trim(version.stdout), vim.fn.exepath(command[1])))
    check_tensorflow(command)
  end
end

local function list_buffers()
  local clients = vim.lsp.get_clients({ name = "tflsp" })
  if #clients == 0 then
    vim.health.info("The server is not running. It starts with the first .pbtxt file.")
  end
  for _, client in ipairs(clients) do
    for buffer in pairs(client.attached_buffers) do
      local name = vim.fn.fnamemodify(vim.api.nvim_buf_get_name(buffer), ":~:.")
      local status = require("tflsp").status(buffer)
      vim.health.info(("%s: %s"):format(name, status == "" and "syntax checks only" or status))
    end
  end
  vim.health.info("Log: " .. vim.lsp.log.get_filename())
end

function M.check()
  vim.health.start("Installation")
  if vim.fn.has("nvim-0.11") == 0 then
    return vim.health.error("tflsp needs Neovim 0.11 or later")
  end
  if not vim.g.loaded_tflsp then
    vim.health.error("The plugin was not loaded", "See :help tflsp-install")
  end
  check_program(require("tflsp.server"))
  vim.health.start("Open graphs")
  list_buffers()
end

return M
