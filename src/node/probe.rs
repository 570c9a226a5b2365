//! Asks the drivers what the machine has. Each is asked in a child process that can be killed.

use std::env;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::devices::nvidia::{self, NvmlAnswer, ProcfsAnswer};
use crate::devices::{Detection, Device, Problem, Source, drm, nvidia_procfs};
use crate::os::child::{self, Failure};
use crate::os::nvml;
use crate::slurm::release::SLICES_ARE_IN_CARD_ORDER;

/// The longest wait for NVML to start every card. Slurm ends a health check after a minute.
pub const MAX_NVML_WAIT: Duration = Duration::from_secs(45);
/// The longest wait for procfs, and for sysfs. A driver that is stuck blocks its files too.
pub const MAX_KERNEL_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Probe {
    /// The directory that holds `dev`, `proc` and `sys`.
    pub root: PathBuf,
    pub nvml: nvml::Environment,
    /// A job's cgroup may hide cards from this process.
    confined: bool,
}

/// What procfs and sysfs list.
#[derive(Clone)]
pub struct Listing {
    procfs: ProcfsAnswer,
    sysfs: Result<Option<Vec<Device>>, String>,
}

impl Probe {
    pub fn of_this_process() -> Self {
        Self::new(Path::new("/"), &nvml::Environment::default())
    }

    /// `root` and `nvml` are what slurmd had.
    pub fn new(root: &Path, nvml: &nvml::Environment) -> Self {
        let root = Path::new("/").join(root);
        let root = env::var_os("GRESGATE_SYSROOT").and_then(|own| path::absolute(own).ok()).unwrap_or(root);
        Self { root, nvml: nvml::Environment::current(nvml), confined: false }
    }

    /// For the command, which a user may run inside a job. A prolog script is outside the job's cgroup.
    pub fn for_command(self) -> Self {
        let is_set = |name| env::var_os(name).is_some();
        Self { confined: is_set("SLURM_JOB_ID") && !is_set("SLURM_SCRIPT_CONTEXT"), ..self }
    }

    pub fn detect(&self) -> Detection {
        self.combine(self.list(), self.ask_nvml(MAX_NVML_WAIT))
    }

    pub fn list(&self) -> Listing {
        Listing {
            procfs: read(&nvidia::procfs_directory(&self.root), || nvidia_procfs::cards(&self.root)),
            sysfs: read(&drm::class_directory(&self.root), || drm::detect(&self.root)),
        }
    }

    pub fn ask_nvml(&self, limit: Duration) -> Result<NvmlAnswer, Failure> {
        self.nvml.all_cards(limit, SLICES_ARE_IN_CARD_ORDER)
    }

    pub fn combine(&self, listing: Listing, nvml: Result<NvmlAnswer, Failure>) -> Detection {
        let mut detection = Detection::new(&self.root);
        detection.nvml_timed_out = matches!(nvml, Err(Failure::Hung(_)));
        detection.confined = self.confined;
        let nvml = nvml.unwrap_or_else(|failure| Err(Problem::unverified(format!("NVML: {failure}"))));
        nvidia::add(&mut detection, nvml, listing.procfs);
        detection.add(Source::Sysfs, listing.sysfs);
        detection
    }
}

fn read<T: Serialize + DeserializeOwned>(
    directory: &Path,
    list: impl FnOnce() -> T,
) -> Result<Option<T>, String> {
    directory
        .is_dir()
        .then(|| child::run(MAX_KERNEL_WAIT, list).map_err(|failure| failure.to_string()))
        .transpose()
}
