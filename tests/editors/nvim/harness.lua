--- Runs the scenarios of one file in this Neovim, and writes each one's failure, or "", as JSON.
local M = { messages = {}, answers = {}, prompts = {} }

local patience_ms = 60000
local scenarios = {}

vim.notify = function(message)
  table.insert(M.messages, message)
end

vim.ui.input = function(options, on_answer)
  table.insert(M.prompts, options)
  on_answer(table.remove(M.answers, 1))
end

vim.ui.select = function(items, options, on_choice)
  local labels = vim.tbl_map(options.format_item, items)
  local wanted = table.remove(M.answers, 1)
  for index, label in ipairs(labels) do
    if label:find(wanted) then
      return on_choice(items[index], index)
    end
  end
  table.insert(M.messages, ("no choice matches %s: %s"):format(wanted, vim.inspect(labels)))
end

function M.scenario(name, steps)
  table.insert(scenarios, { name = name, steps = steps })
end

function M.equal(actual, expected)
  if not vim.deep_equal(actual, expected) then
    error(("expected %s, got %s"):format(vim.inspect(expected), vim.inspect(actual)), 2)
  end
end

function M.contains(text, part)
  if not text:find(part, 1, true) then
    error(("%s is not in %s"):format(part, text), 2)
  end
end

function M.eventually(condition)
  local result
  vim.wait(patience_ms, function()
    result = condition()
    return result and true or table.concat(M.messages):find("internal error") ~= nil
  end, 20)
  -- One fault usually fails many scenarios, which need not each wait as long.
  patience_ms = result and patience_ms or 3000
  return result or error("timed out; messages: " .. vim.inspect(M.messages), 2)
end

function M.told(part)
  return M.eventually(function()
    return vim.iter(M.messages):find(function(message)
      return message:find(part, 1, true)
    end)
  end)
end

function M.text(buffer)
  return table.concat(vim.api.nvim_buf_get_lines(buffer or 0, 0, -1, true), "\n")
end

--- Wait until the diagnostics of the buffer's present text are complete.
function M.analysed()
  local buffer = vim.api.nvim_get_current_buf()
  M.eventually(function()
    local status = vim.b.tflsp_status or {}
    return status.worker == "ready" and status.version == vim.lsp.util.buf_versions[buffer]
  end)
end

function M.open(path)
  vim.cmd.edit(vim.fn.fnameescape(path))
  M.analysed()
end

--- Put the cursor on the last character but one of `text`, after `anchor` if that is given.
function M.go_to(text, anchor)
  vim.fn.cursor(1, 1)
  for _, literal in ipairs({ anchor or "", text }) do
    assert(literal == "" or vim.fn.search("\\C\\V" .. literal, "ceW") > 0, literal .. " is absent")
  end
  vim.cmd.normal({ "h", bang = true })
end

function M.hover()
  vim.lsp.buf.hover()
  local window = M.eventually(function()
    local id = vim.b.lsp_floating_preview
    return id and vim.api.nvim_win_is_valid(id) and id
  end)
  local text = M.text(vim.api.nvim_win_get_buf(window))
  vim.api.nvim_win_close(window, true)
  return text
end

--- The text under each error, by its code.
function M.errors()
  local found = {}
  for _, d in ipairs(vim.diagnostic.get(0, { severity = vim.diagnostic.severity.ERROR })) do
    found[d.code] = vim.api.nvim_buf_get_text(0, d.lnum, d.col, d.end_lnum, d.end_col, {})[1]
  end
  return found
end

--- Run `action`, and return the text before and after the edit that it brings.
function M.edited_by(action)
  -- Only typed keys end an undo block.
  vim.cmd("let &undolevels = &undolevels")
  local before, tick = M.text(), vim.b.changedtick
  action()
  M.eventually(function()
    return vim.b.changedtick ~= tick
  end)
  return before, M.text()
end

--- Choose the code action whose title matches, and answer its prompts.
function M.code_action(title, ...)
  M.answers = { title, ... }
  return M.edited_by(vim.lsp.buf.code_action)
end

--- The text of the result window that a command opens.
function M.shown_by(command, title)
  vim.cmd(command)
  return M.text(M.eventually(function()
    return vim.fn.bufexists("tflsp://" .. title) == 1 and vim.fn.bufnr("tflsp://" .. title)
  end))
end

--- Each entry that a command puts in the quickfix list: its text, and the text at its place.
function M.quickfix_of(command)
  local id = vim.fn.getqflist({ id = 0 }).id
  vim.cmd(command)
  M.eventually(function()
    return vim.fn.getqflist({ id = 0 }).id ~= id
  end)
  return vim.tbl_map(function(item)
    vim.fn.bufload(item.bufnr)
    local line = vim.fn.getbufoneline(item.bufnr, item.lnum)
    return { item.text, line:sub(item.col, item.end_col - 1) }
  end, vim.fn.getqflist())
end

--- The page that a command hands to the browser.
function M.page_of(command)
  local opened
  vim.ui.open = function(path)
    opened = path
  end
  vim.cmd(command)
  return vim.fn.readblob(M.eventually(function()
    return opened
  end))
end

function M.run()
  local failures = {}
  for _, scenario in ipairs(scenarios) do
    M.messages, M.answers, M.prompts = {}, {}, {}
    local passed, failure = xpcall(scenario.steps, debug.traceback)
    failures[scenario.name] = passed and "" or failure
    vim.cmd("silent! cclose | silent! only! | silent! %bwipeout!")
  end
  vim.fn.writefile({ vim.json.encode(failures) }, vim.env.TFLSP_RESULTS)
end

return M
