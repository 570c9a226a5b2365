//! Helps those who come from `job_submit.lua` to our names.

/// Our name for a field of `job_submit.lua`'s `job_desc`, or for an option of sbatch.
pub fn lua_name(field: &str) -> Option<&'static str> {
    Some(match field {
        "tres_per_job" | "tres_per_node" | "tres_per_socket" | "tres_per_task" => "job.gpus.asked",
        "gpus_per_node" => "job.gpus.per_node.asked",
        "gpu_type" | "gpu_types" => "job.gpus.types",
        "min_nodes" | "num_nodes" => "job.nodes",
        "num_tasks" | "ntasks" => "job.tasks",
        "min_cpus" | "num_cpus" => "job.cpus",
        "pn_min_cpus" | "mincpus" => "job.cpus_per_node",
        "pn_min_memory" | "min_mem_per_node" => "job.memory_per_node",
        "min_mem_per_cpu" | "mem_per_cpu" => "job.memory_per_cpu",
        "mem_per_tres" | "mem_per_gpu" => "job.memory_per_gpu",
        "req_nodes" | "nodelist" => "job.required_nodes",
        "exc_nodes" | "exclude" => "job.excluded_nodes",
        "shared" | "oversubscribe" => "job.sharing",
        "cpus_per_tres" => "job.cpus_per_gpu",
        "ntasks_per_node" => "job.tasks_per_node",
        "ntasks_per_tres" => "job.ntasks_per_gpu",
        "array_bitmap" => "job.array_inx",
        "argc" => "size(job.argv)",
        "default_account" => "user.default_account",
        "default_qos" => "job.qos",
        "group_id" => "user.gid",
        "submit_host" => "job.alloc_node",
        "pack_job_offset" => "job.het_job_offset",
        "hold" => "job.held",
        "user" | "user_name" => "user.name",
        "user_id" => "user.uid",
        _ => return None,
    })
}
