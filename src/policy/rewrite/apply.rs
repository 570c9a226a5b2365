//! Carries out an edit.

use super::{Action, Edit, constraint, gpus, lists};
use crate::cluster::{Cluster, Memory, Text, TimeLimit};
use crate::job::{Asked, Field, Fields, Job, Sharing};
use crate::policy::facts::Fact;
use crate::policy::value::{Evaluated, Workspace, fault, units};

/// Gives the member `value`, and says which fields changed. A default that is replaced by the same
/// value does not change.
macro_rules! put {
    ($job:expr, $field:ident, $member:ident = $value:expr) => {{
        let value = $value;
        if $job.$member == value {
            Fields::empty()
        } else {
            $job.rewrite(Field::$field, |job| job.$member = value)
        }
    }};
}
pub(super) use put;

impl Edit<'_> {
    /// Says which fields it changed.
    pub fn apply(
        &self,
        job: &mut Job,
        cluster: Option<&Cluster>,
        workspace: &Workspace,
    ) -> Evaluated<Fields> {
        let (action, text) = (&self.rewrite.action, self.text.as_str());
        Ok(match self.rewrite.fact {
            Fact::TimeLimit => put!(job, TimeLimit, time_limit = Some(self.time())) | within_limit(job),
            Fact::MemoryPerGpu => put!(job, MemoryPerGpu, memory_per_gpu = Some(self.number.unsigned_abs())),
            Fact::GpuTypes => gpus::retype(job, action, text)?,
            Fact::Partitions if matches!(action, Action::Set | Action::Default) => {
                lists::put_partitions(job, text.into())
            }
            _ => return self.apply_rarer(job, cluster, workspace),
        })
    }

    fn apply_rarer(
        &self,
        job: &mut Job,
        cluster: Option<&Cluster>,
        workspace: &Workspace,
    ) -> Evaluated<Fields> {
        let (action, text, amount) = (&self.rewrite.action, self.text.as_str(), self.number.unsigned_abs());
        let count = u32::try_from(amount).unwrap_or(u32::MAX);
        let lower = || some(&text.to_ascii_lowercase());
        Ok(match self.rewrite.fact {
            Fact::Gpus(_) => gpus::replace(job, Field::TresPerJob, amount)?,
            Fact::GpusPerNode(_) => gpus::replace(job, Field::TresPerNode, amount)?,
            Fact::Gres => {
                charge_pairs(workspace, job.tres_len() + text.len(), text)?;
                gpus::edit_others(job, action, text)?
            }
            Fact::Nodes if *action == Action::AtLeast => put!(job, MinNodes, min_nodes = Some(count)),
            Fact::Nodes if *action == Action::AtMost => put!(job, MaxNodes, max_nodes = Some(count)),
            Fact::Nodes => {
                put!(job, MinNodes, min_nodes = Some(count)) | put!(job, MaxNodes, max_nodes = Some(count))
            }
            Fact::Tasks => put!(job, Tasks, tasks = Some(count)),
            Fact::Cpus | Fact::CpusPerTask | Fact::CpusPerNode | Fact::CpusPerGpu => {
                cpus(job, self.rewrite.fact, count)?
            }
            Fact::MemoryPerNode => put!(job, Memory, memory = Some(Memory::PerNode(amount))),
            Fact::MemoryPerCpu => put!(job, Memory, memory = Some(Memory::PerCpu(amount))),
            Fact::TimeMin => put!(job, TimeMin, time_min = Some(self.time())) | within_limit(job),
            Fact::Exclusive if self.number != 0 => put!(job, Sharing, sharing = Some(Sharing::Exclusive)),
            Fact::Exclusive => {
                put!(job, Sharing, sharing = job.sharing.filter(|&kind| kind != Sharing::Exclusive))
            }
            Fact::Partitions => lists::partitions(job, action, text, cluster, workspace)?,
            Fact::Account => put!(job, Account, account = lower()),
            Fact::Qos => put!(job, Qos, qos = lower()),
            Fact::Wckey => put!(job, Wckey, wckey = lower()),
            Fact::Reservation => put!(job, Reservation, reservation = some(text)),
            Fact::Constraint if *action == Action::Add => {
                let old = job.constraint.as_deref().unwrap_or_default();
                charge_pairs(workspace, old.len() + text.len(), text)?;
                let both = constraint::and(old, text).map_err(fault)?;
                put!(job, Constraint, constraint = some(&both))
            }
            Fact::Constraint => put!(job, Constraint, constraint = some(text)),
            Fact::Prefer => put!(job, Prefer, prefer = some(text)),
            Fact::Licenses => {
                let old = job.licenses.as_deref().unwrap_or_default();
                charge_pairs(workspace, old.len(), text)?;
                put!(job, Licenses, licenses = some(&lists::licenses(old, action, text)))
            }
            Fact::RequiredNodes => {
                put!(
                    job,
                    RequiredNodes,
                    required_nodes = lists::nodes(&job.required_nodes, action, text, workspace)?
                )
            }
            Fact::ExcludedNodes => {
                put!(
                    job,
                    ExcludedNodes,
                    excluded_nodes = lists::nodes(&job.excluded_nodes, action, text, workspace)?
                )
            }
            Fact::Comment => put!(job, Comment, comment = some(text)),
            Fact::Name => put!(job, Name, name = some(text)),
            Fact::Nice => put!(job, Nice, nice = i32::try_from(self.number).ok()),
            Fact::Requeue => put!(job, Requeue, requeue = Some(self.number != 0)),
            other => return Err(fault(format_args!("{other:?} cannot be rewritten"))),
        })
    }

    fn time(&self) -> TimeLimit {
        match u32::try_from(self.number) {
            Ok(minutes) if self.number < units::UNLIMITED - 1 => TimeLimit::Minutes(minutes),
            _ => TimeLimit::Unlimited,
        }
    }
}

