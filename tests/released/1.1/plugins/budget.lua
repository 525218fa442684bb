-- GPUs are for one Unix group, and each account has a budget of core-hours for any 30 days.
local settings = policy.settings { gpu_group = "gpu", core_hours = {} }

local function spent(account)
  local since = cluster.now() - 30 * 86400
  for _, sum in ipairs(cluster.usage_sums { measure = "accrued", by = { "project" }, level = "core", since = since }) do
    if sum.project == account then
      return sum.unit_seconds / 3600
    end
  end
  return 0
end

function policy.admit(job)
  if job.counts.gpu and not table.contains(job.groups, settings.gpu_group) then
    return { refuse = "GPUs are for the group " .. settings.gpu_group }
  end
  local budget = settings.core_hours[job.project]
  if not budget then
    return { refuse = "name an account that has a budget" }
  end
  local left = math.max(budget - spent(job.project), 0)
  local cost = (job.counts.core or 0) * job.tasks * job.walltime / 3600
  if cost > left then
    return { refuse = ("this may take %.0f core-hours, and %s has %.0f left"):format(cost, job.project, left) }
  elseif left - cost < budget / 10 then
    return { message = ("%s has %.0f core-hours left"):format(job.project, left) }
  end
end
