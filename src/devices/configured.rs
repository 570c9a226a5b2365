//! The GPUs that slurm.conf and gres.conf give a node.

use serde::{Deserialize, Serialize};

use super::report::{Counts, UNTYPED, count};
use crate::conf::gres::{self, MAX_DEVICES, MAX_NODE_FILES, link_position};
use crate::conf::{self, Conf};

/// One GPU that Slurm counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    /// Slurm's `Type`.
    #[serde(rename = "model")]
    pub kind: Option<String>,
    /// None where Slurm has tied it to no device.
    pub files: Vec<String>,
    /// Its own place in `Links`.
    pub order: Option<usize>,
    /// The card last seen here, so that it can be named once it is gone.
    pub uuid: Option<String>,
    pub bus: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Configured {
    /// In the order of `Gres=`, then of gres.conf.
    pub slots: Vec<Slot>,
    pub auto_detect: Option<String>,
    /// Jobs can also ask for part of a GPU, as `shard` or `mps`.
    pub shared: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Conf(#[from] conf::Error),
    #[error("Gres={0}: {1}")]
    Gres(String, crate::gres::Error),
    #[error("Gres={0}: more than {MAX_DEVICES} GPUs")]
    TooMany(String),
}

impl Configured {
    /// `gres` is the node's `Gres=`. It sets the count of each type: gres.conf supplies files for
    /// that many, and its others are left out.
    pub fn new(node: &str, gres: &str, gres_conf: &Conf) -> Result<Self, Error> {
        let own = gres::for_node(gres_conf, node)?;
        let mut offered = Vec::new();
        for resource in own.resources.iter().filter(|resource| resource.is_gpu()) {
            let fileless = if resource.devices.is_empty() { resource.count()? } else { 0 };
            let devices = resource.devices.iter().cloned().chain((0..fileless).map(|_| Vec::new()));
            let room = MAX_NODE_FILES - offered.len();
            offered.extend(devices.take(room.min(MAX_DEVICES)).map(|files| (resource, files)));
        }
        let (types, shared) = types(gres)?;
        let mut slots = Vec::new();
        for (kind, count) in types {
            let fits = |offer: Option<&str>| {
                kind.is_none_or(|kind| offer.is_some_and(|offer| offer.eq_ignore_ascii_case(kind)))
            };
            let mut taken = offered.extract_if(.., |(resource, _)| fits(resource.gpu_type()));
            slots.extend((0..count).map(|_| {
                let (resource, files) = taken.next().unzip();
                let order = resource.and_then(|resource| link_position(resource.links()?));
                Slot {
                    kind: kind.map(String::from),
                    files: files.unwrap_or_default(),
                    order,
                    ..Slot::default()
                }
            }));
        }
        Ok(Self { slots, auto_detect: own.auto_detect, shared })
    }

    pub fn counts(&self) -> Counts {
        count(self.slots.iter().map(|slot| slot.kind.as_deref().unwrap_or(UNTYPED)))
    }
}

/// Whether the GRES `name` is a part of a GPU.
pub fn is_share(name: &str) -> bool {
    ["shard", "mps"].iter().any(|share| name.eq_ignore_ascii_case(share))
}

type Types<'a> = Vec<(Option<&'a str>, u64)>;

/// The count of each type in the order first named, and whether GPUs are shared.
fn types(gres: &str) -> Result<(Types<'_>, bool), Error> {
    let (mut types, mut total, mut shared) = (Types::new(), 0_u64, false);
    for item in crate::gres::items(gres) {
        let item = item.map_err(|error| Error::Gres(gres.into(), error))?;
        shared |= item.count > 0 && is_share(item.name);
        if !item.name.eq_ignore_ascii_case("gpu") || item.count == 0 {
            continue;
        }
        total = total.saturating_add(item.count);
        if total > MAX_DEVICES as u64 {
            return Err(Error::TooMany(gres.into()));
        }
        match types.iter_mut().find(|(kind, _)| *kind == item.model) {
            Some((_, count)) => *count += item.count,
            None => types.push((item.model, item.count)),
        }
    }
    Ok((types, shared))
}
