//! Up to 24.05, Slurm counts the tasks that get `--gpus-per-task` from the job's CPUs, whatever `-n` says.
//! So CPUs that the tasks do not need can bring further GPUs.

use super::estimate::Estimate;
use super::range::Bounds;
use crate::job::{AskedType, Field};

impl Estimate<'_, '_> {
    /// The most tasks that Slurm may give GPUs of this type to.
    pub(super) fn served_tasks(&self, gpu_type: &AskedType, nodes: Bounds, tasks: Bounds) -> u64 {
        let Self { job, terms, .. } = *self;
        if !terms.takes_cpus_for_tasks || gpu_type.per_task == 0 || job.tasks_per_node.is_some() {
            return tasks.max;
        }
        // Beside a named type, each CPU of `--cpus-per-gpu` passes for a task.
        let by_gpu = job.cpus_per_gpu.filter(|_| gpu_type.name.is_some()).map_or(0, u64::from);
        let multiplied = tasks.max.saturating_mul(by_gpu.saturating_mul(gpu_type.per_task).max(1));
        let from_cpus = self.tasks_from_cpus(gpu_type, nodes.max.min(tasks.max));
        let room = self.room_of_lone_task(gpu_type).filter(|_| tasks.max == 1);
        multiplied.max(from_cpus.min(room.unwrap_or(u64::MAX)))
    }

    fn tasks_from_cpus(&self, gpu_type: &AskedType, nodes: u64) -> u64 {
        let Self { job, terms, .. } = *self;
        let given = |field, count: Option<u32>| count.filter(|_| job.given(field)).map_or(0, u64::from);
        let cpus = given(Field::MinCpus, job.min_cpus)
            .max(nodes.saturating_mul(given(Field::CpusPerNode, job.cpus_per_node)))
            .max(terms.cpus_for_memory(job, 0, nodes));
        // A try in a partition with more CPUs per GPU leaves those on each node.
        let left_over = self.lower_default().zip(terms.default_cpus_per_gpu).map_or(0, |(own, tried)| {
            let [own, tried] = [own, tried].map(|each| each.saturating_mul(gpu_type.per_task));
            nodes.saturating_mul(tried.div_ceil(own.max(1)))
        });
        left_over.max(cpus / self.cpus_per_task())
    }

    /// A job of one task keeps only that task's cores, and each task that Slurm adds needs a CPU of those.
    fn room_of_lone_task(&self, gpu_type: &AskedType) -> Option<u64> {
        let Self { job, terms, capacity, .. } = *self;
        let capacity = capacity.filter(|_| job.tasks_per_socket.or(job.ntasks_per_core).is_none())?;
        let by_gpu =
            self.lower_default().or(self.cpus_per_gpu()).unwrap_or(0).saturating_mul(gpu_type.per_task);
        let cpus = terms.cpus_for_memory(job, self.cpus_per_task().max(by_gpu), 0);
        Some(cpus.saturating_mul(capacity.most_threads()))
    }

    fn lower_default(&self) -> Option<u64> {
        let takes_default = !self.job.given(Field::CpusPerTask) && self.job.cpus_per_gpu.is_none();
        self.terms.lower_cpus_per_gpu.filter(|_| takes_default)
    }
}
