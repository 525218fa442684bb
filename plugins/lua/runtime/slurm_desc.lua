-- The object `job_desc`, which checks and records what a script assigns to it.
local import = ...
local constants, view = import "slurm_constants", import "slurm_view"

local desc = {}

local MEMORY_FIELDS = { min_mem_per_node = true, min_mem_per_cpu = true, pn_min_memory = true }

local function whole_number(field, value)
  local number = tonumber(value)
  if not number or number < 0 or number ~= number then
    error(("`job_desc.%s` must be a number from 0 up, not %s"):format(field, value), 0)
  end
  return number < 2 ^ 53 and math.floor(number) or number
end

local function text(field, value)
  if type(value) ~= "string" and type(value) ~= "number" then
    error(("`job_desc.%s` must be a string, not %s; \"\" unsets it"):format(field, value), 0)
  end
  return value ~= "" and tostring(value) or nil
end

-- The three fields of memory are one number in Slurm.
local function set_memory(values, field, mib)
  mib = mib ~= constants.NO_VAL64 and mib or nil
  local is_per_cpu = field == "min_mem_per_cpu"
  if mib and mib >= constants.MEM_PER_CPU then
    error("`job_desc.pn_min_memory` cannot hold a size with MEM_PER_CPU; set `min_mem_per_cpu`", 0)
  end
  values.min_mem_per_cpu = is_per_cpu and mib or nil
  values.min_mem_per_node = not is_per_cpu and mib or nil
  values.pn_min_memory = mib and is_per_cpu and mib + constants.MEM_PER_CPU or mib
end

-- Returns the object, a function that reads its fields, and one that gives the set of the changed.
function desc.new(original)
  local values, environment, assigned = {}, {}, {}
  for field, value in pairs(original) do
    values[field] = value
  end
  local function read(field, from)
    field = view.ALIASES[field] or field
    local value = (from or values)[field]
    if field == "environment" then
      return environment
    end
    if value == nil then
      return view.UNSET[field]
    end
    return value
  end
  local function assign(_, field, value)
    field = view.ALIASES[field] or field
    if MEMORY_FIELDS[field] then
      set_memory(values, field, whole_number(field, value))
      assigned.min_mem_per_node, assigned.min_mem_per_cpu = nil, nil
      field = values.min_mem_per_cpu and "min_mem_per_cpu" or "min_mem_per_node"
    else
      values[field] = (view.UNSET[field] and whole_number or text)(field, value)
    end
    assigned[field] = true
  end
  local function changed()
    local is_changed = { environment = next(environment) and true }
    for field in pairs(assigned) do
      is_changed[field] = read(field) ~= read(field, original) or nil
    end
    return is_changed
  end
  local function index(_, field)
    return read(field)
  end
  return setmetatable({}, { __index = index, __newindex = assign }), read, changed
end

return desc
