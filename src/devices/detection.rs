//! The hardware that was found, and how.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::names::{self, Driver};
use super::{fake, pci};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    FakeGpus,
    Nvml,
    Procfs,
    Sysfs,
}

/// A GPU or a MIG slice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub source: Source,
    /// The product's name. `None` where the source does not give it.
    pub model: Option<String>,
    /// Vendor and device, such as `8086:0bd5`, to show where there is no name.
    pub pci_id: Option<String>,
    pub uuid: Option<String>,
    pub bus: Option<String>,
    pub files: Vec<String>,
    /// Its place when Slurm detects it. Those without one come last.
    pub order: Option<usize>,
    /// Directories of procfs and sysfs that last as long as the device does.
    pub witnesses: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Detection {
    /// The directory that holds `dev`, `proc` and `sys`.
    pub root: PathBuf,
    /// The fake_gpus.conf that stands in for the hardware.
    pub fake: Option<PathBuf>,
    /// The sources that answered, even with no device.
    pub sources: Vec<Source>,
    /// Why others did not.
    pub failures: Vec<String>,
    pub devices: Vec<Device>,
}

impl Detection {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), ..Self::default() }
    }

    pub fn from_fake(path: &Path) -> Self {
        let mut detection = Self { fake: Some(path.into()), ..Self::default() };
        detection.add(Source::FakeGpus, fake::read(path).map(Some));
        detection
    }

    /// Takes the answer of `source`, which is `Ok(None)` where that source does not exist.
    pub fn add(&mut self, source: Source, answer: Result<Option<Vec<Device>>, String>) {
        match answer {
            Ok(None) => {}
            Ok(Some(devices)) => {
                self.sources.push(source);
                self.devices.extend(devices);
            }
            Err(cause) => self.failures.push(format!("{source}: {cause}")),
        }
    }

    /// The source that would list a GPU with these files, if the node had it.
    pub(super) fn authority(&self, files: &[String]) -> Option<Source> {
        let named = files.iter().find_map(|file| names::kernel_name(file));
        self.sources.iter().copied().find(|source| match (source, &named) {
            (Source::FakeGpus, _) | (Source::Nvml | Source::Procfs, Some((Driver::Nvidia, _))) => true,
            // A DRM device that we did not list is another vendor's, or a partition of a card.
            (Source::Sysfs, Some((Driver::Drm, name))) => {
                !self.root.join("sys/class/drm").join(name).exists()
            }
            _ => false,
        })
    }

    /// Why `device` is no longer usable, by a look that asks no driver.
    pub(super) fn loss(&self, device: &Device) -> Option<String> {
        if device.bus.as_ref().is_some_and(|bus| pci::has_fallen(&pci::directory(&self.root, bus))) {
            return Some("it has fallen off the bus (its PCI revision reads ff)".into());
        }
        let gone = device.witnesses.iter().find(|directory| !directory.exists())?;
        Some(format!("{} is gone", gone.display()))
    }
}

impl Device {
    pub(super) fn new(source: Source, files: Vec<String>) -> Self {
        let witnesses = Vec::new();
        Self { source, model: None, pci_id: None, uuid: None, bus: None, files, order: None, witnesses }
    }

    /// Adds `directory` to the witnesses, if it is there now.
    pub(super) fn witness(&mut self, directory: PathBuf) {
        self.witnesses.extend(Some(directory).filter(|directory| directory.exists()));
    }

    /// Whether gres.conf means this device by `files`. Only the driver's names count, so neither
    /// the order of the cards nor the directory of the files matters.
    pub(super) fn has_files(&self, files: &[String]) -> bool {
        if self.source == Source::FakeGpus {
            return self.files.iter().map(Path::new).eq(files.iter().map(Path::new));
        }
        let mut wanted = files.iter().filter_map(|file| names::kernel_name(file)).peekable();
        wanted.peek().is_some()
            && wanted.all(|(_, name)| self.files.iter().any(|own| Path::new(own).ends_with(&name)))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::FakeGpus => "fake_gpus.conf",
            Self::Nvml => "NVML",
            Self::Procfs => "procfs",
            Self::Sysfs => "sysfs",
        })
    }
}
