-- What a script has assigned to `job_desc`, as changes to the submission.
local import = ...
local cluster = import("host").cluster
local constants, request, view = import "slurm_constants", import "slurm_request", import "slurm_view"
local filter, levels = import "slurm_filter", import "slurm_levels"

local changes = {}

-- The walltime that stands for no limit.
local YEAR = 365 * 86400

-- Has each node give an even part, so that a field about one node has something to change.
local function spread(shape, job, nodes)
  if cluster.capacity("node") == 0 then
    return false
  end
  local before = shape.nodes
  shape.is_spread = true
  shape.nodes = nodes or before or math.max(job.nodes, 1)
  for level, count in pairs(not before and shape.each or {}) do
    shape.each[level] = math.ceil(count / shape.nodes)
  end
  return true
end

local function counts_memory()
  return cluster.capacity("memory") + cluster.capacity("memory_mib") > 0
end

-- Reads a list such as `gres/gpu:2,mic`. It is nil if an item has a type, as `gpu:a100:2` does.
local function read_list(text)
  local counts = {}
  for item in (text or ""):gmatch("[^,]+") do
    local name, count = item:gsub("^gres[/:]", ""):match("^([%w_]+)[:=*]?(%d*)$")
    if not name then
      return nil
    end
    counts[name] = (counts[name] or 0) + (tonumber(count) or 1)
  end
  return counts
end

local function set_cpus(shape, cpus)
  for level in pairs(shape.each) do
    shape.each[level] = not levels.is_cpu(level) and shape.each[level] or nil
  end
  shape.each.core = cpus
end

local function set_tasks(_, job, shape, read, is_changed)
  local function given(field)
    return read(field) ~= view.UNSET[field] and read(field) or nil
  end
  if is_changed.ntasks_per_node or is_changed.pn_min_cpus then
    spread(shape, job)
  end
  local tasks = given "num_tasks" and read "num_tasks" / (shape.nodes or 1) or 1
  -- With fewer tasks than nodes, each node gives a part of a task's CPUs.
  tasks = tasks > 1 and math.ceil(tasks) or tasks
  tasks = is_changed.ntasks_per_node and given "ntasks_per_node" or tasks
  local least = is_changed.pn_min_cpus and given "pn_min_cpus" or 1
  set_cpus(shape, math.max(math.ceil(tasks * (given "cpus_per_task" or 1)), least))
end

local function set_memory(mib, job, shape)
  if not counts_memory() then
    return false
  end
  local has_nodes = mib and spread(shape, job)
  -- Slurm takes 0 for all of a node's memory.
  if mib == 0 and not has_nodes then
    return false
  end
  shape.each.memory_mib, shape.is_exclusive = mib, shape.is_exclusive or mib == 0
end

local function set_devices(text, job, shape, is_per_node)
  local counts = read_list(text)
  if not counts then
    return false
  elseif is_per_node and next(counts) then
    spread(shape, job)
  end
  local kept = {}
  for level, count in pairs(shape.each) do
    kept[level] = (level == "memory_mib" or levels.is_cpu(level)) and count or nil
  end
  for level, count in pairs(counts) do
    kept[level] = is_per_node and count or math.ceil(count / (shape.nodes or 1))
  end
  shape.each = kept
end

