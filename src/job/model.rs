//! Finds a GPU model that passes for another.
//!
//! Slurm matches models by a checksum of their names, so `--gres=gpu:41004:1` gets an h100.

use std::fmt;

use super::Asked;
use crate::cluster::{Cluster, Text};

/// A model that no node has, and that Slurm might grant all the same. It displays as the reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FalseModel(Text);

/// A rule about a model would not know it under such a name.
pub fn false_model(asked: &Asked, cluster: &Cluster) -> Option<FalseModel> {
    let real = || cluster.shapes.iter().flat_map(|shape| &shape.gpus).filter_map(|gpus| gpus.model.as_ref());
    let mut unknown = asked
        .models
        .iter()
        .filter_map(|model| model.name.as_ref())
        .filter(|&name| real().all(|real| real != name));
    // Bytes that are not UTF-8 arrive spelt out, so their checksum is lost.
    let passes = |name: &&Text| name.contains('\\') || real().any(|real| checksum(real) == checksum(name));
    unknown.find(passes).cloned().map(FalseModel)
}

/// The sum of the name's groups of four characters, each read as a little-endian number.
fn checksum(name: &str) -> u32 {
    let widened = name.bytes().map(|byte| i32::from(byte as std::ffi::c_char).cast_unsigned());
    widened
        .zip([0, 8, 16, 24].into_iter().cycle())
        .fold(0, |sum, (byte, shift)| sum.wrapping_add(byte << shift))
}

impl FalseModel {
    pub fn help(&self) -> &'static str {
        "name a model as `sinfo -o %G` spells it"
    }
}

impl fmt::Display for FalseModel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "no node has GPUs of the model \"{}\"", crate::printable(&self.0))
    }
}
