-- What the benchmark's two scripts begin with. Every read of a job field is a call into C, so each
-- field is read at most once, and only when a rule needs it.

local NO_VAL, NO_VAL16, SUCCESS = slurm.NO_VAL, slurm.NO_VAL16, slurm.SUCCESS
local find, gmatch, gsub, match, tonumber = string.find, string.gmatch, string.gsub, string.match, tonumber

local GPU_PARTITION = { a100 = true, h100 = true, l4 = true }
local GPUS_OF_A_NODE = 32
local GPU_FIELDS = { "tres_per_job", "tres_per_node", "tres_per_socket", "tres_per_task" }

local function refuse(...)
  slurm.log_user(...)
  return slurm.ERROR
end

local function given(value, unset, default)
  if value == nil or value == unset then return default end
  return value
end

-- Adds up the GPUs in a list such as "gres/gpu:a100:2,gres/scratch:10" or "cpu=8,gres/gpu=1".
-- Returns the count, the type if one is named, and whether several are.
local function parse(list)
  local count, gpu_type, mixed = 0, nil, false
  for rest in gmatch(list, "gres[:/]gpu%f[%z:=,]([^,]*)") do
    local name, number = match(rest, "^:(%a[^:=]*)[:=]?(%d*)$")
    if name then
      mixed = mixed or (gpu_type ~= nil and gpu_type ~= name)
      gpu_type = name
    else
      number = match(rest, "%d*$")
    end
    count = count + (tonumber(number) or 1)
  end
  return count, gpu_type, mixed
end

-- The first option that asks for GPUs.
local function request(job)
  local count, field, list, gpu_type, mixed = 0
  for i = 1, #GPU_FIELDS do
    list = job[GPU_FIELDS[i]]
    if list and find(list, "gpu", 1, true) then
      count, gpu_type, mixed = parse(list)
      if count > 0 then
        field = GPU_FIELDS[i]
        break
      end
    end
  end
  return count, field, list, gpu_type, mixed
end

local function totals(job, field, count)
  local nodes = given(job.min_nodes, NO_VAL, 1)
  local tasks = given(job.num_tasks, NO_VAL) or nodes * given(job.ntasks_per_node, NO_VAL16, 1)
  local gpus = count
  if field == "tres_per_node" then
    gpus = count * nodes
  elseif field == "tres_per_task" then
    gpus = count * tasks
  elseif field == "tres_per_socket" then
    gpus = count * nodes * given(job.sockets_per_node, NO_VAL16, 1)
  end
  return nodes, tasks, gpus
end

-- Asks once for each user, and never again.
local known_groups = {}
local function groups_of(uid)
  if not known_groups[uid] then
    known_groups[uid] = {}
    local id = io.popen("id -Gn " .. math.floor(uid))
    for name in gmatch(id:read("*a"), "%S+") do known_groups[uid][name] = true end
    id:close()
  end
  return known_groups[uid]
end

