-- What the cluster's levels are to Slurm: CPUs, memory, generic resources or licences.
local import = ...
local cluster, contains = import("host").cluster, import("environment").contains

local levels = {}

-- The levels that count CPUs, with how many units make one. The first that a cluster has is written.
local CPUS = { { "core", 1 }, { "cpu", 1 }, { "thread", 1 }, { "millicore", 1000 } }
levels.OF_A_NODE = { core = true, gpu = true, memory_mib = true }

local function is_leaf(level)
  return contains(cluster.leaf_levels(), level)
end

local function units_per_cpu(level)
  for _, known in ipairs(CPUS) do
    if known[1] == level then
      return known[2]
    end
  end
end

-- "core" for a thread and "gpu" for a slice, whatever their names.
function levels.holder(level)
  for _, holder in ipairs { "core", "gpu" } do
    if ("\n" .. cluster.site_text("within." .. holder) .. "\n"):find("\n" .. level .. "\n", 1, true) then
      return holder
    end
  end
end

function levels.is_cpu(level)
  return units_per_cpu(level) ~= nil or levels.holder(level) == "core"
end

-- Whether it only holds other levels, as `socket` does.
function levels.is_container(level)
  return not levels.OF_A_NODE[level] and cluster.capacity(level) > 0 and not is_leaf(level)
end

function levels.is_licence(level)
  if levels.OF_A_NODE[level] or levels.is_cpu(level) then
    return false
  end
  local units = cluster.total_units()
  for _, count in ipairs(units > 0 and cluster.node_counts(level, { { first = 0, last = units - 1 } }) or {}) do
    if count > 0 then
      return false
    end
  end
  return true
end

-- Adds to counts by level, in which all memory is `memory_mib`.
function levels.add(counts, level, count)
  if level == "memory" then
    level, count = "memory_mib", count * 1024
  end
  counts[level] = (counts[level] or 0) + count
end

-- Counts of all levels as a script sees them: all CPUs are `core`, and no unit is counted twice.
function levels.as_in_slurm(counts)
  local seen = {}
  for level, count in pairs(counts) do
    if not levels.is_container(level) and not levels.holder(level) then
      local units = units_per_cpu(level)
      levels.add(seen, units and "core" or level, math.ceil(count / (units or 1)))
    end
  end
  return seen
end

-- The level and the count that ask for so many CPUs.
function levels.of_cpus(cpus)
  for _, known in ipairs(CPUS) do
    if cluster.capacity(known[1]) > 0 then
      return known[1], cpus * known[2]
    end
  end
  return "core", cpus
end

-- The levels, in an order that does not depend on how the table was made.
function levels.sorted(counts)
  local names = {}
  for level, count in pairs(counts) do
    names[#names + 1] = count > 0 and level or nil
  end
  table.sort(names)
  return names
end

return levels
