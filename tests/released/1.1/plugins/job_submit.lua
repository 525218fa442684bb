-- A site's rules, written for Slurm.

local DEFAULT_MINUTES, LONGEST_MINUTES = 30, 2 * 24 * 60

local function gpus(job_desc)
  return tonumber((job_desc.tres_per_node or ""):match("gpu:(%d+)") or 0)
end

function slurm_job_submit(job_desc, part_list, submit_uid)
  if job_desc.account == nil and job_desc.default_account == nil then
    slurm.log_user("name an account")
    return slurm.ESLURM_INVALID_ACCOUNT
  end
  if job_desc.time_limit == slurm.NO_VAL then
    job_desc.time_limit = DEFAULT_MINUTES
    slurm.log_user("no time was given, so the job gets %u minutes", DEFAULT_MINUTES)
  elseif job_desc.time_limit > LONGEST_MINUTES then
    return slurm.ESLURM_INVALID_TIME_LIMIT
  end
  if gpus(job_desc) > 0 and part_list.gpu then
    job_desc.partition = "gpu"
    job_desc.min_mem_per_node = job_desc.min_mem_per_node or 8192 * gpus(job_desc)
  end
  return slurm.SUCCESS
end

function slurm_job_modify(job_desc, job_rec, part_list, modify_uid)
  if modify_uid ~= 0 and job_desc.partition and job_desc.partition ~= job_rec.partition then
    slurm.log_user("only root may move job %u", job_rec.job_id)
    return slurm.ESLURM_ACCESS_DENIED
  end
  return slurm.SUCCESS
end
