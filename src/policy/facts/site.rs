//! Reads the facts about the cluster.

use std::collections::BTreeSet;

use super::job::minutes;
use super::scope::{Scope, View};
use crate::cluster::{Index, Memory, NodeSet, Partition, Shape, TimeLimit, units};
use crate::policy::value::{EvalError, Evaluated, Value};

/// A field of a partition or a shape. A partition's hardware is that of all its shapes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Member {
    Name,
    IsDefault,
    Exclusive,
    MaxTime,
    DefaultTime,
    Shapes,
    Partitions,
    Nodes,
    NodeCount,
    Cpus,
    Sockets,
    Memory,
    Gpus,
    FewestGpus,
    GpusByType,
    GpuTypes,
    Features,
    TotalCpus,
    Setting(Setting),
}

/// What slurm.conf says of a partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    AllowGroups,
    AllowAccounts,
    DenyAccounts,
    AllowQos,
    DenyQos,
    AllowAllocNodes,
    Alternate,
    BillingWeights,
    Flags,
    State,
    Qos,
    MinNodes,
    MaxNodes,
    MaxCpusPerNode,
    MaxCpusPerSocket,
    DefMemPerCpu,
    DefMemPerNode,
    MaxMemPerCpu,
    MaxMemPerNode,
    MaxShare,
    PriorityJobFactor,
    PriorityTier,
}

impl Setting {
    /// A limit that is not set reads as `unlimited`, and a default as zero.
    fn of(self, partition: &Partition) -> Evaluated<Value<'_>> {
        let settings = || partition.settings.as_deref().ok_or(EvalError::NotYetKnown);
        let most = |limit: Option<u64>| limit.map_or(Value::Int(units::UNLIMITED), Value::count);
        Ok(match (self, partition.default_memory) {
            (Self::AllowGroups, _) => Value::Names(&settings()?.allow_groups),
            (Self::AllowAccounts, _) => Value::Names(&settings()?.allow_accounts),
            (Self::DenyAccounts, _) => Value::Names(&settings()?.deny_accounts),
            (Self::AllowQos, _) => Value::Names(&settings()?.allow_qos),
            (Self::DenyQos, _) => Value::Names(&settings()?.deny_qos),
            (Self::AllowAllocNodes, _) => Value::Text(&settings()?.allow_alloc_nodes),
            (Self::Alternate, _) => Value::Text(&settings()?.alternate),
            (Self::BillingWeights, _) => Value::Text(&settings()?.billing_weights),
            (Self::Flags, _) => Value::Names(&settings()?.flags),
            (Self::State, _) => Value::Text(&settings()?.state),
            (Self::Qos, _) => Value::Text(partition.qos.as_deref().unwrap_or_default()),
            (Self::MinNodes, _) => Value::count(partition.min_nodes),
            (Self::MaxNodes, _) => most(partition.max_nodes.map(u64::from)),
            (Self::MaxCpusPerNode, _) => most(settings()?.max_cpus_per_node.map(u64::from)),
            (Self::MaxCpusPerSocket, _) => most(settings()?.max_cpus_per_socket.map(u64::from)),
            (Self::DefMemPerCpu, Some(Memory::PerCpu(mb)))
            | (Self::DefMemPerNode, Some(Memory::PerNode(mb))) => Value::count(mb),
            (Self::DefMemPerCpu | Self::DefMemPerNode, _) => Value::Int(0),
            (Self::MaxMemPerCpu, _) => most(partition.max_memory_per_cpu),
            (Self::MaxMemPerNode, _) => most(settings()?.max_memory_per_node),
            (Self::MaxShare, _) => Value::count(settings()?.max_share),
            (Self::PriorityJobFactor, _) => Value::count(settings()?.priority_job_factor),
            (Self::PriorityTier, _) => Value::count(settings()?.priority_tier),
        })
    }
}

pub fn partition<'a>(scope: &Scope<'a>, view: View) -> Evaluated<Value<'a>> {
    scope.cluster()?;
    let place = scope.place(view)?;
    Ok(Value::Partition(place.partition.ok_or_else(|| EvalError::NoSuchPartition(place.name.into()))?))
}

pub fn name<'a>(scope: &Scope<'a>, _: View) -> Evaluated<Value<'a>> {
    Ok(Value::Text(&scope.cluster()?.name))
}

pub fn partitions<'a>(scope: &Scope<'a>, _: View) -> Evaluated<Value<'a>> {
    let by_name =
        scope.cluster()?.partitions.iter().map(|each| Ok((each.name.as_str(), Value::Partition(each))));
    scope.context.slice(by_name).map(Value::Map)
}

pub fn default_partition<'a>(scope: &Scope<'a>, _: View) -> Evaluated<Value<'a>> {
    Ok(Value::Text(scope.cluster()?.default_partition().map_or("", |default| &default.name)))
}

