--- `:Tflsp diff`: the changes in the quickfix list.
local server = require("tflsp.server")
local ui = require("tflsp.ui")

local M = {}

local function quickfix_items(changes, encoding)
  local locations = {}
  for index, change in ipairs(changes) do
    locations[index] = { uri = change.location.uri, range = change.location.range, index = index }
  end
  -- Neovim sorts them by file, which would part a removal from the change that explains it.
  local items = {}
  for _, item in ipairs(vim.lsp.util.locations_to_items(locations, encoding)) do
    local index = item.user_data.index
    item.text, item.user_data = changes[index].message, { kind = changes[index].kind }
    items[index] = item
  end
  return items
end

function M.run(buffer, path, flags)
  if path ~= "" and flags.revision then
    return ui.error("name a file or a --revision, not both")
  end
  local argument = {
    other = path ~= "" and ui.uri_of(path) or nil,
    revision = path == "" and (flags.revision or "HEAD") or nil,
    ignoreLibrary = flags["ignore-library"],
    ignoreDefaults = flags["ignore-defaults"],
  }
  server.execute(buffer, "diff", argument, function(diff, client)
    vim.fn.setqflist({}, " ", {
      title = "tflsp: changes since " .. (argument.revision or path),
      items = quickfix_items(diff.changes, client.offset_encoding),
    })
    ui.close_result()
    vim.cmd("botright cwindow")
    local count = ui.counted(#diff.changes + diff.omitted, "difference")
    local cut = diff.omitted > 0 and ("; the list holds the first %d"):format(#diff.changes) or ""
    ui.info(diff.equal and "Graphs are equal." or count .. cut)
  end)
end

return M
