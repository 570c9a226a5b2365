//! What a node remembers in slurmd's spool directory: its inventory, and each running job's grant.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use nix::time::{ClockId, clock_gettime};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Site, Survey};
use crate::devices::{Inventory, Report};
use crate::record::grant::Grant;
use crate::record::log::{Directory, MAX_LINE_BYTES, Version};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    v: Version,
    /// The one that slurmd read.
    pub slurm_conf: PathBuf,
    /// A dynamic node's `Gres=`.
    pub gres: Option<String>,
    pub inventory: Inventory,
    /// See [`Inventory::has_unnamed_gpus`].
    pub has_unnamed_gpus: bool,
    /// What the last node record said.
    pub reported: Option<Report>,
    /// The controller is yet to hear of it.
    #[serde(default)]
    pub untold: bool,
}

impl State {
    /// Surveys the node. A configuration that cannot be read leaves it unverified.
    pub fn survey(site: &Site, gres: Option<String>) -> Self {
        let earlier = Self::load(site).map(|state| state.inventory.slots).unwrap_or_default();
        let survey = Survey::new(&site.slurm_conf).map_err(Box::from);
        let inventory = survey.and_then(|survey| survey.inventory(&site.node, gres.as_deref(), &earlier));
        let inventory = inventory.unwrap_or_else(|error| Inventory::unknown(error.to_string()));
        let has_unnamed_gpus = inventory.has_unnamed_gpus();
        Self {
            v: Version,
            slurm_conf: site.slurm_conf.clone(),
            gres,
            inventory,
            has_unnamed_gpus,
            reported: None,
            untold: false,
        }
    }

    pub fn load(site: &Site) -> Option<Self> {
        load(site, "json")
    }

    /// It names the cards that a reboot loses, so it has to outlast a power cut.
    pub fn save(&self, site: &Site) -> io::Result<()> {
        directory(site, Directory::create)?.replace_durably(&name(site, "json"), &serde_json::to_vec(self)?)
    }
}

pub fn save_grant(site: &Site, grant: &Grant) -> io::Result<()> {
    let name = name(site, &format!("job{}", grant.job_id));
    directory(site, Directory::create)?.replace(&name, &serde_json::to_vec(grant)?)
}

/// The grant that the job's prolog saved, which is then forgotten.
pub fn take_grant(site: &Site, job: u32) -> Option<Grant> {
    let ending = format!("job{job}");
    let grant = load(site, &ending)?;
    let _ = directory(site, Directory::open).and_then(|directory| directory.remove(&name(site, &ending)));
    Some(grant)
}

/// Jobs outlive slurmd but not the machine, and those that a crash ended had no epilog.
pub fn forget_grants_before_boot(site: &Site) -> io::Result<()> {
    let boot = SystemTime::now() - Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME)?);
    let (directory, prefix) = (directory(site, Directory::open)?, name(site, "job"));
    for entry in site.spool.iter().flat_map(std::fs::read_dir).flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(&prefix) && entry.metadata()?.modified()? < boot {
            directory.remove(&name)?;
        }
    }
    Ok(())
}

fn load<T: DeserializeOwned>(site: &Site, ending: &str) -> Option<T> {
    let bytes = directory(site, Directory::open).ok()?.read(&name(site, ending), MAX_LINE_BYTES).ok()?;
    serde_json::from_slice(&bytes).ok()
}

/// Several slurmd on one machine may share a spool directory.
fn name(site: &Site, ending: &str) -> String {
    format!("{}.{ending}", site.node.replace('/', "_"))
}

fn directory(site: &Site, open: fn(&std::path::Path) -> io::Result<Directory>) -> io::Result<Directory> {
    open(
        site.spool
            .as_deref()
            .ok_or_else(|| io::Error::new(ErrorKind::NotFound, "SlurmdSpoolDir is not known"))?,
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::devices::Verdict;

    #[test]
    fn the_state_of_format_1_is_read() {
        let state: State =
            serde_json::from_str(include_str!("../../tests/data/format-1/node/n1.json")).unwrap();
        assert_eq!((state.inventory.slots.len(), state.reported.unwrap().verdict), (4, Verdict::Missing));
    }
}
