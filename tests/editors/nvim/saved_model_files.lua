--- A SavedModel in text, while the files of its folder change.
local t = require("harness")

local function errors_become(expected)
  t.eventually(function()
    return vim.deep_equal(t.errors(), expected)
  end)
end

t.scenario("errors follow the files of the folder", function()
  t.open("text/saved_model.pbtxt")
  t.equal(vim.diagnostic.get(0), {})
  vim.fn.rename("text/assets/vocabulary.txt", "vocabulary.txt")
  errors_become({ ["missing-asset"] = '"vocabulary.txt"' })
  vim.fn.rename("vocabulary.txt", "text/assets/vocabulary.txt")
  vim.fn.rename("text/variables", "variables")
  errors_become({ ["checkpoint-unreadable"] = "saver_def" })
  vim.fn.rename("variables", "text/variables")
  errors_become({})
end)

t.run()
