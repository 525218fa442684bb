-- The policy `job-submit`, which runs a script that was written for Slurm as `admit`.
local import = ...
local admission, environment = import "admission", import "environment"
local errors, host = import "errors", import "host"
local changes, desc = import "slurm_changes", import "slurm_desc"
local library, request, view = import "slurm_library", import "slurm_request", import "slurm_view"
local stand_ins = import "stand_ins"

local DESCRIPTION = {
  name = "job-submit",
  summary = "Runs a job_submit.lua that was written for Slurm",
  settings = { script = "" },
}
local FUNCTIONS = { "slurm_job_submit", "slurm_job_modify" }
-- The fields of `job_desc` that an update of each key of a job sets.
local FIELDS_OF = {
  walltime = "time_limit",
  queue = "partition",
  priority = "nice",
  request = [[min_nodes max_nodes min_cpus pn_min_cpus num_tasks cpus_per_task pn_min_memory
    min_mem_per_node tres_per_node tres_per_job licenses shared req_nodes exc_nodes features]],
}
local ALL_GIVEN = { project = true, queue = true, walltime = true, request = true }

local file, globals
-- What the review in hand has to tell the submitter.
local messages = {}

local function tell(text)
  messages[#messages + 1] = tostring(text):match("^%s*(.*%S)")
end

local function report(what)
  local text = ("%s %s"):format(file, what)
  if not environment.contains(messages, text) then
    tell(text)
    host.notes.log("warning", text)
  end
end

local function set_of(list)
  local set = {}
  for _, item in ipairs(list) do
    set[item] = true
  end
  return set
end

-- Calls one of the script's functions, and amends the job as it asks. Returns its code.
local function call(name, job, shape, fields, ...)
  local job_desc, read, changed = desc.new(fields)
  -- Slurm takes anything but a number for success.
  local code = tonumber((errors.call(globals[name], job_desc, ...))) or 0
  if code == 0 then
    for _, field in ipairs(changes.apply(job, shape, read, changed())) do
      local value = field == "environment" and "" or (" to %s"):format(read(field))
      report(("sets `%s`%s, which slotwise cannot follow"):format(field, value))
    end
  end
  return code
end

-- `job_desc` has only what the update changes, and `job_rec` the job as it is.
local function modify(job, partitions)
  local update, shape = job.update, request.read(job)
  local all, fields = view.fields(job, shape, ALL_GIVEN), { user_id = job.uid, group_id = job.gid }
  for _, key in ipairs(update.keys) do
    for field in (FIELDS_OF[key] or ""):gmatch("%S+") do
      fields[field] = all[field]
    end
  end
  local before = setmetatable(environment.copy(update.before), { __index = job })
  if before.request ~= job.request then
    -- The host has measured only the new request.
    before.most, before.counts, before.nodes = { total = {}, per_node = {} }, {}, 0
  end
  local job_rec = view.fields(before, request.read(before), ALL_GIVEN)
  job_rec.job_id, job_rec.job_state, job_rec.gres = update.job, 0, job_rec.tres_per_node
  setmetatable(job_rec, { __index = view.UNSET })
  return call("slurm_job_modify", job, shape, fields, job_rec, partitions, update.uid)
end

local function submit(job, partitions)
  local shape = request.read(job)
  local fields = view.fields(job, shape, set_of(job.given))
  return call("slurm_job_submit", job, shape, fields, partitions, job.uid)
end

-- An update starts again from what the user first asked for, so it must pass both functions.
local function review(job)
  messages = {}
  local partitions = library.partitions()
  local code = job.update and modify(job, partitions) or 0
  code = code == 0 and submit(job, partitions) or code
  -- The submitter is shown one line.
  local said = table.concat(messages, "\n"):gsub("([.:;!?])%s*\n%s*", "%1 "):gsub("%s*\n%s*", "; ")
  if code ~= 0 then
    return { refuse = said ~= "" and said or ("%s returned %s"):format(file, library.code_text(code)) }
  end
  return said ~= "" and { message = said } or nil
end

local function run(script)
  file, globals = script.file, environment.new()
  globals.slurm = library.new(tell, report)
  -- Many sites' Slurm has Lua 5.1.
  globals.unpack, globals.loadstring, globals.table.getn = table.unpack, globals.load, rawlen
  local end_loading = stand_ins.allow(globals)
  local code = tonumber((environment.run(script, globals))) or 0
  end_loading()
  if code ~= 0 then
    error(("%s returned %s as it loaded"):format(file, library.code_text(code)), 0)
  end
  for _, name in ipairs(FUNCTIONS) do
    if type(rawget(globals, name)) ~= "function" then
      error(("%s has no function `%s`, which Slurm needs too"):format(file, name), 0)
    end
  end
end

-- Without a script it can still describe itself.
local function load_script(script, chosen)
  if script.file ~= "" then
    run(script)
  elseif chosen then
    error('`script` is not set; name the file, as in script = "job_submit.lua"', 0)
  end
  return DESCRIPTION, { admit = admission.hook(review) }
end

return { load = load_script }
