//! Submits jobs as a program does that links libslurm, past the checks of Slurm's own clients.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::path::Path;
use std::ptr::null_mut;

#[path = "../../src/slurm/symbol.rs"]
#[allow(dead_code)]
mod symbol;

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
pub mod sys {
    use super::symbol::Symbol;
    include!(concat!(env!("OUT_DIR"), "/slurm.rs"));
}

pub struct Libslurm(());

impl Libslurm {
    /// The library keeps its configuration for good, so only one test may open it.
    pub fn open(slurm_conf: &Path) -> Self {
        let slurm_conf = CString::new(slurm_conf.to_str().unwrap()).unwrap();
        // A Slurm that was built from source has its library beside its headers, where no loader looks.
        let own = concat!(env!("GRESGATE_SLURM_INCLUDE"), "/../lib/libslurm.so");
        let library = CString::new(if Path::new(own).exists() { own } else { "libslurm.so" }).unwrap();
        // SAFETY: both names end in NUL.
        unsafe {
            assert!(!libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL).is_null());
            sys::slurm_init(slurm_conf.as_ptr());
        }
        Self(())
    }

    /// Submits a held job as root. The error is Slurm's code.
    pub fn submit(&self, fill: impl FnOnce(&mut sys::job_desc_msg_t)) -> Result<(), i32> {
        let mut environment = [c"PATH=/bin".as_ptr().cast_mut()];
        let (mut job, mut answer) = (sys::job_desc_msg_t::default(), null_mut());
        // SAFETY: Slurm only reads the strings, which outlive the call, and the answer is ours.
        unsafe {
            sys::slurm_init_job_desc_msg(&mut job);
            (job.user_id, job.group_id, job.priority, job.min_cpus) = (0, 0, 0, 1);
            (job.script, job.work_dir) = (c"#!/bin/sh\n".as_ptr().cast_mut(), c"/".as_ptr().cast_mut());
            (job.environment, job.env_size) = (environment.as_mut_ptr(), 1);
            fill(&mut job);
            if sys::slurm_submit_batch_job(&mut job, &mut answer) != 0 {
                return Err(nix::errno::Errno::last_raw());
            }
            sys::slurm_free_submit_response_response_msg(answer);
        }
        Ok(())
    }
}
