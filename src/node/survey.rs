//! Finds a node's GPUs, and sets them against its configuration.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::conf::{self, Conf};
use crate::devices::{Configured, Detection, Device, Inventory, Slot, Source, detect_drm, nvidia};
use crate::slurm::{child, nvml};

/// The longest wait for NVML. It can take seconds to wake the cards.
pub const MAX_NVML_WAIT: Duration = Duration::from_secs(10);
/// The longest wait for procfs, and for sysfs. A driver that is stuck blocks its files too.
pub const MAX_KERNEL_WAIT: Duration = Duration::from_secs(3);

/// `gres` is the node's `Gres=` if it has no line in slurm.conf, and `earlier` what was known of it.
pub fn survey(
    node: &str,
    slurm_conf: &Path,
    gres: Option<&str>,
    earlier: &[Slot],
) -> Result<Inventory, Box<dyn std::error::Error>> {
    let conf = Conf::read(slurm_conf)?;
    let gres = match (conf.node(node)?, gres) {
        (_, Some(gres)) => gres,
        (Some(entry), None) => entry.get("Gres").unwrap_or_default(),
        (None, None) => return Err(format!("{} defines no node {node}", slurm_conf.display()).into()),
    };
    let configured = Configured::new(node, gres, &conf::gres::read(slurm_conf)?)?;
    let mut inventory = Inventory::new(configured, detect(slurm_conf));
    inventory.remember(earlier);
    Ok(inventory)
}

/// The GPUs of this machine, or those of the fake_gpus.conf beside `slurm_conf`.
pub fn detect(slurm_conf: &Path) -> Detection {
    let fake = slurm_conf.with_file_name("fake_gpus.conf");
    if fake.exists() {
        return Detection::from_fake(&fake);
    }
    let root = env::var_os("GRESGATE_SYSROOT").map_or_else(|| "/".into(), PathBuf::from);
    let mut detection = Detection::new(&root);
    let by_nvml = || {
        let cards = nvml::cards().map_err(|error| error.to_string())?;
        Ok(cards.map(|cards| nvidia::devices(&root, Source::Nvml, &cards)))
    };
    detection.add(Source::Nvml, ask(MAX_NVML_WAIT, by_nvml));
    if detection.sources.is_empty() {
        detection.add(Source::Procfs, ask(MAX_KERNEL_WAIT, || nvidia::detect_procfs(&root)));
    }
    detection.add(Source::Sysfs, ask(MAX_KERNEL_WAIT, || Ok(detect_drm(&root))));
    detection
}

type Answer = Result<Option<Vec<Device>>, String>;

fn ask(limit: Duration, source: impl FnOnce() -> Answer) -> Answer {
    child::run(limit, source).map_err(|failure| failure.to_string())?
}
