//! NVIDIA GPUs and MIG slices, from NVML's answers or from the driver's files in procfs.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Device, Source, names, pci};

/// A card as the driver describes it.
pub struct Card {
    pub name: Option<String>,
    pub uuid: Option<String>,
    pub bus: Option<String>,
    /// The number in `/dev/nvidiaN`.
    pub minor: u32,
    /// The driver's own number for the card, which follows the bus and not the minor.
    pub index: usize,
    pub slices: Vec<Slice>,
}

/// A MIG compute instance.
pub struct Slice {
    /// Such as `3g.20gb`.
    pub profile: Option<String>,
    pub uuid: Option<String>,
    pub gpu_instance: u32,
    pub compute_instance: u32,
    /// See [`Device::order`].
    pub order: Option<usize>,
}

/// What Slurm can grant of `cards`: the slices of a card that has some, or else the card.
pub fn devices(root: &Path, source: Source, cards: &[Card]) -> Vec<Device> {
    let minors = fs::read_to_string(root.join("proc/driver/nvidia-caps/mig-minors")).unwrap_or_default();
    let mut devices = Vec::new();
    for card in cards {
        let whole = card.whole(root, source);
        devices.extend(card.slices.iter().map(|slice| slice.device(root, card, &whole, &minors)));
        devices.extend(card.slices.is_empty().then_some(whole));
    }
    devices
}

/// `None` where the driver is not loaded.
pub fn detect_procfs(root: &Path) -> Result<Option<Vec<Device>>, String> {
    let directory = root.join("proc/driver/nvidia/gpus");
    if !directory.is_dir() {
        return Ok(None);
    }
    let mut cards = Vec::new();
    for bus in pci::entries(&directory) {
        // The driver refuses the read for a card that it has lost.
        let Ok(text) = fs::read_to_string(directory.join(&bus).join("information")) else { continue };
        let field = |key: &str| {
            let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?.trim();
            // Until a card has been opened once, the driver may not know these.
            (value != "Unknown" && !value.contains('?')).then(|| value.to_owned())
        };
        if field("GPU Excluded").as_deref() == Some("Yes") {
            continue;
        }
        let minor = field("Device Minor").and_then(|minor| minor.parse().ok());
        let minor = minor.ok_or_else(|| format!("the card at {bus} has no Device Minor"))?;
        let (name, uuid, index) = (field("Model"), field("GPU UUID"), cards.len());
        cards.push(Card { name, uuid, bus: Some(bus), minor, index, slices: slices(root, minor) });
    }
    Ok(Some(devices(root, Source::Procfs, &cards)))
}

fn mig_directory(root: &Path, minor: u32) -> PathBuf {
    root.join(format!("proc/driver/nvidia/capabilities/gpu{minor}/mig"))
}

/// procfs has a directory for each instance, but neither its profile nor its UUID.
fn slices(root: &Path, minor: u32) -> Vec<Slice> {
    let numbered = |directory: &Path, stem: &'static str| {
        let names = pci::entries(directory).into_iter();
        names.filter_map(move |name| name.strip_prefix(stem)?.parse::<u32>().ok())
    };
    let directory = mig_directory(root, minor);
    let of_instance = |gpu_instance| {
        numbered(&directory.join(format!("gi{gpu_instance}")), "ci").map(move |compute_instance| Slice {
            profile: None,
            uuid: None,
            gpu_instance,
            compute_instance,
            order: None,
        })
    };
    numbered(&directory, "gi").flat_map(of_instance).collect()
}

impl Card {
    fn whole(&self, root: &Path, source: Source) -> Device {
        let file = root.join(format!("dev/nvidia{}", self.minor)).display().to_string();
        let mut device = Device {
            model: self.name.as_deref().map(names::model),
            uuid: self.uuid.clone(),
            bus: self.bus.as_deref().map(pci::address),
            order: Some(self.index),
            ..Device::new(source, vec![file])
        };
        if let Some(bus) = device.bus.clone() {
            device.witness(pci::directory(root, &bus));
            device.witness(root.join("proc/driver/nvidia/gpus").join(bus));
        }
        device
    }
}

impl Slice {
    fn device(&self, root: &Path, card: &Card, whole: &Device, minors: &str) -> Device {
        let (gi, ci) = (self.gpu_instance, self.compute_instance);
        // Slurm cuts the card's name at its first dash: nvidia_a100_3g.20gb.
        let family = whole.model.as_deref().and_then(|model| model.split('-').next());
        let by_place = || Some(format!("MIG-{}/{gi}/{ci}", card.uuid.as_ref()?));
        let mut device = Device {
            model: family.zip(self.profile.as_ref()).map(|(family, profile)| format!("{family}_{profile}")),
            uuid: self.uuid.clone().or_else(by_place),
            order: self.order,
            ..whole.clone()
        };
        for instance in [format!("gi{gi}"), format!("gi{gi}/ci{ci}")] {
            let key = format!("gpu{}/{instance}/access ", card.minor);
            if let Some(minor) = minors.lines().find_map(|line| line.strip_prefix(&key)) {
                let file = root.join(format!("dev/nvidia-caps/nvidia-cap{}", minor.trim()));
                device.files.push(file.display().to_string());
            }
        }
        device.witness(mig_directory(root, card.minor).join(format!("gi{gi}/ci{ci}")));
        device
    }
}
