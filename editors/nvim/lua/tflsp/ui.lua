--- Messages, prompts and result windows.
local M = {}

local function notifier(level)
  return function(message)
    vim.notify("tflsp: " .. message, level)
  end
end

M.info = notifier(vim.log.levels.INFO)
M.warn = notifier(vim.log.levels.WARN)
M.error = notifier(vim.log.levels.ERROR)

function M.counted(count, noun)
  local digits = tostring(count):reverse():gsub("%d%d%d", "%0,")
  return ("%s %s%s"):format((digits:reverse():gsub("^,", "")), noun, count == 1 and "" or "s")
end

function M.uri_of(path)
  return vim.uri_from_fname(vim.fn.fnamemodify(vim.fs.normalize(path), ":p"))
end

--- Ask each question in turn. `on_done` gets the answers, unless the user gives up.
function M.ask(questions, on_done, answers)
  answers = answers or {}
  local question = questions[#answers + 1]
  if not question then
    return on_done(answers)
  end
  local prompt = question.prompt:gsub("[.:%s]+$", "") .. ": "
  vim.ui.input({ prompt = prompt, default = question.default }, function(answer)
    if answer then
      answers[#answers + 1] = answer
      M.ask(questions, on_done, answers)
    end
  end)
end

--- Show text in a read-only split, which replaces an earlier one of that title.
function M.show(title, text, filetype)
  local name = "tflsp://" .. title
  for _, buffer in ipairs(vim.api.nvim_list_bufs()) do
    if vim.api.nvim_buf_get_name(buffer) == name then
      vim.api.nvim_buf_delete(buffer, { force = true })
    end
  end
  local lines = vim.split(text, "\r?\n", { trimempty = true })
  local buffer = vim.api.nvim_create_buf(false, true)
  vim.api.nvim_buf_set_name(buffer, name)
  vim.api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
  vim.bo[buffer].modeline = false
  vim.bo[buffer].modifiable = false
  vim.bo[buffer].bufhidden = "wipe"
  local height = math.max(3, math.min(#lines + 1, math.floor(vim.o.lines / 2)))
  vim.api.nvim_open_win(buffer, true, { split = "below", win = -1, height = height })
  vim.bo[buffer].filetype = filetype or "tflsp"
  vim.keymap.set("n", "q", "<Cmd>close<CR>", { buffer = buffer, nowait = true })
end

return M
