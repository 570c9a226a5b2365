//! Finds a node's GPUs, and sets them against its configuration.

use std::cell::OnceCell;
use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::conf::{self, Conf};
use crate::devices::{Configured, Detection, Device, Inventory, Slot, Source, detect_drm, fake, nvidia};
use crate::os::{child, nvml};
use crate::slurm::release;

/// The longest wait for NVML. It can take seconds to wake the cards.
pub const MAX_NVML_WAIT: Duration = Duration::from_secs(10);
/// The longest wait for procfs, and for sysfs. A driver that is stuck blocks its files too.
pub const MAX_KERNEL_WAIT: Duration = Duration::from_secs(3);

/// This machine's GPUs, and one configuration to set them against.
pub struct Survey {
    pub slurm_conf: PathBuf,
    pub conf: Conf,
    pub gres_conf: Conf,
    detection: OnceCell<Detection>,
}

impl Survey {
    pub fn new(slurm_conf: &Path) -> Result<Self, conf::Error> {
        let (conf, gres_conf) = (Conf::read(slurm_conf)?, conf::gres::read(slurm_conf)?);
        Ok(Self { slurm_conf: slurm_conf.into(), conf, gres_conf, detection: OnceCell::new() })
    }

    /// `gres` is the `Gres=` of a node that has no line in slurm.conf.
    pub fn configured(&self, node: &str, gres: Option<&str>) -> Result<Configured, Box<dyn Error>> {
        let gres = match gres {
            Some(gres) => gres,
            None => {
                let undefined = || format!("{} defines no node {node}", self.slurm_conf.display());
                self.conf.node(node)?.ok_or_else(undefined)?.get("Gres").unwrap_or_default()
            }
        };
        Ok(Configured::new(node, gres, &self.gres_conf)?)
    }

    /// `earlier` is what was known of the node's GPUs.
    pub fn inventory(
        &self,
        node: &str,
        gres: Option<&str>,
        earlier: &[Slot],
    ) -> Result<Inventory, Box<dyn Error>> {
        let configured = self.configured(node, gres)?;
        let mut inventory =
            Inventory::new(configured, self.detection.get_or_init(|| detect(Some(&self.slurm_conf))).clone());
        inventory.remember(earlier);
        Ok(inventory)
    }
}

/// The GPUs of this machine, or those of the fake_gpus.conf beside `slurm_conf`.
pub fn detect(slurm_conf: Option<&Path>) -> Detection {
    if let Some(fake) = slurm_conf.and_then(fake::beside) {
        return Detection::from_fake(&fake);
    }
    detect_hardware(&env::var_os("GRESGATE_SYSROOT").map_or_else(|| "/".into(), PathBuf::from))
}

/// `root` holds `dev`, `proc` and `sys`.
pub(super) fn detect_hardware(root: &Path) -> Detection {
    let mut detection = Detection::new(root);
    let by_nvml = || {
        let cards = nvml::cards(release::SLICES_ARE_IN_CARD_ORDER).map_err(|error| error.to_string())?;
        Ok(cards.map(|cards| nvidia::devices(root, Source::Nvml, &cards)))
    };
    detection.add(Source::Nvml, ask(MAX_NVML_WAIT, by_nvml));
    if detection.sources.is_empty() {
        detection.add(Source::Procfs, ask(MAX_KERNEL_WAIT, || nvidia::detect_procfs(root)));
    }
    detection.add(Source::Sysfs, ask(MAX_KERNEL_WAIT, || Ok(detect_drm(root))));
    detection
}

type Answer = Result<Option<Vec<Device>>, String>;

fn ask(limit: Duration, source: impl FnOnce() -> Answer) -> Answer {
    child::run(limit, source).map_err(|failure| failure.to_string())?
}
