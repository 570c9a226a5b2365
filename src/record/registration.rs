//! `nodes.jsonl`: what the controller saw of each node's registration and GRES.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::log::Version;
use crate::cluster::Text;
use crate::devices::{Report, Verdict};
use crate::gres::Gpus;

pub const FILE: &str = "nodes.jsonl";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Registration {
    pub v: Version,
    pub time: Timestamp,
    pub node: Text,
    #[serde(flatten)]
    pub news: News,
}

/// What happened to a node. It reads as the end of a sentence about the node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct News {
    pub event: Event,
    /// The node's GRES as the controller has it.
    pub gres: Text,
    /// What it was before, if that differs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub was: Option<Text>,
    /// Why Slurm found the registration invalid.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invalid: Option<Text>,
    /// What the node has published with `publish=extra`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inventory: Option<Report>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Register,
    Gres,
    Inventory,
}

impl News {
    pub fn is_fault(&self) -> bool {
        // The node may be content with a slurm.conf that is not the controller's.
        let offered = Gpus::parse(&self.gres).map_or(0, |gpus| gpus.total);
        let falls_short = |found: &Report| {
            found.verdict == Verdict::Ok
                && found.detected.values().fold(0, |sum: u64, &n| sum.saturating_add(n)) < offered
        };
        self.invalid.is_some()
            || self.inventory.as_ref().is_some_and(|found| found.verdict.is_fault() || falls_short(found))
    }
}

impl fmt::Display for News {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let or_none = |gres: &Text| if gres.is_empty() { "none".into() } else { gres.clone() };
        match self.event {
            Event::Register => write!(f, "registered with GRES {}", or_none(&self.gres))?,
            Event::Gres => write!(f, "changed GRES to {}", or_none(&self.gres))?,
            Event::Inventory => write!(f, "has a new inventory for GRES {}", or_none(&self.gres))?,
        }
        if let Some(was) = &self.was {
            write!(f, " (was {})", or_none(was))?;
        }
        if let Some(reason) = &self.invalid {
            write!(f, "; Slurm finds that invalid: {reason}")?;
        }
        self.inventory.iter().try_for_each(|inventory| write!(f, "; it reports {inventory}"))
    }
}
