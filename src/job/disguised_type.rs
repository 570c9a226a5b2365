//! Finds a GPU type that passes for another.
//!
//! Slurm matches types by a checksum of their names, so `--gres=gpu:41004:1` gets an h100.

use std::fmt;

use super::Asked;
use crate::cluster::{Cluster, Text};

/// A type that no node has, and that Slurm might grant all the same. It displays as the reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DisguisedType(Text);

/// A rule about a type would not know it under such a name.
pub fn disguised_type(asked: &Asked, cluster: &Cluster) -> Option<DisguisedType> {
    let real = || cluster.index().gpu_types().iter();
    let mut unknown = asked
        .types
        .iter()
        .filter_map(|gpu_type| gpu_type.name.as_ref())
        .filter(|&name| real().all(|real| real != name));
    // Bytes that are not UTF-8 arrive spelt out, so their checksum is lost.
    let passes = |name: &&Text| name.contains('\\') || real().any(|real| checksum(real) == checksum(name));
    unknown.find(passes).cloned().map(DisguisedType)
}

/// The sum of the name's groups of four characters, each read as a little-endian number.
fn checksum(name: &str) -> u32 {
    let widened = name.bytes().map(|byte| i32::from(byte as std::ffi::c_char).cast_unsigned());
    widened
        .zip([0, 8, 16, 24].into_iter().cycle())
        .fold(0, |sum, (byte, shift)| sum.wrapping_add(byte << shift))
}

impl DisguisedType {
    pub fn help(&self) -> &'static str {
        "name a type as `sinfo -o %G` spells it"
    }
}

impl fmt::Display for DisguisedType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "no node has GPUs of the type \"{}\"", crate::printable(&self.0))
    }
}
