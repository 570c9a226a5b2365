//! States a job's CPUs in one way, and drops the other options where they ask for more.

use super::edit::{Action, Edit};
use crate::job::{Asked, Field, Fields, Job};
use crate::policy::value::{Evaluated, failure};

pub fn in_all(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    restate(job, Field::MinCpus, edit.count())
}

pub fn per_task(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    restate(job, Field::CpusPerTask, edit.count())
}

pub fn per_node(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    restate(job, Field::CpusPerNode, edit.count())
}

pub fn per_gpu(job: &mut Job, edit: &Edit) -> Evaluated<Fields> {
    let asked = Asked::of(job).map_err(failure)?;
    // Every task takes a CPU. With more tasks than CPUs, `--cpus-per-gpu` would only spread the job.
    let slots = asked.task_slots(job);
    if *edit.action == Action::AtMost
        && !job.overcommit
        && slots > asked.gpus.saturating_mul(edit.count().into())
    {
        return restate(job, Field::MinCpus, u32::try_from(slots).unwrap_or(u32::MAX));
    }
    restate(job, Field::CpusPerGpu, edit.count())
}

fn restate(job: &mut Job, field: Field, count: u32) -> Evaluated<Fields> {
    let asked = Asked::of(job).map_err(failure)?;
    let slots = asked.task_slots(job);
    let total = u64::from(count).saturating_mul(match field {
        Field::CpusPerTask => slots,
        Field::CpusPerNode => asked.nodes,
        Field::CpusPerGpu => asked.gpus,
        _ => 1,
    });
    let share = |parts: u64| u32::try_from(total / parts.max(1)).unwrap_or(u32::MAX).max(1);
    let per_task = |job: &mut Job, cpus| job.put(Field::CpusPerTask, |job| &mut job.cpus_per_task, cpus);
    let per_gpu = |job: &mut Job, cpus| job.put(Field::CpusPerGpu, |job| &mut job.cpus_per_gpu, cpus);
    let mut changed = match field {
        Field::CpusPerTask => per_task(job, Some(count)),
        // Slurm never starts a job that names two types and has CPUs per GPU.
        Field::CpusPerGpu if asked.types.len() < 2 => per_gpu(job, Some(count)),
        _ => {
            let lowered = job.cpus_per_task.map(|each| each.min(share(slots)));
            per_gpu(job, None) | per_task(job, lowered)
        }
    };
    let by_node = field == Field::CpusPerNode
        || (job.cpus_per_gpu.is_none()
            && field == Field::CpusPerGpu
            && asked.carrier == Some(Field::TresPerNode));
    if by_node || job.cpus_per_node > Some(share(asked.nodes)) {
        changed |= job.put(Field::CpusPerNode, |job| &mut job.cpus_per_node, Some(share(asked.nodes)));
    }
    let least = if job.cpus_per_gpu.is_some() && !job.overcommit { slots } else { 0 };
    if Asked::of(job).map_err(failure)?.cpus != total.max(least) {
        changed |= job.put(Field::MinCpus, |job| &mut job.min_cpus, Some(share(1)));
    }
    Ok(changed)
}
