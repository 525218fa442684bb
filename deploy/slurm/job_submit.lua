-- Keeps users from going around the gate: only root puts a job in the partition where jobs run.
-- It goes beside slurm.conf, which needs JobSubmitPlugins=lua.

local RUNNING_PARTITION = "main"

local function check(job, uid)
    if uid ~= 0 and string.find("," .. (job.partition or "") .. ",", "," .. RUNNING_PARTITION .. ",", 1, true) then
        slurm.log_user("slotwise places the jobs of " .. RUNNING_PARTITION .. "; submit to a gate")
        return slurm.ESLURM_ACCESS_DENIED
    end
    return slurm.SUCCESS
end

function slurm_job_submit(job, _partitions, uid)
    return check(job, uid)
end

function slurm_job_modify(job, _record, _partitions, uid)
    return check(job, uid)
end
