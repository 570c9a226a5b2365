//! A Slurm that is not yet the one in use.

use std::path::{Path, PathBuf};

use super::plugin_file::built_for;
use crate::sandbox::{installed_release, plugin_dir_under};

pub struct NextSlurm {
    /// Such as `24.11`.
    pub(super) release: String,
    pub(super) prefix: PathBuf,
    pub(super) plugin_dir: Option<PathBuf>,
}

impl NextSlurm {
    /// `prefix` is where it is installed, or where its packages are unpacked.
    pub fn find(prefix: &Path) -> Result<Self, String> {
        let prefixes = [prefix.to_owned(), prefix.join("usr")];
        let found = prefixes.into_iter().find_map(|prefix| {
            let plugin_dir = plugin_dir_under(&prefix);
            // A plugin says it without being run, which an unpacked program may be unable to do.
            let plugin =
                plugin_dir.as_ref().and_then(|directory| std::fs::read(directory.join("auth_munge.so")).ok());
            let programs = ["sbin/slurmctld", "sbin/slurmd", "bin/sinfo"].into_iter();
            let mut releases = programs.filter_map(|program| installed_release(&prefix.join(program)));
            let release = plugin.and_then(|plugin| built_for(&plugin)).or_else(|| releases.next())?;
            Some(Self { release, prefix, plugin_dir })
        });
        found.ok_or_else(|| {
            format!(
                "there is no Slurm under {}\nhelp: name the directory that holds its bin, sbin and lib",
                prefix.display()
            )
        })
    }
}
