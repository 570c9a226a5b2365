//! The controller's partitions.

use std::ops::Range;

use super::config::{Defaults, read_memory};
use super::raw::{array, copy, node_ranges};
use super::{Error, rpc};
use crate::cluster::{Memory, Text, TimeLimit};
use crate::slurm::sys;

#[derive(Clone, Debug, Default)]
pub struct Partitions {
    pub list: Vec<PartitionInfo>,
}

#[derive(Clone, Debug, Default)]
pub struct PartitionInfo {
    pub name: Text,
    /// For [`Nodes::positions`](super::Nodes::positions).
    pub nodes: Vec<Range<usize>>,
    /// The same as a node list, which also names those that the controller hides.
    pub node_list: Text,
    pub is_default: bool,
    pub is_hidden: bool,
    /// It takes new jobs and starts them.
    pub is_up: bool,
    /// Every job here gets whole nodes.
    pub exclusive: bool,
    pub min_nodes: u32,
    pub max_nodes: Option<u32>,
    /// It takes no new jobs.
    pub is_closed: bool,
    /// The alternate partition, while this one takes no jobs.
    pub diverted_to: Option<Text>,
    pub max_time: Option<TimeLimit>,
    pub default_time: Option<TimeLimit>,
    /// The partition's own.
    pub defaults: Defaults,
    pub max_memory: Option<Memory>,
    pub qos: Option<Text>,
}

impl Partitions {
    pub fn load() -> Result<Self, Error> {
        // SAFETY: `out` is valid for the call.
        let load = |out| unsafe { sys::slurm_load_partitions(0, out, sys::SHOW_ALL as u16) };
        // SAFETY: the message is ours.
        rpc::call("the partitions", load, |message| unsafe { Self::from_raw(message) })
    }

    /// Reads a message, and frees it.
    ///
    /// # Safety
    /// Slurm unpacked `message`, and nothing else points to it.
    pub unsafe fn from_raw(message: *mut sys::partition_info_msg_t) -> Self {
        // SAFETY: the caller's contract.
        unsafe {
            let raw = array((*message).partition_array, (*message).record_count);
            let list = raw.iter().map(|partition| PartitionInfo::read(partition)).collect();
            let partitions = Self { list };
            sys::slurm_free_partition_info_msg(message);
            partitions
        }
    }
}

impl PartitionInfo {
    pub fn node_count(&self) -> usize {
        self.nodes.iter().map(Range::len).sum()
    }

    /// # Safety
    /// Slurm unpacked `partition`.
    unsafe fn read(partition: &sys::partition_info_t) -> Self {
        let has = |flag: u64| u64::from(partition.flags) & flag != 0;
        let is_closed = u32::from(partition.state_up) & sys::PARTITION_SUBMIT == 0;
        // SAFETY: the caller's contract.
        unsafe {
            Self {
                name: copy(partition.name),
                nodes: node_ranges(partition.node_inx),
                is_default: has(sys::PART_FLAG_DEFAULT as u64),
                is_hidden: has(sys::PART_FLAG_HIDDEN as u64),
                is_up: u32::from(partition.state_up) == sys::PARTITION_UP,
                exclusive: partition.max_share == 0,
                min_nodes: partition.min_nodes,
                max_nodes: Some(partition.max_nodes).filter(|most| (1..sys::NO_VAL).contains(most)),
                is_closed,
                diverted_to: Some(copy(partition.alternate))
                    .filter(|alternate| is_closed && !alternate.is_empty()),
                max_memory: read_memory(partition.max_mem_per_cpu),
                qos: Some(copy(partition.qos_char)).filter(|qos| !qos.is_empty()),
                node_list: copy(partition.nodes),
                max_time: time_limit(partition.max_time),
                default_time: time_limit(partition.default_time),
                defaults: Defaults::read(partition.def_mem_per_cpu, partition.job_defaults_list.cast()),
            }
        }
    }
}

fn time_limit(minutes: u32) -> Option<TimeLimit> {
    match minutes {
        sys::NO_VAL => None,
        sys::INFINITE => Some(TimeLimit::Unlimited),
        minutes => Some(TimeLimit::Minutes(minutes)),
    }
}