pub(super) fn some(text: &str) -> Option<Text> {
    (!text.is_empty()).then(|| text.into())
}

/// Charges for walking `bytes` of a list once for each item of `items`.
fn charge_pairs(workspace: &Workspace, bytes: usize, items: &str) -> Evaluated<()> {
    workspace.charge_text(bytes.saturating_mul(items.split([',', ';', '|', '&']).count()))
}

/// Slurm refuses a job whose `--time-min` is above its limit.
fn within_limit(job: &mut Job) -> Fields {
    if job.time_limit.is_some() && job.time_min > job.time_limit {
        return put!(job, TimeMin, time_min = job.time_limit);
    }
    Fields::empty()
}

/// States the job's CPUs in one way, and drops the other options where they ask for more.
fn cpus(job: &mut Job, fact: Fact, count: u32) -> Evaluated<Fields> {
    let asked = Asked::of(job).map_err(fault)?;
    let total = u64::from(count).saturating_mul(match fact {
        Fact::CpusPerTask => asked.tasks,
        Fact::CpusPerNode => asked.nodes,
        Fact::CpusPerGpu => asked.gpus,
        _ => 1,
    });
    let share = |parts: u64| u32::try_from(total / parts.max(1)).unwrap_or(u32::MAX).max(1);
    let mut changed = match fact {
        Fact::CpusPerTask => put!(job, CpusPerTask, cpus_per_task = Some(count)),
        // Slurm never starts a job that names two models and has CPUs by GPU.
        Fact::CpusPerGpu if asked.models.len() < 2 => put!(job, CpusPerGpu, cpus_per_gpu = Some(count)),
        _ => {
            let by_task = job.cpus_per_task.map(|each| each.min(share(asked.tasks)));
            put!(job, CpusPerGpu, cpus_per_gpu = None) | put!(job, CpusPerTask, cpus_per_task = by_task)
        }
    };
    let by_node = fact == Fact::CpusPerNode
        || (job.cpus_per_gpu.is_none()
            && fact == Fact::CpusPerGpu
            && asked.carrier == Some(Field::TresPerNode));
    if by_node || job.cpus_per_node > Some(share(asked.nodes)) {
        changed |= put!(job, CpusPerNode, cpus_per_node = Some(share(asked.nodes)));
    }
    if Asked::of(job).map_err(fault)?.cpus != total {
        changed |= put!(job, MinCpus, min_cpus = Some(share(1)));
    }
    Ok(changed)
}
