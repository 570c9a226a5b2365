//! AMD and Intel GPUs, through the render nodes in sysfs.

use std::fs;
use std::path::Path;

use super::{Device, Source, names, pci};

/// `None` where the kernel has no DRM devices at all.
pub fn detect(root: &Path) -> Option<Vec<Device>> {
    let class = Some(root.join("sys/class/drm")).filter(|class| class.is_dir())?;
    let nodes = pci::entries(&class).into_iter().filter(|name| name.starts_with("renderD"));
    let mut devices: Vec<_> = nodes.filter_map(|name| device(root, &class, &name)).collect();
    // Both vendors' libraries, and so Slurm, count in the order of the bus.
    devices.sort_by(|a, b| a.bus.cmp(&b.bus));
    devices.iter_mut().enumerate().for_each(|(order, device)| device.order = Some(order));
    Some(devices)
}

fn device(root: &Path, class: &Path, render: &str) -> Option<Device> {
    let card = class.join(render).join("device");
    let vendor =
        pci::attribute(&card, "vendor").filter(|vendor| vendor == pci::AMD || vendor == pci::INTEL)?;
    let product = pci::attribute(&card, "device").unwrap_or_default();
    let primary = pci::entries(&card.join("drm")).into_iter().filter(|name| name.starts_with("card"));
    let files = primary
        .chain([render.to_owned()])
        .map(|name| format!("{}", root.join("dev/dri").join(name).display()));
    let mut device = Device {
        model: pci::attribute(&card, "product_name").map(|name| names::model(&name)),
        pci_id: Some(format!("{vendor}:{product}").replace("0x", "")),
        uuid: pci::attribute(&card, "unique_id"),
        bus: bus(&card),
        ..Device::new(Source::Sysfs, files.collect())
    };
    device.witness(card);
    Some(device)
}

fn bus(card: &Path) -> Option<String> {
    let announced = || {
        pci::attribute(card, "uevent")?
            .lines()
            .find_map(|line| line.strip_prefix("PCI_SLOT_NAME=").map(String::from))
    };
    announced().or_else(|| Some(fs::read_link(card).ok()?.file_name()?.to_str()?.to_owned()))
}
