-- After Grid'5000's charter: a job of more than two hours of the whole cluster must stay out of the
-- working day, which is 09:00 to 19:00 from Monday to Friday.
local function clock(day, hour) -- That hour, that many days from today.
  local today = os.date("*t")
  return os.time { year = today.year, month = today.month, day = today.day + day, hour = hour }
end

-- The first time from now on at which a job would end before the next working day begins.
local function next_start(walltime)
  local start = cluster.now()
  for day = 0, 10 do
    local weekday = os.date("*t", clock(day, 12)).wday
    if weekday ~= 1 and weekday ~= 7 then
      if start + walltime <= clock(day, 9) then return start end
      start = math.max(start, clock(day, 19))
    end
  end
end

function policy.defer(jobs)
  return table.map(jobs, function(job)
    if job.units * job.walltime <= cluster.total_units() * 7200 then return "go" end
    local start = next_start(job.walltime)
    if not start then return { wait = "it is too long even for a weekend" } end
    return { not_before = { until_time = start, reason = "large jobs run at night and on weekends" } }
  end)
end
