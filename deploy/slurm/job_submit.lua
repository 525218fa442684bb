-- Keeps users from going around the gates: only root puts a job in a partition where slotwise places jobs.
-- It goes beside slurm.conf, which needs JobSubmitPlugins=lua.

-- `engine.partition`, and the `partition` of each gate that names one.
local PLACED_PARTITIONS = { "main" }

local function check(job, uid)
    if uid == 0 then
        return slurm.SUCCESS
    end
    for asked in string.gmatch(job.partition or "", "[^,]+") do
        for _, placed in ipairs(PLACED_PARTITIONS) do
            if asked == placed then
                slurm.log_user("slotwise places the jobs of %s; submit to a gate", placed)
                return slurm.ESLURM_ACCESS_DENIED
            end
        end
    end
    return slurm.SUCCESS
end

function slurm_job_submit(job, _partitions, uid)
    return check(job, uid)
end

function slurm_job_modify(job, _record, _partitions, uid)
    return check(job, uid)
end
