-- A submission as the fields of Slurm's `job_desc`.
local import = ...
local constants, request = import "slurm_constants", import "slurm_request"
local filter, levels = import "slurm_filter", import "slurm_levels"

local view = {}

-- The labels that `sbatch`'s options set, by field.
view.LABELS = { comment = "comment", admin_comment = "admin-comment", qos = "qos", mail_user = "mail-user" }

-- Slurm's other names for some fields.
view.ALIASES = { gres = "tres_per_node", oversubscribe = "shared", het_job_offset = "pack_job_offset" }

local DEPENDENCIES = { ["after-success"] = "afterok", ["after-failure"] = "afternotok", ["after-start"] = "after" }

-- What each field that is a number reads as when it is not set. The others read as nil.
view.UNSET = {}
for value, fields in pairs {
  [0] = [[argc begin_time bitflags boards_per_node end_time immediate ntasks_per_board
    pack_job_offset sockets_per_board spank_job_env_size]],
  [constants.NO_VAL16] = [[contiguous core_spec cores_per_socket cpus_per_task mail_type
    ntasks_per_core ntasks_per_gpu ntasks_per_node ntasks_per_socket ntasks_per_tres pn_min_cpus
    reboot requeue segment_size shared sockets_per_node thread_spec threads_per_core]],
  [constants.NO_VAL] = [[cpu_freq_gov cpu_freq_max cpu_freq_min delay_boot max_cpus max_nodes
    min_cpus min_nodes nice num_tasks pn_min_tmp_disk priority req_switch site_factor time_limit
    time_min wait4switch]],
  [constants.NO_VAL64] = "pn_min_memory",
  [false] = "cron_job",
} do
  for field in fields:gmatch("%S+") do
    view.UNSET[field] = value
  end
end

local function unless_empty(text)
  return text ~= "" and text or nil
end

local function listed(counts, format, is_wanted)
  local items = {}
  for _, level in ipairs(levels.sorted(counts)) do
    items[#items + 1] = is_wanted(level) and format:format(level, counts[level]) or nil
  end
  return unless_empty(table.concat(items, ","))
end

-- A batch script's directives, raised until its tasks times their CPUs are all that it can take. Any
-- other job is one task on each node that it names.
local function add_tasks(fields, script, most)
  local terms = script or {}
  local nodes, cpus = most.nodes or 1, most.per_node.core or 1
  if most.is_loose then
    nodes, cpus = 1, most.total.core or 1
  end
  local on_a_node = math.ceil(math.max(terms.tasks or 1, 1) / nodes)
  local each_task = math.max(terms.cores_per_task or 1, math.ceil(cpus / on_a_node))
  fields.cpus_per_task = (terms.cores_per_task or each_task > 1) and each_task or nil
  fields.ntasks_per_node = terms.tasks_per_node and math.max(terms.tasks_per_node, on_a_node)
  local is_implied = not script and most.total.core and (most.nodes or 1) > 1
  fields.num_tasks = (terms.tasks or is_implied) and on_a_node * nodes or nil
end

local function add_size(fields, job, shape)
  local most = request.most(job, shape)
  fields.min_nodes, fields.max_nodes = most.nodes, not most.is_loose and most.nodes or nil
  fields.min_cpus, fields.pn_min_cpus = most.total.core or 1, most.per_node.core
  add_tasks(fields, job.script, most)
  fields.pn_min_memory, fields.min_mem_per_node = most.per_node.memory_mib, most.per_node.memory_mib
  fields.min_mem_per_cpu = job.script and job.script.mib_per_core
  local function is_device(level)
    return level ~= "core" and level ~= "memory_mib" and not most.licences[level]
  end
  fields.tres_per_node = listed(most.per_node, "gres/%s:%d", is_device)
  local named = job.most.total.node or most.is_loose and 1 or most.nodes
  fields.tres_per_job = listed(most.total, "gres/%s:%d", function(level)
    return is_device(level) and most.total[level] > most.per_node[level] * named
  end)
  fields.licenses = listed(most.licences, "%s:%d", function() return true end)
  fields.shared = request.takes_whole_nodes(job) and 0 or nil
  filter.add_choices(fields, job.request)
end

local function add_command(fields, job)
  fields.argc, fields.argv = #job.command, {}
  for i, word in ipairs(job.command) do
    fields.argv[i - 1] = word
  end
  -- A policy is not shown a script's text. This is what `sbatch --wrap` would make of the command.
  fields.script = "#!/bin/sh\n" .. table.concat(job.command, " ") .. "\n"
  local after = {}
  for i, dependency in ipairs(job.after) do
    after[i] = ("%s:%d"):format(DEPENDENCIES[dependency.kind] or "afterany", dependency.job)
  end
  fields.dependency = unless_empty(table.concat(after, ","))
end

-- The fields that have a value. `is_given` has those keys of the job that the user gave.
function view.fields(job, shape, is_given)
  local fields = {
    user_id = job.uid,
    group_id = job.gid,
    user_name = job.user,
    name = unless_empty(job.name),
    work_dir = job.folder,
    array_inx = job.array,
    begin_time = job.at or job.begin,
    account = is_given.project and unless_empty(job.project) or nil,
    default_account = not is_given.project and unless_empty(job.project) or nil,
    partition = (is_given.queue or job.queue ~= "default") and job.queue or nil,
    time_limit = is_given.walltime and math.ceil(job.walltime / 60) or nil,
    priority = job.hold and 0 or nil,
    nice = job.priority ~= 0 and constants.NICE_OFFSET - job.priority or nil,
    min_cpus = 1,
  }
  for field, label in pairs(view.LABELS) do
    fields[field] = job.labels[label]
  end
  add_command(fields, job)
  if is_given.request then
    add_size(fields, job, shape)
  end
  return fields
end

return view
