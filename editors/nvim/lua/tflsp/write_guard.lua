--- Keeps Neovim's own writing, which `:noautocmd write!` reaches, from putting stand-ins in a file.
---
--- An abridged buffer has a 'fileencoding' that does not exist. Neovim then writes to a temporary
--- file and asks 'charconvert' to make the real one, and `!` does not override its refusal.
local ui = require("tflsp.ui")

local M = {}

local ENCODING = "abridged"
local CONVERTER = "v:lua.require'tflsp.write_guard'.convert()"

local users_converter = ""

function M.protect(buffer)
  vim.bo[buffer].fileencoding = ENCODING
  if vim.o.charconvert ~= CONVERTER then
    users_converter, vim.o.charconvert = vim.o.charconvert, CONVERTER
  end
end

--- Whether a buffer has the encoding of abridged text, which a swap file keeps too.
function M.is_marked(buffer)
  return vim.bo[buffer].fileencoding == ENCODING
end

--- The 'charconvert' function. It returns true for a failure.
function M.convert()
  local from, to = vim.v.fname_in, vim.v.fname_out
  if vim.v.charconvert_to ~= ENCODING and vim.v.charconvert_from ~= ENCODING then
    return users_converter == "" or vim.fn.eval(users_converter)
  end
  -- A filter such as `:%!sort` passes the text through Neovim's folder of temporary files.
  if vim.fs.dirname(from) == vim.fs.dirname(to) then
    return not vim.uv.fs_copyfile(from, to)
  end
  vim.schedule_wrap(ui.warn)("the file is unchanged; abridged text needs :write with autocommands")
  return true
end

return M
