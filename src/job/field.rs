//! A job's fields by name: whether the user gave one, and whether two jobs agree in it.

use std::collections::BTreeSet;

use enumset::{EnumSet, EnumSetType};
use serde::{Deserialize, Serialize};

use super::{Asked, Job, licenses};
use crate::gres;
use crate::hostlist::HostList;

macro_rules! fields {
    ($($variant:ident $member:ident,)*) => {
        /// Names a field of [`Job`] that an update or a rewrite can change.
        #[derive(Debug, EnumSetType, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[enumset(serialize_repr = "list")]
        pub enum Field {
            $($variant,)*
        }

        impl Job {
            /// Whether the field holds a value, whoever put it there.
            pub fn has(&self, field: Field) -> bool {
                match field {
                    $(Field::$variant => self.$member.is_some(),)*
                }
            }

            fn copy(&mut self, other: &Self, field: Field) {
                match field {
                    $(Field::$variant => self.$member.clone_from(&other.$member),)*
                }
            }

            /// Whether the field is spelt alike in both.
            pub fn identical(&self, other: &Self, field: Field) -> bool {
                match field {
                    $(Field::$variant => self.$member == other.$member,)*
                }
            }
        }
    };
}

fields! {
    Name name,
    Comment comment,
    WorkDir work_dir,
    Partitions partitions,
    Account account,
    Qos qos,
    Reservation reservation,
    Constraint constraint,
    Prefer prefer,
    Wckey wckey,
    Dependency dependency,
    Licenses licenses,
    RequiredNodes required_nodes,
    ExcludedNodes excluded_nodes,
    TresPerJob tres_per_job,
    TresPerNode tres_per_node,
    TresPerSocket tres_per_socket,
    TresPerTask tres_per_task,
    MinNodes min_nodes,
    MaxNodes max_nodes,
    Tasks tasks,
    TasksPerNode tasks_per_node,
    TasksPerSocket tasks_per_socket,
    TasksPerGpu tasks_per_gpu,
    SocketsPerNode sockets_per_node,
    MinCpus min_cpus,
    CpusPerTask cpus_per_task,
    CpusPerNode cpus_per_node,
    CpusPerGpu cpus_per_gpu,
    Memory memory,
    MemoryPerGpu memory_per_gpu,
    TimeLimit time_limit,
    TimeMin time_min,
    Sharing sharing,
    Nice nice,
    Requeue requeue,
}

pub type Fields = EnumSet<Field>;

impl Job {
    /// Whether the user stated the field: it is no default, and no echo of their other options.
    ///
    /// An option that only repeats what the others imply, as `--mincpus=4` beside `-c4`, looks like
    /// an echo and counts as one.
    pub fn given(&self, field: Field) -> bool {
        self.has(field) && !self.defaulted.contains(field) && !self.echoes(field)
    }

    /// Whether the field holds just what Slurm or its clients work out from the others.
    pub(super) fn echoes(&self, field: Field) -> bool {
        match field {
            Field::MinNodes => self.max_nodes.is_none() && self.min_nodes == self.nodes_from_tasks(),
            Field::Tasks => self.tasks.map(u64::from) == self.implied_tasks(),
            Field::CpusPerTask => self.cpus_per_gpu.is_some() && self.cpus_per_task_echo(),
            Field::CpusPerNode => self.cpus_per_node.map(u64::from) <= self.implied_cpus_per_node(),
            Field::MinCpus => self.max_cpus.is_none() && self.min_cpus.map(u64::from) <= self.implied_cpus(),
            _ => false,
        }
    }

    /// The nodes that `-n` and `--ntasks-per-node` need. Newer clients send this as if it were `-N`.
    pub(super) fn nodes_from_tasks(&self) -> Option<u32> {
        Some(self.tasks?.div_ceil(self.tasks_per_node.filter(|&each| each > 0)?))
    }

    /// The tasks that `--ntasks-per-node` or `--ntasks-per-gpu` make without `-n`.
    pub(super) fn implied_tasks(&self) -> Option<u64> {
        if let Some(each) = self.tasks_per_node {
            // From 23.02, `-n` alone beside this option brings a least node count and no greatest.
            let from_tasks = self.max_nodes.is_none() && self.required_nodes.is_none();
            let nodes = if from_tasks { 1 } else { self.min_nodes.unwrap_or(1) };
            return Some(u64::from(each) * u64::from(nodes));
        }
        let each = self.tasks_per_gpu?;
        let asked = Asked::of(self).ok().filter(|asked| asked.carrier != Some(Field::TasksPerGpu))?;
        Some(asked.gpus.saturating_mul(each.into()))
    }

