-- The models of `edited_models.py`, which also judges what is saved here.
local t = require("harness")

local function change_op_and_save()
  t.analysed()
  t.equal(t.errors(), {})
  assert(#t.text() < 1e6)
  vim.cmd([[silent %s/op: "Relu"/op: "Tanh"/]])
  -- In a function, an input names the op's output too.
  vim.cmd("silent %s/:activations:/:y:/e")
  vim.cmd.write()
  t.equal(vim.bo.modified, false)
end

t.scenario("a binary frozen graph of over 100 MB", function()
  vim.cmd.edit("frozen.pb")
  change_op_and_save()
end)

t.scenario("a frozen graph of over 100 MB of text, by the offer", function()
  local question
  vim.api.nvim_list_uis = function()
    return { {} }
  end
  vim.fn.confirm = function(asked)
    question = asked
    return 1
  end
  vim.cmd.edit("frozen.pbtxt")
  t.contains(question, "Open it abridged")
  change_op_and_save()
end)

t.scenario("a Keras export, saved in place and as a new folder", function()
  vim.cmd.edit("export/saved_model.pb")
  change_op_and_save()
  vim.cmd("saveas copy")
  t.eventually(function()
    return vim.fn.expand("%:.") == "copy/saved_model.pb"
  end)
  t.contains(t.text(), 'op: "Tanh"')
end)

t.run()
