-- Deadlines first, then light users and small GPU jobs. ../README.md explains the settings.
policy.name = "deadlines"
policy.version = "0.1.0"
policy.summary = "Deadlines first, then light users and small GPU jobs"

local settings = policy.settings {
  gpu_hour_cost = 0.5,
  share_cost = 24,
  deadline_label = "deadline",
  margin = 7200,
  urgency = 100,
}

function policy.order(jobs)
  local now, total, held = cluster.now(), cluster.total_units(), {}
  for _, job in ipairs(cluster.running()) do
    held[job.user] = (held[job.user] or 0) + job.units
  end

  -- One call fetches a value for every job.
  local gpus = cluster.job_numbers(jobs, "count.gpu")
  local deadlines = cluster.job_numbers(jobs, "label." .. settings.deadline_label)

  return table.map(jobs, function(job, i)
    local score = (now - job.submitted) / 3600
    score = score - settings.gpu_hour_cost * (gpus[i] or 0) * job.walltime / 3600
    score = score - settings.share_cost * (held[job.user] or 0) / total
    local spare = (deadlines[i] or -math.huge) - now - job.walltime
    if spare >= 0 and spare <= settings.margin then
      score = score + settings.urgency
      notes.explain(job, "moved up, because its deadline is near")
    end
    return score
  end)
end
