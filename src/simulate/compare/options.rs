//! The things that a generated request can vary, and the words by which a script or a policy speaks of each.

/// What kind of value an option takes.
#[derive(Clone, Copy)]
pub enum Takes {
    Text,
    /// A number from the first to the second.
    Number(u64, u64),
    OneOf(&'static [&'static str]),
}

pub struct Dial {
    /// Up to the value. One that starts with `@` is not an option, and describes the submitter or the script.
    pub start: &'static str,
    pub takes: Takes,
    pub names: &'static [&'static str],
}

const MEMORY: Takes = Takes::Number(1, 1 << 24);
const COUNT: Takes = Takes::Number(1, 4096);
const MEMORY_NAMES: &[&str] = &[
    "pn_min_memory",
    "min_mem_per_node",
    "min_mem_per_cpu",
    "mem_per_tres",
    "memory",
    "max_memory",
    "all_memory",
    "memory_per_node",
    "memory_per_cpu",
    "memory_per_gpu",
    "max_memory_per_gpu",
];
const CPU_NAMES: &[&str] = &[
    "cpus_per_task",
    "min_cpus",
    "pn_min_cpus",
    "cpus_per_tres",
    "cpus",
    "max_cpus",
    "cpus_per_gpu",
    "cpus_per_node",
    "max_cpus_per_gpu",
];
const TASK_NAMES: &[&str] = &["num_tasks", "ntasks_per_node", "tasks", "tasks_per_node", "min_cpus", "cpus"];

pub const GPU_NAMES: &[&str] = &[
    "gres",
    "gpus",
    "gpu",
    "gpu_type",
    "tres_per_node",
    "tres_per_job",
    "tres_per_task",
    "tres_per_socket",
    "max",
];

/// Every way to ask for GPUs. `{}` is the count, after the type if there is one.
pub const GPU_FORMS: [&[&str]; 9] = [
    &["--gres=gpu:{}"],
    &["--gpus={}"],
    &["--gpus-per-node={}"],
    &["--gpus-per-task={}", "--ntasks=1"],
    &["--gpus-per-socket={}", "--sockets-per-node=1"],
    &["--gres=gpu:{}", "--nodes=2"],
    &["--gpus-per-task={}", "--ntasks=2"],
    &["--gpus={}", "--ntasks-per-gpu=1"],
    &["--tres-per-task=gres/gpu:{}", "--ntasks=1"],
];

const fn dial(start: &'static str, takes: Takes, names: &'static [&'static str]) -> Dial {
    Dial { start, takes, names }
}

#[rustfmt::skip]
pub const DIALS: &[Dial] = &[
    dial("--job-name=", Takes::Text, &["name"]),
    dial("--account=", Takes::Text, &["account", "accounts"]),
    dial("--qos=", Takes::Text, &["qos"]),
    dial("--comment=", Takes::Text, &["comment"]),
    dial("--constraint=", Takes::Text, &["features", "constraint"]),
    dial("--prefer=", Takes::Text, &["prefer"]),
    dial("--reservation=", Takes::Text, &["reservation"]),
    dial("--wckey=", Takes::Text, &["wckey"]),
    dial("--licenses=", Takes::Text, &["licenses"]),
    dial("--chdir=", Takes::Text, &["work_dir"]),
    dial("--output=", Takes::Text, &["std_out"]),
    dial("--error=", Takes::Text, &["std_err"]),
    dial("--mail-user=", Takes::Text, &["mail_user"]),
    dial("--extra=", Takes::Text, &["extra"]),
    dial("--container=", Takes::Text, &["container"]),
    dial("--nodelist=", Takes::Text, &["req_nodes", "required_nodes"]),
    dial("--exclude=", Takes::Text, &["exc_nodes", "excluded_nodes"]),
    dial("@user=", Takes::Text, &["user_name", "user", "users"]),
    dial("@group=", Takes::Text, &["group", "groups"]),
    dial("@account=", Takes::Text, &["default_account", "account"]),
    dial("@qos=", Takes::Text, &["default_qos"]),
    dial("@script=", Takes::Text, &["script"]),
    dial("@variable=", Takes::Text, &["environment"]),
    dial("@uid=", Takes::Number(0, 1 << 30), &["user_id", "uid"]),
    dial("@hour=", Takes::Number(0, 23), &["date", "hour"]),
    dial("@day=", Takes::OneOf(&["1", "2", "3", "4", "5", "6"]), &["date", "weekday"]),
    dial("--time=", Takes::Number(0, 1 << 20), &["time_limit", "max_time"]),
    dial("--time-min=", Takes::Number(1, 1 << 20), &["time_min"]),
    dial("--mem=", Takes::Number(0, 1 << 24), MEMORY_NAMES),
    dial("--mem-per-cpu=", MEMORY, MEMORY_NAMES),
    dial("--mem-per-gpu=", MEMORY, MEMORY_NAMES),
    dial("--tmp=", MEMORY, &["pn_min_tmp_disk"]),
    dial("--cpus-per-task=", COUNT, CPU_NAMES),
    dial("--cpus-per-gpu=", COUNT, CPU_NAMES),
    dial("--mincpus=", COUNT, &["pn_min_cpus", "cpus_per_node"]),
    dial("--nodes=", COUNT, &["min_nodes", "max_nodes", "nodes"]),
    dial("--nodes=1-", COUNT, &["max_nodes"]),
    dial("--ntasks=", COUNT, TASK_NAMES),
    dial("--ntasks-per-node=", COUNT, TASK_NAMES),
    dial("--threads-per-core=", Takes::Number(1, 8), &["threads_per_core"]),
    dial("--nice=", Takes::Number(0, 1 << 20), &["nice"]),
    dial("--array=1-", Takes::Number(1, 100_000), &["array_inx", "array", "array_size", "array_throttle"]),
    dial("--array=1-200%", Takes::Number(1, 1000), &["array_inx", "array_throttle"]),
    dial("--begin=now+", Takes::Number(1, 1 << 28), &["begin_time"]),
    dial("--mail-type=", Takes::OneOf(&["ALL", "END", "FAIL", "BEGIN,ARRAY_TASKS"]), &["mail_type"]),
    dial("--dependency=", Takes::OneOf(&["singleton"]), &["dependency"]),
    dial("--", Takes::OneOf(&["exclusive", "exclusive=user", "oversubscribe"]), &["shared", "sharing", "exclusive", "oversubscribe"]),
    dial("--", Takes::OneOf(&["requeue", "no-requeue"]), &["requeue"]),
    dial("--", Takes::OneOf(&["hold"]), &["priority", "held"]),
    dial("--", Takes::OneOf(&["contiguous", "reboot"]), &["contiguous", "reboot"]),
    dial("--gres-flags=", Takes::OneOf(&["enforce-binding", "disable-binding"]), &["bitflags"]),
    dial("@client=", Takes::OneOf(&["srun"]), &["script", "interactive"]),
];