    pub(super) fn implied_cpus_per_node(&self) -> Option<u64> {
        let tasks = self.tasks_per_node.filter(|_| !self.overcommit);
        let product = u64::from(self.cpus_per_task.unwrap_or(1)) * u64::from(tasks.unwrap_or(1));
        (self.cpus_per_task.is_some() || tasks.is_some()).then_some(product)
    }

    fn implied_cpus(&self) -> Option<u64> {
        let asked = Asked::of(self).ok()?;
        Some(
            self.cpus_of_tasks(&asked)
                .max(self.cpus_of_nodes(asked.nodes))
                .max(self.cpus_of_gpus(asked.gpus)),
        )
    }

    /// `--cpus-per-gpu` times the GPUs of a task.
    pub(super) fn implied_cpus_per_task(&self) -> Option<u64> {
        let each = self.cpus_per_gpu?;
        let gpus = Asked::of(self).ok()?.models.iter().map(|model| model.per_task).max()?;
        (gpus > 0).then(|| gpus.saturating_mul(each.into()))
    }

    fn cpus_per_task_echo(&self) -> bool {
        self.cpus_per_task.map(u64::from) == self.implied_cpus_per_task()
    }

    /// Whether the field means the same in both jobs, however it is spelt.
    pub fn same(&self, other: &Self, field: Field) -> bool {
        self.identical(other, field) || self.equivalent(other, field)
    }

    /// Takes over `fields` of `other`, and nothing that depends on them.
    pub fn copy_fields(&mut self, other: &Self, fields: Fields) {
        fields.iter().for_each(|field| self.copy(other, field));
    }

    /// The fields that differ in meaning.
    pub fn differences(&self, other: &Self) -> Fields {
        Fields::all().iter().filter(|&field| !self.same(other, field)).collect()
    }

    fn equivalent(&self, other: &Self, field: Field) -> bool {
        let (ours, theirs) = match field {
            Field::Partitions => {
                return BTreeSet::from_iter(self.partition_names()) == other.partition_names().collect();
            }
            Field::Licenses => (&self.licenses, &other.licenses),
            Field::RequiredNodes => (&self.required_nodes, &other.required_nodes),
            Field::ExcludedNodes => (&self.excluded_nodes, &other.excluded_nodes),
            Field::TresPerJob => (&self.tres_per_job, &other.tres_per_job),
            Field::TresPerNode => (&self.tres_per_node, &other.tres_per_node),
            Field::TresPerSocket => (&self.tres_per_socket, &other.tres_per_socket),
            Field::TresPerTask => (&self.tres_per_task, &other.tres_per_task),
            _ => return false,
        };
        let (ours, theirs) = (ours.as_deref().unwrap_or_default(), theirs.as_deref().unwrap_or_default());
        match field {
            Field::Licenses => licenses::same(ours, theirs),
            Field::RequiredNodes | Field::ExcludedNodes => same_hosts(ours, theirs),
            _ => tres_within(ours, theirs) && tres_within(theirs, ours),
        }
    }
}

/// Whether `theirs` asks for as much of each resource as `ours` does. It allocates nothing.
fn tres_within(ours: &str, theirs: &str) -> bool {
    // Comparing lists is quadratic, and two long ones may safely be taken to differ.
    const LONGEST: usize = 1024;
    let count = |list, like: &gres::Item| {
        let alike =
            gres::items(list).flatten().filter(|item| (item.name, item.model) == (like.name, like.model));
        alike.map(|item| item.count).filter(|&count| count > 0).last()
    };
    // `cpu=` only repeats `--cpus-per-task`.
    let agrees = |item: gres::Item| item.name == "cpu" || count(ours, &item) == count(theirs, &item);
    ours.len() <= LONGEST && theirs.len() <= LONGEST && gres::items(ours).all(|item| item.is_ok_and(agrees))
}

fn same_hosts(ours: &str, theirs: &str) -> bool {
    // Longer lists are not worth expanding under slurmctld's locks, and are taken to differ.
    const LONGEST: usize = 4096;
    let hosts = |text| {
        let list = HostList::parse(text).ok().filter(|list| list.is_within(LONGEST))?;
        Some(list.iter().collect::<BTreeSet<_>>())
    };
    ours.is_empty() == theirs.is_empty() && hosts(ours).is_some_and(|ours| Some(ours) == hosts(theirs))
}
