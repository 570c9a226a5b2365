//! What `sdiag` shows. Times are in microseconds.

use serde::{Deserialize, Serialize};

use crate::cluster::Text;

/// Counts run from slurmctld's start, or from the last `sdiag --reset`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Statistics {
    pub load: Load,
    pub rpc_by_type: Vec<RpcType>,
    pub rpc_by_user: Vec<RpcUser>,
}

/// How busy the controller is at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Load {
    pub server_threads: u32,
    pub agent_queue: u32,
    pub dbd_agent_queue: u32,
    pub jobs_pending: u32,
    pub jobs_running: u32,
    pub last_schedule_time: u32,
    pub last_backfill_time: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RpcType {
    pub id: u16,
    pub name: Text,
    pub count: u64,
    pub total_time: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RpcUser {
    pub uid: u32,
    pub count: u64,
    pub total_time: u64,
}
