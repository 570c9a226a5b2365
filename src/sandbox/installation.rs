//! Finds the programs and libraries that a sandbox runs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Error, Result};
use crate::conf::Conf;
use crate::slurm::RELEASE;
use crate::slurm::query::find_slurm_conf;

/// The names under which Slurm loads the library.
pub(super) const ROLE_FILES: [&str; 4] =
    ["job_submit_gresgate.so", "cli_filter_gresgate.so", "prep_gresgate.so", "spank_gresgate.so"];

const SLURM_PACKAGES: &str = "slurmctld, slurmd and slurm-client (Debian, Ubuntu), \
                              or slurm, slurm-slurmctld and slurm-slurmd (RHEL, SUSE); no service need run";

#[derive(Clone, Debug)]
pub struct Installation {
    /// The `gresgate` command.
    pub command: PathBuf,
    /// `libgresgate.so`.
    pub library: PathBuf,
    /// Slurm's own plugins.
    pub plugin_dir: PathBuf,
}

impl Installation {
    /// The installation around the `gresgate` command at `command`.
    pub fn around(command: &Path) -> Result<Self> {
        if let Some(other) = installed_release(&program("slurmctld")?).filter(|found| found != RELEASE) {
            return Err(Error::OtherRelease(other));
        }
        let plugin_dir = plugin_dir().ok_or(Error::NotInstalled("Slurm's auth_munge.so", SLURM_PACKAGES))?;
        let beside = command.parent().unwrap_or(command);
        let candidates = [
            // `cargo test` and `cargo run` refresh only this copy.
            beside.join("deps/libgresgate.so"),
            beside.join("libgresgate.so"),
            beside.join("../lib/gresgate/libgresgate.so"),
        ];
        let library = candidates
            .into_iter()
            .chain(installed_libraries(&plugin_dir))
            .find_map(|path| path.canonicalize().ok());
        let library =
            library.ok_or(Error::NotInstalled("libgresgate.so", "it beside the gresgate command"))?;
        Ok(Self { command: command.to_owned(), library, plugin_dir })
    }
}

/// Where the library may lie in a site's own plugin directories, or in Slurm's.
fn installed_libraries(plugin_dir: &Path) -> Vec<PathBuf> {
    let site = Conf::read(&find_slurm_conf()).unwrap_or_default();
    let directories = site.get("PluginDir").into_iter().flat_map(env::split_paths).chain([plugin_dir.into()]);
    directories.flat_map(|directory| ROLE_FILES.map(|name| directory.join(name))).collect()
}

/// The directory in which the installed Slurm looks for plugins by default.
pub fn plugin_dir() -> Option<PathBuf> {
    let slurm = ["slurmctld", "slurmd", "sbatch"].iter().find_map(|name| program(name).ok())?;
    plugin_dir_under(slurm.canonicalize().ok()?.ancestors().nth(2)?)
}

/// The same for the Slurm under `prefix`.
pub fn plugin_dir_under(prefix: &Path) -> Option<PathBuf> {
    let prefix = glob::Pattern::escape(prefix.to_str()?);
    let patterns =
        ["lib*/slurm*", "lib/*/slurm*"].map(|directory| format!("{prefix}/{directory}/auth_munge.so"));
    let plugin = patterns.iter().filter_map(|pattern| glob::glob(pattern).ok()).flatten().flatten().next()?;
    plugin.parent().map(Path::to_owned)
}

/// Looks in the `sbin` directories too, which an ordinary user's PATH leaves out.
pub fn program(name: &'static str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .filter(|directory| directory.is_absolute())
        .flat_map(|directory| [directory.join(name), directory.with_file_name("sbin").join(name)])
        .chain([Path::new("/usr/sbin").join(name)])
        .find(|candidate| candidate.is_file())
        .ok_or(Error::NotInstalled(name, if name == "munged" { "munge" } else { SLURM_PACKAGES }))
}

/// The major release of one of Slurm's programs, as it lies on disk.
pub fn installed_release(program: &Path) -> Option<String> {
    let output = Command::new(program).arg("-V").env("SLURM_CONF", "/dev/null").output().ok()?;
    Some(str::from_utf8(&output.stdout).ok()?.split_whitespace().nth(1)?.get(..RELEASE.len())?.to_owned())
}
