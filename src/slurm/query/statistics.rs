//! The controller's counters, as `sdiag` shows them.

use super::raw::{array, copy};
use super::{Error, rpc};
use crate::cluster::statistics::{Load, RpcType, RpcUser, Statistics};
use crate::slurm::{symbol, sys};

pub fn statistics() -> Result<Statistics, Error> {
    let load = |out| {
        let mut request = sys::stats_info_request_msg_t { command_id: sys::STAT_COMMAND_GET as u16 };
        // SAFETY: both pointers are valid for the call.
        unsafe { sys::slurm_get_statistics(out, &raw mut request) }
    };
    // SAFETY: the message is ours, and is freed after it is read.
    rpc::call("the statistics", load, |message| unsafe {
        let statistics = read(&*message);
        sys::slurm_free_stats_response_msg(message);
        statistics
    })
}

/// # Safety
/// Slurm unpacked `raw`.
unsafe fn read(raw: &sys::stats_info_response_msg_t) -> Statistics {
    let named = symbol::exists(c"rpc_num2string");
    // SAFETY: the caller's contract.
    unsafe {
        let types = columns(raw.rpc_type_id, raw.rpc_type_cnt, raw.rpc_type_time, raw.rpc_type_size);
        let by_type = types.map(|(id, count, total_time)| {
            let name = if named { copy(sys::rpc_num2string(id)) } else { id.to_string().into() };
            RpcType { id, name, count, total_time }
        });
        let users = columns(raw.rpc_user_id, raw.rpc_user_cnt, raw.rpc_user_time, raw.rpc_user_size);
        Statistics {
            load: Load {
                server_threads: raw.server_thread_count,
                agent_queue: raw.agent_queue_size,
                dbd_agent_queue: raw.dbd_agent_queue_size,
                jobs_pending: raw.jobs_pending,
                jobs_running: raw.jobs_running,
                last_schedule_time: raw.schedule_cycle_last,
                last_backfill_time: raw.bf_cycle_last,
            },
            rpc_by_type: by_type.collect(),
            rpc_by_user: users.map(|(uid, count, total_time)| RpcUser { uid, count, total_time }).collect(),
        }
    }
}

/// The rows of three parallel arrays, without those that count nothing.
///
/// # Safety
/// Each pointer is null or points to `size` values, which outlive the result.
unsafe fn columns<T: Copy + 'static>(
    ids: *const T,
    counts: *const u32,
    times: *const u64,
    size: u32,
) -> impl Iterator<Item = (T, u64, u64)> {
    // SAFETY: the caller's contract.
    let rows = unsafe { array(ids, size).iter().zip(array(counts, size)).zip(array(times, size)) };
    rows.map(|((&id, &count), &time)| (id, count.into(), time)).filter(|row| row.1 > 0)
}
