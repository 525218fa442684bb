-- A request as Slurm thinks of one: some nodes that each give the same, and licences beside them.
--
-- A shape has `filter`, `nodes`, `is_exclusive`, and the counts by level of `each` node and of the
-- `licences`. If `nodes` is nil, the units may be anywhere, and `each` has them all.
-- A shape that `is_rough` only comes near its request, and one that `is_unknown` says nothing of it.
-- `is_spread` marks one whose nodes a change has fixed.
local import = ...
local cluster = import("host").cluster
local filter, levels = import "slurm_filter", import "slurm_levels"

local request = {}

local MIB = { K = 1 / 1024, M = 1, G = 1024, T = 1024 * 1024 }

-- Reads `a=1+b=2`. It is nil if a level, such as `socket`, holds others.
local function read_counts(text)
  local counts = {}
  for term in text:gmatch("[^+]+") do
    local level, count, unit = term:match("^/?([%w_]+)=(%d+)([KMGT]?)$")
    if not level or level == "node" or levels.is_container(level) then
      return nil
    elseif unit == "" then
      levels.add(counts, level, tonumber(count))
    else
      levels.add(counts, "memory_mib", math.ceil(count * MIB[unit]))
    end
  end
  return counts
end

local function read_nodes(text)
  local nodes, rest = text:match("^node=(%d+)(.*)$")
  if not nodes then
    return nil
  end
  local unmarked, marks = rest:gsub("^:exclusive", "")
  local inside, beside = unmarked:match("^/%(([^()]*)%)(.*)$")
  if not inside then
    inside, beside = unmarked:match("^([^+]*)(.*)$")
  end
  local each, licences = read_counts(inside), read_counts(beside)
  for level in pairs(licences or {}) do
    if not levels.is_licence(level) then
      return nil
    end
  end
  local is_exclusive = marks > 0 or inside == ""
  return each and licences
    and { nodes = tonumber(nodes), is_exclusive = is_exclusive, each = each, licences = licences }
end

local function divided(counts, nodes)
  local shape = { nodes = nodes, each = {}, licences = {} }
  for level, count in pairs(counts) do
    if levels.is_licence(level) then
      shape.licences[level] = count
    else
      shape.each[level] = math.ceil(count / (nodes or 1))
    end
  end
  return shape
end

-- The shape of what the job would take from an idle cluster, spread evenly.
function request.footprint(job)
  local counts, joined = {}, {}
  -- Only leaves are counted, so whole cores and GPUs have to be put together again.
  for level, count in pairs(job.counts) do
    local holder = levels.holder(level)
    if holder then
      local blocks, units = cluster.capacity(holder), cluster.capacity(level)
      local whole = count * blocks // units
      joined[holder], count = math.max(joined[holder] or 0, whole), count - whole * units // blocks
    end
    levels.add(counts, level, count)
  end
  for holder, whole in pairs(joined) do
    levels.add(counts, holder, whole)
  end
  local shape = divided(counts, job.nodes > 0 and job.nodes or nil)
  shape.is_rough, shape.is_unknown = true, not next(counts)
  return shape
end

function request.read(job)
  local parts, texts, is_filtered_alike = filter.parts(job.request), {}, true
  for i, part in ipairs(parts) do
    texts[i] = part.text:gsub("%s", "")
    is_filtered_alike = is_filtered_alike and (not part.filter or part.filter == parts[1].filter)
  end
  if not is_filtered_alike then
    return request.footprint(job)
  end
  local text = table.concat(texts, "+")
  local counts = read_counts(text)
  local shape = counts and divided(counts) or read_nodes(text) or request.footprint(job)
  shape.filter = parts[1].filter
  return shape
end

function request.takes_whole_nodes(job)
  for _, part in ipairs(filter.parts(job.request)) do
    if part.text:find("%f[%w_]node%s*=[^/]*$") or part.text:find("%f[%w_]node%s*=[^/]*:exclusive") then
      return true
    end
  end
  return false
end

-- The most that the job can take, as a script sees it: its `total`, what it takes `per_node`, and its
-- `licences`. `nodes` is nil if it names none and one will do.
function request.most(job, shape)
  local most = { total = levels.as_in_slurm(job.most.total), licences = {} }
  most.per_node = levels.as_in_slurm(job.most.per_node)
  -- The host counts no more than the cluster has, but the script should see what was asked for.
  if not shape.is_rough and not next(job.counts) then
    for level, count in pairs(levels.as_in_slurm(shape.each)) do
      most.total[level] = math.max(most.total[level] or 0, count * (shape.nodes or 1))
      most.per_node[level] = math.max(most.per_node[level] or 0, count)
    end
    for level, count in pairs(shape.licences) do
      most.total[level] = count
    end
  end
  for level, count in pairs(most.total) do
    if not most.per_node[level] then
      (levels.OF_A_NODE[level] and most.per_node or most.licences)[level] = count
    end
  end
  local named = job.most.total.node or not shape.is_rough and shape.nodes
  most.is_loose = not named
  most.nodes = (named or job.nodes > 1) and math.max(named or 0, shape.nodes or 0, job.nodes) or nil
  return most
end

local function terms(counts)
  local written = {}
  for i, level in ipairs(levels.sorted(counts)) do
    local count = counts[level]
    if level == "memory_mib" then
      level, count = "memory", count % MIB.G == 0 and count // MIB.G .. "G" or count .. "M"
    elseif level == "core" then
      level, count = levels.of_cpus(count)
    end
    written[i] = level .. "=" .. count
  end
  return written
end

function request.write(shape)
  local prefix, parts = shape.filter and "{" .. shape.filter .. "}/" or "", terms(shape.each)
  if shape.nodes then
    local inside = table.concat(parts, "+")
    local mark = shape.is_exclusive and #parts > 0 and ":exclusive" or ""
    inside = #parts > 1 and "/(" .. inside .. ")" or #parts == 1 and "/" .. inside or ""
    parts = { ("node=%d%s%s"):format(shape.nodes, mark, inside) }
  end
  for i, part in ipairs(parts) do
    parts[i] = prefix .. part
  end
  for _, licence in ipairs(terms(shape.licences)) do
    parts[#parts + 1] = licence
  end
  return table.concat(parts, "+")
end

return request
