-- A job with `--label matlab=N` takes N of the licences that the fact `matlab` counts.
local settings = policy.settings { name = "matlab" }

local function counts(jobs)
  local asked = cluster.job_numbers(jobs, "label." .. settings.name)
  return table.map(jobs, function(_, i) return math.max(asked[i] or 0, 0) end)
end

function policy.defer(jobs)
  local left = cluster.site_number("fact." .. settings.name) or 0
  for _, held in ipairs(counts(cluster.running())) do left = left - held end
  local asked = counts(jobs)
  return table.map(jobs, function(job, i)
    if asked[i] == 0 or not job.ready then return "go" end
    if asked[i] > left then return { wait = "too few " .. settings.name .. " licences are free" } end
    left = left - asked[i]
    return "go"
  end)
end
