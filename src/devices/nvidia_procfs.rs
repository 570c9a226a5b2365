//! NVIDIA's cards as the driver lists them in procfs.
//!
//! The driver answers from what it has cached, also for a card that it has lost. So these files name
//! the cards and say little of their health.

use std::fs;
use std::path::Path;

use super::nvidia::{Card, Slice, mig_directory, procfs_directory};
use super::pci;
use super::verdict::Problem;

/// In the order of the bus.
pub fn cards(root: &Path) -> Vec<Card> {
    let cards = pci::entries(&procfs_directory(root)).into_iter().filter_map(|bus| card(root, bus));
    cards.enumerate().map(|(index, card)| Card { index, ..card }).collect()
}

/// `None` for a card that the driver was told to leave alone.
fn card(root: &Path, bus: String) -> Option<Card> {
    let text = fs::read_to_string(procfs_directory(root).join(&bus).join("information")).unwrap_or_default();
    let field =
        |key: &str| text.lines().find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim()));
    let known =
        |key| field(key).filter(|value| *value != "Unknown" && !value.contains('?')).map(String::from);
    if field("GPU Excluded") == Some("Yes") {
        return None;
    }
    let minor = field("Device Minor").and_then(|minor| minor.parse().ok());
    let mut card = Card {
        name: known("Model"),
        uuid: known("GPU UUID"),
        minor,
        slices: minor.map(|minor| slices(root, minor)).filter(|slices| !slices.is_empty()),
        ..Card::default()
    };
    card.health.problem = if pci::has_fallen(&pci::directory(root, &bus)) {
        Some(Problem::missing(pci::FALLEN))
    } else if pci::is_absent(root, &bus) {
        Some(Problem::missing(format!("the PCI bus has no device {bus}")))
    } else if minor.is_none() {
        Some(Problem::unverified(format!("procfs does not describe the card at {bus}")))
    } else if field("GPU UUID").is_some() && card.uuid.is_none() {
        Some(Problem::unverified(format!("the driver has not started the card at {bus}, or failed to")))
    } else {
        None
    };
    Some(Card { bus: Some(bus), ..card })
}

/// procfs has a directory for each instance, but neither its profile nor its UUID.
fn slices(root: &Path, minor: u32) -> Vec<Slice> {
    let numbered = |directory: &Path, stem: &'static str| {
        let names = pci::entries(directory).into_iter();
        names.filter_map(move |name| name.strip_prefix(stem)?.parse::<u32>().ok())
    };
    let directory = mig_directory(root, minor);
    let of_instance = |gpu_instance| {
        let instances = numbered(&directory.join(format!("gi{gpu_instance}")), "ci");
        instances.map(move |compute_instance| Slice { gpu_instance, compute_instance, ..Slice::default() })
    };
    numbered(&directory, "gi").flat_map(of_instance).collect()
}
