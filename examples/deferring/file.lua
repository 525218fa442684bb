-- A job with `--label file=PATH` waits until a cron job has run:
--   test -e "PATH" && slotwise fact set "file:PATH" 1 --expires 1d
function policy.defer(jobs)
  local files = cluster.job_texts(jobs, "label.file")
  return table.map(jobs, function(_, i)
    if files[i] and not cluster.site_text("fact.file:" .. files[i]) then
      return { wait = files[i] .. " is not there yet" }
    end
    return "go"
  end)
end
