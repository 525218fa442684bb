-- Lets a script for Slurm load though it asks for modules and log files, which it cannot have. It gets
-- stand-ins that fail when they are used, so a rule that needs one refuses the job.
local import = ...
local host = import "host"

local stand_ins = {}

local function stand_in(fail)
  local metatable = {}
  for event in ("index newindex call pairs len concat"):gmatch("%S+") do
    metatable["__" .. event] = fail
  end
  return setmetatable({}, metatable)
end

-- A module may be there to set globals. If they read as nil, a rule might be passed over.
local function guard(globals, module)
  local is_assigned = {}
  local function index(_, name)
    if not is_assigned[name] then
      error(("`%s` is not set, and may be from the module `%s`; paste that into the script"):format(name, module), 0)
    end
  end
  local function assign(_, name, value)
    is_assigned[name] = true
    rawset(globals, name, value)
  end
  for name in pairs(globals) do
    is_assigned[name] = true
  end
  setmetatable(globals, { __index = index, __newindex = assign })
end

-- Returns the function to call once the script has loaded.
function stand_ins.allow(globals)
  local is_loading, require, open = true, globals.require, globals.io.open
  function globals.require(module)
    -- A script that catches the error has another way. A module that comes late may replace a rule.
    local is_caught = (debug.getinfo(2, "f") or {}).func == pcall
    if not is_loading or is_caught or rawget(globals, "slurm_job_submit") then
      return require()
    end
    if not getmetatable(globals) then
      guard(globals, module)
    end
    host.notes.log("warning", ("the module `%s` is not available; using it will fail"):format(module))
    return stand_in(function()
      error(("the module `%s` is not available; paste it into the script"):format(module), 0)
    end)
  end
  function globals.io.open(_, mode)
    -- Whether a file that is to be read exists may itself decide a rule.
    return is_loading and tostring(mode):match("^[wa]") and stand_in(open) or open()
  end
  return function()
    is_loading = false
  end
end

return stand_ins
