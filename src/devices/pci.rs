//! A card on the PCI bus, through sysfs.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

pub const AMD: &str = "0x1002";
pub const INTEL: &str = "0x8086";

pub const FALLEN: &str = "it has fallen off the bus (its PCI revision reads ff)";

pub fn directory(root: &Path, bus: &str) -> PathBuf {
    root.join("sys/bus/pci/devices").join(bus)
}

/// One of sysfs's one-line files; `None` if it is absent or empty.
pub fn attribute(directory: &Path, name: &str) -> Option<String> {
    let text = fs::read_to_string(directory.join(name)).ok()?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// A card that has left the bus answers every read with all ones. `config` asks the card, while
/// `revision` is what the kernel read when it last scanned the bus.
pub fn has_fallen(directory: &Path) -> bool {
    let mut header = [0; 12];
    let asked =
        File::open(directory.join("config")).and_then(|mut file| file.read_exact(&mut header)).is_ok();
    let [.., revision, _, _, class] = header;
    // Some healthy Radeons have the revision ff, but no card has that class.
    if asked && attribute(directory, "vendor").as_deref() == Some(AMD) {
        return class == 0xff;
    }
    revision == 0xff
        || attribute(directory, "revision").is_some_and(|text| text.trim_start_matches("0x") == "ff")
}

/// Whether sysfs lists the PCI bus, and no device at `bus`.
pub fn is_absent(root: &Path, bus: &str) -> bool {
    directory(root, "").is_dir() && !directory(root, bus).exists()
}

/// A warning, if the card's link has fewer lanes than both its ends could have.
pub fn narrow_link(card: &Path) -> Option<String> {
    let lanes = |name| attribute(card, name)?.parse::<u32>().ok().filter(|lanes| (1..=32).contains(lanes));
    let (current, own) = (lanes("current_link_width")?, lanes("max_link_width")?);
    let most = own.min(lanes("../max_link_width").unwrap_or(own));
    (current < most).then(|| format!("its PCIe link has {current} lanes of {most}"))
}

/// An address as sysfs spells it. NVML pads the domain to eight digits and writes capitals.
pub fn address(text: &str) -> String {
    let text = text.trim().to_ascii_lowercase();
    match text.split_once(':') {
        Some((domain, rest)) => format!("{:0>4}:{rest}", domain.trim_start_matches('0')),
        None => text,
    }
}

/// The entries of a directory, by name; none if it cannot be read.
pub fn entries(directory: &Path) -> Vec<String> {
    let listed = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> = listed.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}
