-- A job with `--label matlab=N` takes N of the licences that the fact `matlab` counts.
local settings = policy.settings { name = "matlab" }

-- A label that is no whole number gives false.
local function counts(jobs)
  local labels = cluster.job_texts(jobs, "label." .. settings.name)
  return table.map(jobs, function(_, i) return tonumber((labels[i] or "0"):match("^%d+$") or "") or false end)
end

function policy.defer(jobs)
  local left = cluster.site_number("fact." .. settings.name) or 0
  for _, held in ipairs(counts(cluster.running())) do left = left - (held or 0) end
  local asked = counts(jobs)
  return table.map(jobs, function(job, i)
    if not asked[i] then return { wait = "its label " .. settings.name .. " is no whole number" } end
    if asked[i] == 0 or not job.ready then return "go" end
    if asked[i] > left then return { wait = "too few " .. settings.name .. " licences are free" } end
    left = left - asked[i]
    return "go"
  end)
end
