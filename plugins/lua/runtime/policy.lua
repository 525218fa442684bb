-- Scripts that are written for slotwise, as docs/lua.md describes them.
local import = ...
local admission, environment = import "admission", import "environment"
local errors, host, json = import "errors", import "host", import "json"

local NAME_BYTES_MAX = 64
local TEXTS = { "name", "summary", "version" }

local function name_after(file)
  local name = file:gsub("%.[Ll][Uu][Aa]$", ""):gsub("[^%w_. -]+", "-"):sub(1, NAME_BYTES_MAX)
  return name == "" and "policy" or name
end

-- The script's `policy.settings`, which leaves the defaults in the description.
local function settings_function(description, chosen)
  return function(defaults)
    if type(defaults) ~= "table" or #defaults > 0 then
      error("`policy.settings` takes a table of defaults, such as { depth = 10 }", 0)
    elseif description.settings then
      error("`policy.settings` was called before; declare all settings in one call", 0)
    elseif defaults.use ~= nil or defaults.digest ~= nil then
      error("a setting cannot be named `use` or `digest`", 0)
    end
    description.settings = {}
    local settings = {}
    for key, default in pairs(defaults) do
      -- An empty table may be meant as a list or not, and the host takes any value for a null.
      local is_empty = type(default) == "table" and next(default) == nil
      description.settings[key] = is_empty and json.null or json.decode(json.encode(default))
      settings[key] = default
      if chosen[key] ~= nil then
        settings[key] = chosen[key]
      end
    end
    return settings
  end
end

-- The script's `policy`. It checks each assignment, so that a misspelt hook is not passed over.
local function policy_table(fields)
  local types = { shortcuts = "table" }
  for _, key in ipairs(TEXTS) do
    types[key] = "string"
  end
  for _, hook in ipairs(host.hooks) do
    types[hook] = "function"
  end
  local function assign(_, key, value)
    if key == "settings" then
      error("`policy.settings` is a function; write `local settings = policy.settings { ... }`", 0)
    elseif not types[key] then
      local known = table.concat(TEXTS, ", ") .. ", shortcuts, " .. table.concat(host.hooks, ", ")
      error(("`policy` has no `%s`; expected one of %s"):format(key, known), 0)
    elseif type(value) ~= types[key] then
      error(("`policy.%s` must be a %s, not %s"):format(key, types[key], type(value)), 0)
    end
    fields[key] = value
  end
  return setmetatable({}, { __index = fields, __newindex = assign })
end

local function hooks_among(fields)
  local hooks = {}
  for _, hook in ipairs(host.hooks) do
    hooks[hook] = fields[hook] and function(...)
      return errors.call(fields[hook], ...)
    end
  end
  hooks.admit = hooks.admit and admission.hook(hooks.admit)
  return hooks
end

-- The host gives the key "node" as a plain number, though it is an index.
local function job_numbers(jobs, key)
  local numbers = host.cluster.job_numbers(jobs, key)
  for i = 1, key == "node" and #jobs or 0 do
    numbers[i] = numbers[i] and math.tointeger(numbers[i] + 1)
  end
  return numbers
end

-- Returns the script's description, and its function for each hook.
local function load_script(script, chosen)
  local description, globals = {}, environment.new()
  local fields = { name = name_after(script.file), settings = settings_function(description, chosen or {}) }
  local policy = policy_table(fields)
  globals.policy, globals.json = policy, { encode = json.encode, decode = json.decode }
  for _, name in ipairs { "cluster", "notes", "board", "vacancy" } do
    globals[name] = environment.copy(host[name])
  end
  globals.cluster.job_numbers = job_numbers
  environment.run(script, globals)
  local hooks = hooks_among(fields)
  if globals.slurm_job_submit then
    error(('%s is written for Slurm; name it as { use = "job-submit", script = "..." }'):format(script.file), 0)
  elseif globals.policy ~= policy or not next(hooks) then
    error(script.file .. " defines no hook; add one to the global `policy`, as in `function policy.order(jobs)`", 0)
  end
  for _, key in ipairs(TEXTS) do
    description[key] = fields[key]
  end
  description.shortcuts = fields.shortcuts and next(fields.shortcuts) and fields.shortcuts
  return description, hooks
end

return { load = load_script }