-- Each takes the value, which is nil for unset, the job, its shape, a function that reads a field,
-- and the set of the changed fields. It returns false if it cannot do as asked. Later ones build on
-- what earlier ones did.
local SETTERS = {
  { "name", function(name, job) job.name = name or "" end },
  { "account", function(account, job) job.project = account or "" end },
  { "partition", function(partitions, job)
    job.queue = partitions and partitions:match("[^,]+") or "default"
    return not (partitions or ""):find(",")
  end },
  { "time_limit", function(minutes, job)
    local is_endless = minutes == 0 or minutes == constants.INFINITE
    job.walltime = is_endless and YEAR or minutes and minutes * 60 or job.walltime
    return minutes ~= nil
  end },
  { "begin_time", function(time, job)
    local is_past = not time or time <= cluster.now()
    -- A reservation that begins no sooner is left as it is. The host refuses any other.
    if job.at and (is_past or time <= job.at) then
      return
    end
    -- An amendment cannot unset it.
    job.begin = not is_past and time or job.begin and math.min(job.begin, cluster.now())
  end },
  { "nice", function(nice, job) job.priority = nice and constants.NICE_OFFSET - nice or 0 end },
  { "priority", function(priority, job)
    job.hold = priority == 0
    job.priority = priority and priority > 0 and math.min(priority, 0x7fffffff) or job.priority
  end },
}
for _, field in ipairs { "comment", "admin_comment", "qos", "mail_user" } do
  SETTERS[#SETTERS + 1] = { field, function(text, job) job.labels[view.LABELS[field]] = text end }
end

-- The same, for the fields that change the shape.
local SIZE_SETTERS = {
  { "min_nodes", function(nodes, job, shape) return nodes ~= nil and spread(shape, job, nodes) end },
  { "max_nodes", function(most, job, shape)
    -- Each unit of a request that names no nodes may be on another one.
    local possible = math.max(shape.nodes or job.units, job.most.total.node or 0)
    return possible <= (most or math.huge) or spread(shape, job, math.min(most, shape.nodes or math.max(job.nodes, 1)))
  end },
  { "shared", function(shared, job, shape)
    if shared == 0 and not spread(shape, job) then
      return false
    elseif shared ~= 0 and not next(shape.each) then
      shape.each.core = request.footprint(job).each.core
    end
    shape.is_exclusive = shared == 0
    return not shared or shared <= constants.JOB_SHARED_OK
  end },
  { "num_tasks", set_tasks },
  { "ntasks_per_node", set_tasks },
  { "cpus_per_task", set_tasks },
  { "pn_min_cpus", set_tasks },
  { "min_cpus", function(cpus, _, shape) set_cpus(shape, math.ceil((cpus or 1) / (shape.nodes or 1))) end },
  { "min_mem_per_node", set_memory },
  { "min_mem_per_cpu", function(mib, job, shape)
    if counts_memory() then
      spread(shape, job)
    end
    local cores = levels.as_in_slurm(shape.each).core or request.footprint(job).each.core or 1
    return set_memory(mib and mib * cores, job, shape)
  end },
  { "tres_per_job", function(text, job, shape) return set_devices(text, job, shape, false) end },
  { "tres_per_node", function(text, job, shape) return set_devices(text, job, shape, true) end },
  { "licenses", function(text, _, shape)
    shape.licences = read_list(text) or shape.licences
    return read_list(text) ~= nil
  end },
}

-- The kind of level that each field has a say in.
local KINDS = {
  num_tasks = "cpus", ntasks_per_node = "cpus", cpus_per_task = "cpus", pn_min_cpus = "cpus", min_cpus = "cpus",
  min_mem_per_node = "memory", min_mem_per_cpu = "memory", tres_per_job = "devices", tres_per_node = "devices",
}

local function kind_of(level)
  return level == "memory_mib" and "memory" or levels.is_cpu(level) and "cpus" or "devices"
end

-- A whole node gives all that it has. So a job that the script allows less must share its nodes, and
-- one that it allows more already has it.
local function settle_whole_nodes(shape, job, asked, is_set)
  local is_cut = false
  for level, count in pairs(request.most(job, asked).per_node) do
    local kind = kind_of(level)
    local allowed = shape.each[level] or kind == "memory" and math.huge or 0
    is_cut = is_cut or is_set[kind] and allowed < count and (kind ~= "memory" or allowed > 0)
  end
  is_set.cpus = is_set.cpus and is_cut
  local each = {}
  for level, count in pairs(is_cut and request.footprint(job).each or asked.each) do
    each[level] = not is_set[kind_of(level)] and count or nil
  end
  for level, count in pairs(shape.each) do
    each[level] = is_set[kind_of(level)] and count or each[level]
  end
  shape.each, shape.is_exclusive = each, not is_cut
end

local function resize(job, shape, follow, is_changed)
  local asked, is_set = request.read(job), {}
  for _, field in ipairs(follow(SIZE_SETTERS)) do
    is_set[KINDS[field] or field] = true
  end
  if asked.is_exclusive and not is_changed.shared then
    settle_whole_nodes(shape, job, asked, is_set)
  end
  -- A rough shape may be the same as before, while its request could take more.
  local is_bounded = is_set.cpus or is_set.memory or is_set.devices or is_set.min_nodes
    or is_set.max_nodes and shape.is_spread
  if request.write(shape) ~= request.write(asked) or shape.is_rough and is_bounded then
    -- A node with nothing named in it would be taken whole.
    if not shape.is_exclusive and #levels.sorted(shape.each) == 0 and (shape.nodes or not next(shape.licences)) then
      shape.each.core = 1
    end
    job.request = request.write(shape)
  end
end

-- Changes the job by the fields in `is_changed`, and returns those that it could not follow.
function changes.apply(job, shape, read, is_changed)
  local original, is_followed = job.request, { features = true }
  local function follow(setters)
    local followed = {}
    for _, setter in ipairs(setters) do
      local field, set = table.unpack(setter)
      if is_changed[field] then
        local value = read(field) ~= view.UNSET[field] and read(field) or nil
        is_followed[field] = set(value, job, shape, read, is_changed) ~= false
        followed[#followed + 1] = is_followed[field] and field or nil
      end
    end
    return followed
  end
  follow(SETTERS)
  -- Writing an unknown shape back would put another job in the place of the one that was asked for.
  if not shape.is_unknown and next(is_changed) then
    resize(job, shape, follow, is_changed)
  end
  if is_changed.features then
    job.request = filter.with_features(job.request, read "features", original)
  end
  local lost = {}
  for field in pairs(is_changed) do
    lost[#lost + 1] = not is_followed[field] and field or nil
  end
  table.sort(lost)
  return lost
end

return changes
