//! The symbols that Slurm looks up. Each is a shim that lets no panic reach C.

mod cli_filter;
mod job_submit;
mod prep;
mod spank;

use crate::slurm::sys;

#[unsafe(export_name = "plugin_name")]
static PLUGIN_NAME: [u8; 9] = *b"gresgate\0";

/// With this type Slurm compares only the major release, in every role, so one build outlives
/// Slurm's minor updates. The file's name selects the role.
#[unsafe(export_name = "plugin_type")]
static PLUGIN_TYPE: [u8; 6] = *b"spank\0";

#[unsafe(export_name = "plugin_version")]
static PLUGIN_VERSION: u32 = sys::SLURM_VERSION_NUMBER;
