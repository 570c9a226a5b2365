//! The facts about a job's nodes, tasks, CPUs, memory and time.

use super::job::minutes;
use super::scope::{Scope, View};
use crate::cluster::{Memory, TimeLimit};
use crate::job::Field;
use crate::policy::value::{Evaluated, Value};

pub fn nodes<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    Ok(Value::count(scope.asked(view)?.nodes))
}

pub fn max_nodes<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    scope.demand(view, |demand| Value::count(demand.nodes.max))
}

pub fn whole_nodes<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    scope.demand(view, |demand| Value::Bool(demand.whole_nodes))
}

pub fn tasks<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    Ok(Value::count(scope.asked(view)?.tasks))
}

pub fn tasks_per_node<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    match scope.job(view).tasks_per_node {
        Some(tasks) => Ok(Value::count(tasks)),
        None => scope.asked(view).map(|asked| each(asked.tasks, asked.nodes)),
    }
}

pub fn cpus<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    total_cpus(scope, view).map(Value::count)
}

pub fn max_cpus<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    scope.demand(view, |demand| Value::count(demand.cpus.max))
}

pub fn cpus_per_task<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    Ok(Value::count(scope.job(view).cpus_per_task.unwrap_or(1)))
}

pub fn cpus_per_node<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    Ok(each(total_cpus(scope, view)?, scope.asked(view)?.nodes))
}

pub fn cpus_per_gpu<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    Ok(each(total_cpus(scope, view)?, scope.asked(view)?.gpus))
}

pub fn memory<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    total_memory(scope, view).map(Value::count)
}

pub fn max_memory<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    scope.demand(view, |demand| Value::count(demand.memory.max))
}

pub fn memory_per_node<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    Ok(each(total_memory(scope, view)?, scope.asked(view)?.nodes))
}

pub fn memory_per_cpu<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    Ok(each(total_memory(scope, view)?, total_cpus(scope, view)?))
}

pub fn memory_per_gpu<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    Ok(each(total_memory(scope, view)?, scope.asked(view)?.gpus))
}

pub fn gives_memory_per_node<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    let job = scope.job(view);
    Ok(Value::Bool(job.given(Field::Memory) && matches!(job.memory, Some(Memory::PerNode(_)))))
}

pub fn gives_memory_per_cpu<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    let job = scope.job(view);
    Ok(Value::Bool(job.given(Field::Memory) && matches!(job.memory, Some(Memory::PerCpu(_)))))
}

pub fn all_memory<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    Ok(Value::Bool(scope.asked(view)?.memory == Some(0)))
}

pub fn time_limit<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    match scope.job(view).time_limit {
        Some(limit) => Ok(minutes(limit)),
        None => scope.demand(view, |demand| minutes(demand.time.unwrap_or(TimeLimit::Unlimited))),
    }
}

/// `total` shared among `parts`, rounded up; 0 if there are none.
fn each(total: u64, parts: u64) -> Value<'static> {
    Value::count(if parts == 0 { 0 } else { total.div_ceil(parts) })
}

fn total_cpus(scope: &Scope, view: View) -> Evaluated<u64> {
    if let Some(granted) = scope.granted_share() {
        return Ok(granted.cpus.max);
    }
    let asked = scope.asked(view)?;
    if asked.gpus == 0 || scope.given(view, Field::CpusPerTask | Field::CpusPerGpu) {
        return Ok(asked.cpus);
    }
    let default = scope.known_partition(view)?.and_then(|partition| partition.default_cpus_per_gpu);
    Ok(asked.cpus.max(asked.gpus.saturating_mul(default.unwrap_or(0))))
}

fn total_memory(scope: &Scope, view: View) -> Evaluated<u64> {
    if let Some(granted) = scope.granted_share() {
        return Ok(granted.memory.max);
    }
    let (job, asked) = (scope.job(view), scope.asked(view)?);
    let memory = match (asked.memory, job.memory) {
        (Some(0), _) => None,
        // The partition's default may add CPUs.
        (Some(given), Some(Memory::PerCpu(each))) if job.given(Field::Memory) => {
            return Ok(given.max(each.saturating_mul(total_cpus(scope, view)?)));
        }
        (Some(given), _) => return Ok(given),
        (None, _) => {
            let Some(partition) = scope.known_partition(view)? else { return Ok(0) };
            if let Some(each) = partition.default_memory_per_gpu.filter(|_| asked.gpus > 0) {
                return Ok(each.saturating_mul(asked.gpus));
            }
            partition.default_memory
        }
    };
    match memory {
        Some(Memory::PerNode(each @ 1..)) => Ok(each.saturating_mul(asked.nodes)),
        Some(Memory::PerCpu(each @ 1..)) => Ok(each.saturating_mul(total_cpus(scope, view)?)),
        // All the memory of the nodes.
        _ => scope.demand(view, |demand| demand.memory.max),
    }
}
