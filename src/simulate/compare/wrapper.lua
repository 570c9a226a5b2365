-- Stands between Slurm's Lua plugin and a site's script. It tells the script who submits and when,
-- keeps it from acting on this machine, and notes what it does.
-- `script_path` and `blocks` are defined before this line.

local directory = [==[@DIR@]==]
local open, real_time, real_date, clock = io.open, os.time, os.date, os.clock
local sethook, getinfo = debug.sethook, debug.getinfo
local SECONDS = 3
local who, last_line, message_lines = {}, nil, {}

local function note(kind, text)
  local file = open(directory .. "/log/lua-events", "a")
  file:write(kind, " ", (tostring(text):gsub("[\r\n]+", " ")), "\n")
  file:close()
end

local function nothing() end
local function done() return true, "exit", 0 end

-- Takes the place of a pipe or of a file that is written.
local function empty_file()
  return {
    read = function(_, format) return tostring(format):find("a") and "" or nil end,
    lines = function() return nothing end,
    write = function(self) return self end,
    close = done, flush = done, setvbuf = done, seek = function() return 0 end,
  }
end

local function block(library, name, result)
  _G[library][name] = function(subject)
    note("blocked", library .. "." .. name .. ": " .. tostring(subject))
    return result()
  end
end

if blocks then
  block("os", "execute", done)
  block("os", "remove", done)
  block("os", "rename", done)
  block("os", "tmpname", function() return "/dev/null" end)
  block("io", "popen", empty_file)
  block("io", "output", empty_file)
  io.open = function(path, mode)
    if not (mode or "r"):find("[wa+]") then return open(path, mode) end
    note("blocked", "io.open for writing: " .. tostring(path))
    return empty_file()
  end
  local close = io.close
  io.close = function(file) return type(file) == "table" or close(file) end
  -- A module in C can do anything.
  local function refuse(name) return "\n\t" .. name .. " may be a module in C, which loads only with --allow-commands" end
  local searchers = package.searchers or package.loaders
  searchers[3], searchers[4] = refuse, nil
  package.loadlib = function(path) error(refuse(path), 2) end
end
os.exit = function() error("os.exit would end slurmctld", 2) end
os.time = function(date) return date and real_time(date) or who.time or real_time() end
os.date = function(format, time) return real_date(format or "%c", time or who.time or real_time()) end
package.path = script_path:gsub("[^/]*$", "") .. "?.lua;" .. package.path

local function is_in_script(frame) return frame.source == "@" .. script_path end

local user_msg = slurm.user_msg
slurm.user_msg = function(text)
  message_lines = {}
  for level = 2, 20 do
    local frame = getinfo(level, "Sl")
    if frame and is_in_script(frame) then message_lines[#message_lines + 1] = frame.currentline end
  end
  note("message", text)
  return user_msg(text)
end

-- Runs a function of the script's, and says whether it came to an end.
local function watched(action, ...)
  local deadline, is_looping = clock() + SECONDS, false
  local function hook(event, line)
    local frame = getinfo(2, "S")
    if frame.source == getinfo(1, "S").source then return end
    if event == "line" and is_in_script(frame) then last_line = line end
    is_looping = is_looping or (event == "count" and clock() > deadline)
    if is_looping then error("stopped") end
  end
  local create = coroutine.create
  coroutine.create = function(body)
    local thread = create(body)
    sethook(thread, hook, "l", 1000)
    return thread
  end
  sethook(hook, "l", 1000)
  local ended, result = pcall(action, ...)
  sethook()
  coroutine.create = create
  if is_looping then
    note("loop", last_line)
  elseif not ended then
    note("crash", result)
  end
  return ended and not is_looping, result
end

watched(function()
  assert(loadfile(script_path))()
  assert(type(slurm_job_submit) == "function", "it has no function slurm_job_submit")
end)
local submit, modify = slurm_job_submit, slurm_job_modify

local function with(record, fields)
  return setmetatable({}, {
    __index = function(_, key)
      if fields[key] ~= nil then return fields[key] end
      return record[key]
    end,
    __newindex = record,
  })
end

local function visible(partitions)
  local seen = {}
  for name, fields in pairs(who.partitions) do
    seen[name] = partitions[name] and with(partitions[name], fields)
  end
  return seen
end

local function verdict(ended, code)
  if not ended then return slurm.ERROR end
  if tonumber(code) and tonumber(code) ~= slurm.SUCCESS then
    if message_lines[1] ~= last_line then table.insert(message_lines, last_line) end
    note("refusal", table.concat(message_lines, " "))
  end
  return tonumber(code) or slurm.SUCCESS
end

-- The sandbox's own requests come from nobody.
local function begin()
  who, last_line, message_lines = dofile(directory .. "/who.lua"), nil, {}
  return who.job ~= nil
end

function slurm_job_submit(job, partitions)
  if not begin() then return slurm.SUCCESS end
  return verdict(watched(submit, with(job, who.job), visible(partitions), who.job.user_id))
end

function slurm_job_modify(job, queued, partitions)
  if not begin() or not modify then return slurm.SUCCESS end
  return verdict(watched(modify, with(job, who.job), with(queued, who.job), visible(partitions), who.job.user_id))
end
