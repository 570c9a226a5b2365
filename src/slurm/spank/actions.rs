//! Requests that change a node or a job. An error is a sentence.

use std::ffi::c_int;

use nix::errno::Errno;

use crate::slurm::query::describe;
use crate::slurm::release::abi;
use crate::slurm::{sys, text};

pub fn drain(node: &str, reason: &str) -> Result<(), String> {
    let reason = text::c_string(reason);
    update("drain", node, |message| {
        message.node_state = sys::NODE_STATE_DRAIN as _;
        message.reason = reason.as_ptr().cast_mut();
    })
}

pub fn resume(node: &str) -> Result<(), String> {
    update("resume", node, |message| message.node_state = sys::NODE_RESUME as _)
}

/// Unlike a resume, this clears nothing but the drain.
pub fn undrain(node: &str) -> Result<(), String> {
    update("resume", node, |message| message.node_state = sys::NODE_STATE_UNDRAIN as _)
}

pub fn set_extra(node: &str, extra: &str) -> Result<(), String> {
    let extra = text::c_string(extra);
    update("set the extra field of", node, |message| message.extra = extra.as_ptr().cast_mut())
}

/// Puts a batch job back in the queue, not held, and returns true. Any other job it cancels, after
/// showing its user `why`, provided that the controller holds its steps back until the prolog ends.
pub fn withdraw(job: u32, why: &str) -> Result<bool, String> {
    let id = abi::job_argument(job);
    let cannot_be_requeued = |code| [sys::ESLURM_DISABLED, sys::ESLURM_BATCH_ONLY].contains(&(code as _));
    // SAFETY: the calls take numbers, and a string that ends in NUL and is only read.
    let requeued = unsafe {
        match checked(|| sys::slurm_requeue(id, 0)) {
            Err(code) if cannot_be_requeued(code) && steps_wait_for_prolog() => {
                sys::slurm_notify_job(id, text::c_string(why).as_ptr().cast_mut());
                match checked(|| sys::slurm_kill_job(id, libc::SIGKILL as u16, 0)) {
                    Err(code) if code != sys::ESLURM_ALREADY_DONE as c_int => Err(code),
                    _ => Ok(false),
                }
            }
            requeued => requeued.map(|()| true),
        }
    };
    requeued.map_err(|code| format!("cannot requeue job {job}: {}", describe(code)))
}

/// Asks the controller, because 23.02 and 23.11 do not send `PrologFlags` to the prolog's process.
fn steps_wait_for_prolog() -> bool {
    let mut conf = std::ptr::null_mut();
    // SAFETY: the call writes one pointer, to a message that is ours to read and free.
    let flags = checked(|| unsafe { sys::slurm_load_ctl_conf(0, &raw mut conf) }).map(|()| unsafe {
        let flags = u64::from((*conf).prolog_flags);
        abi::free_conf(conf);
        flags
    });
    let has = |flag: u64| flags.is_ok_and(|flags| flags & flag != 0);
    has(sys::PROLOG_FLAG_ALLOC as u64) && !has(sys::PROLOG_FLAG_NOHOLD as u64)
}

pub fn reconfigure() -> Result<(), String> {
    // SAFETY: the call takes nothing.
    checked(|| unsafe { sys::slurm_reconfigure() })
        .map_err(|code| format!("cannot reconfigure Slurm: {}", describe(code)))
}

/// `fill` may put in pointers to strings that outlive this call.
fn update(what: &str, node: &str, fill: impl FnOnce(&mut sys::update_node_msg_t)) -> Result<(), String> {
    let name = text::c_string(node);
    let mut message = sys::update_node_msg_t::default();
    // SAFETY: `message` is valid, and Slurm only reads the strings in it.
    let result = checked(|| unsafe {
        sys::slurm_init_update_node_msg(&raw mut message);
        message.node_names = name.as_ptr().cast_mut();
        fill(&mut message);
        sys::slurm_update_node(&raw mut message)
    });
    result.map_err(|code| format!("cannot {what} {node}: {}", describe(code)))
}

fn checked(call: impl FnOnce() -> c_int) -> Result<(), c_int> {
    Errno::clear();
    match call() {
        0 => Ok(()),
        -1 => Err(Errno::last_raw()),
        code => Err(code),
    }
}
