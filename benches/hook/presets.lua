-- presets.toml as a job_submit.lua, after common.lua. It judges what a job asks for, and so does less
-- than the presets, which judge what the job could be granted.

local function check(job, uid)
  local count, field, _, gpu_type = request(job)
  if not field then
    if GPU_PARTITION[job.partition] then return refuse("Partition %s is for GPU jobs.", job.partition) end
    return SUCCESS
  end
  local nodes, tasks, gpus = totals(job, field, count)
  local exclusive = job.shared == 0
  if (exclusive and nodes * GPUS_OF_A_NODE or gpus) > 64 then return refuse("A job may have 64 GPUs.") end
  if not exclusive and tasks * given(job.cpus_per_task, NO_VAL16, 1) > 16 * gpus then
    return refuse("Ask for at most 16 CPUs per GPU.")
  end
  if (exclusive or not gpu_type or gpu_type == "h100") and not groups_of(uid)["gpu-users"] then
    return refuse("h100 GPUs are for the group gpu-users.")
  end
  return SUCCESS
end

function slurm_job_submit(job, partitions, submit_uid)
  if submit_uid == 0 then return SUCCESS end
  if job.time_limit == NO_VAL then
    job.time_limit = 240
    slurm.log_user("No time limit was given, so the job gets 4 hours.")
  end
  return check(job, submit_uid)
end

-- An update holds only what changes, so each other field comes from the queued job.
function slurm_job_modify(change, queued, partitions, modify_uid)
  if modify_uid == 0 then return SUCCESS end
  local function merged(_, field)
    local value = change[field]
    if value == nil or value == NO_VAL or value == NO_VAL16 then value = queued[field] end
    return value ~= 0 and value or nil
  end
  return check(setmetatable({}, { __index = merged }), modify_uid)
end