pub fn shapes<'a>(scope: &Scope<'a>, _: View) -> Evaluated<Value<'a>> {
    Value::list(scope.context, scope.cluster()?.shapes.iter().map(Value::Shape))
}

impl<'a> Scope<'a> {
    pub fn member(&self, member: Member, of: Value<'a>) -> Evaluated<Value<'a>> {
        let cluster = self.cluster()?;
        match (member, of) {
            (Member::Name, Value::Partition(partition)) => Ok(Value::Text(&partition.name)),
            (Member::IsDefault, Value::Partition(partition)) => Ok(Value::Bool(partition.is_default)),
            (Member::Exclusive, Value::Partition(partition)) => Ok(Value::Bool(partition.exclusive)),
            (Member::MaxTime | Member::DefaultTime, Value::Partition(partition)) => {
                let default = partition.default_time.filter(|_| member == Member::DefaultTime);
                Ok(minutes(default.or(partition.max_time).unwrap_or(TimeLimit::Unlimited)))
            }
            (Member::Setting(setting), Value::Partition(partition)) => setting.of(partition),
            (
                Member::Shapes | Member::Nodes | Member::Features | Member::TotalCpus,
                Value::Partition(partition),
            ) => {
                self.context.charge(partition.shapes.len())?;
                self.hardware(member, cluster.shapes_of(partition))
            }
            (_, Value::Partition(partition)) => {
                self.summary(member, cluster.index(), cluster.nodes_of(partition))
            }
            (Member::Partitions, Value::Shape(shape)) => {
                self.context.charge(cluster.partitions.len())?;
                let at = cluster.shapes.element_offset(shape).unwrap_or(usize::MAX);
                let holders = cluster.partitions.iter().filter(|each| each.shapes.binary_search(&at).is_ok());
                Value::list(self.context, holders.map(|partition| Value::Text(&partition.name)))
            }
            (Member::Nodes, Value::Shape(shape)) => Ok(Value::Text(&shape.nodes)),
            (_, Value::Shape(shape)) => self.hardware(member, std::iter::once(shape)),
            _ => Ok(of),
        }
    }

    /// What the index tells of a partition's `nodes`, however many shapes they have.
    fn summary(&self, member: Member, index: &'a Index, nodes: &NodeSet) -> Evaluated<Value<'a>> {
        let hardware = index.hardware().iter().filter(|alike| alike.nodes.intersects(nodes));
        let amount = match member {
            Member::NodeCount => Some(nodes.len() as u64),
            Member::Memory => Some(index.memory_range(nodes)[1]),
            Member::Cpus => hardware.map(|alike| alike.cpus.into()).max(),
            Member::Gpus => hardware.map(|alike| alike.gpus_of(None)).max(),
            Member::FewestGpus => hardware.map(|alike| alike.gpus_of(None)).min(),
            _ => {
                let types = hardware.flat_map(|alike| &alike.gpus).filter_map(|gpus| gpus.model.as_deref());
                return Value::list(self.context, BTreeSet::from_iter(types).into_iter().map(Value::Text));
            }
        };
        Ok(Value::count(amount.unwrap_or(0)))
    }

    /// Of several shapes, the largest amount and every name.
    fn hardware(&self, member: Member, shapes: impl Iterator<Item = &'a Shape>) -> Evaluated<Value<'a>> {
        let names = |all: BTreeSet<&'a str>| Value::list(self.context, all.into_iter().map(Value::Text));
        let types = |shape: &'a Shape| {
            shape.gpus.iter().filter_map(|gpus| Some((gpus.model.as_deref()?, gpus.count.into())))
        };
        let amount: fn(&Shape) -> u64 = match member {
            Member::Cpus => |shape| shape.cpus.into(),
            Member::Sockets => |shape| shape.sockets.into(),
            Member::Memory => |shape| shape.memory,
            Member::Gpus => Shape::all_gpus,
            Member::NodeCount => {
                return Ok(Value::count(shapes.map(|shape| u64::from(shape.count)).sum::<u64>()));
            }
            Member::TotalCpus => {
                return Ok(Value::count(
                    shapes.map(|shape| u64::from(shape.count) * u64::from(shape.cpus)).sum::<u64>(),
                ));
            }
            Member::GpusByType => return self.tally(shapes.flat_map(types), i64::saturating_add),
            Member::GpuTypes => return names(shapes.flat_map(types).map(|(name, _)| name).collect()),
            Member::Features => {
                return names(shapes.flat_map(|shape| &shape.features).map(|name| name.as_str()).collect());
            }
            Member::Nodes => {
                let lists: Vec<&str> = shapes.map(|shape| shape.nodes.as_str()).collect();
                return self.context.text(&lists.join(",")).map(Value::Text);
            }
            _ => return Value::list(self.context, shapes.map(Value::Shape)),
        };
        Ok(Value::count(shapes.map(amount).max().unwrap_or(0)))
    }
}
