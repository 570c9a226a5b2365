//! A node's GPUs in the order that Slurm numbers them.

use std::cmp::Reverse;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::names::{self, natural, type_fits};
use super::{Configured, Detection, Device, Slot, Source};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    /// A slot's position is Slurm's index for it.
    pub slots: Vec<Slot>,
    pub detection: Detection,
    /// Slurm's `AutoDetect` for this node.
    pub auto_detect: Option<String>,
    /// See [`Configured::shared`].
    pub shared: bool,
    /// Why the node's configuration could not be read.
    pub fault: Option<String>,
}

impl Inventory {
    pub fn new(configured: Configured, detection: Detection) -> Self {
        let Configured { slots, auto_detect, shared } = configured;
        let mut inventory = Self { slots, detection, auto_detect, shared, fault: None };
        if inventory.detection.sources.iter().any(|&source| inventory.slurm_sees(source)) {
            inventory.merge_as_slurm_does();
        }
        inventory
    }

    /// An inventory that knows nothing, and why.
    pub fn unknown(cause: String) -> Self {
        Self { fault: Some(cause), ..Self::default() }
    }

    /// Whether Slurm's own detection finds the devices that `source` does.
    pub(super) fn slurm_sees(&self, source: Source) -> bool {
        let methods: &[&str] = match source {
            Source::FakeGpus => return true,
            Source::Nvml | Source::Procfs => &["nvml", "nvidia", "full"],
            Source::Sysfs => &["rsmi", "oneapi", "full"],
        };
        self.auto_detect.as_ref().is_some_and(|method| methods.contains(&method.as_str()))
    }

    /// With detection, Slurm fills slots that have no file, then sorts by bus order and by file.
    fn merge_as_slurm_does(&mut self) {
        let seen = self.detection.devices.iter().filter(|device| self.slurm_sees(device.source));
        let seen: Vec<_> = seen.collect();
        // AutoDetect=nvidia reads procfs and learns no order.
        let ordered = self.detection.fake.is_some() || self.auto_detect.as_deref() != Some("nvidia");
        let claims = claim(&self.slots, &seen);
        for (slot, device) in self.slots.iter_mut().zip(claims) {
            let Some(device) = device.map(|index| seen[index]) else { continue };
            if type_fits(slot.model.as_deref(), device.model.as_deref()) {
                slot.order = device.order.filter(|_| ordered);
            }
            if slot.files.is_empty() {
                // Of a DRM card's two nodes, Slurm takes the render node.
                let skipped = if device.source == Source::Sysfs { device.files.len() - 1 } else { 0 };
                slot.files = device.files[skipped..].to_vec();
            }
        }
        self.slots.sort_by_cached_key(|slot| {
            (slot.files.is_empty(), slot.order.unwrap_or(usize::MAX), natural(&slot.files))
        });
    }

    /// Notes which card is in each slot. A slot without one takes the name of a card that `earlier`
    /// knew and that is gone: after a reboot the minors close up, so the file may have been another's.
    pub fn remember(&mut self, earlier: &[Slot]) {
        let devices: Vec<_> = self.detection.devices.iter().collect();
        let claims = claim(&self.slots, &devices);
        let is_gone = |slot: &&Slot| match (&slot.uuid, &slot.bus) {
            (None, None) => false,
            (None, bus) => devices.iter().all(|device| device.bus != *bus),
            (uuid, _) => devices.iter().all(|device| device.uuid != *uuid),
        };
        let mut gone: Vec<_> = earlier.iter().filter(is_gone).collect();
        for (slot, device) in self.slots.iter_mut().zip(claims) {
            if let Some(device) = device.map(|index| devices[index]) {
                (slot.uuid, slot.bus) = (device.uuid.clone(), device.bus.clone());
            } else if let Some(index) = likeliest(&gone, slot) {
                let was = gone.remove(index);
                (slot.uuid, slot.bus) = (was.uuid.clone(), was.bus.clone());
            }
        }
    }

    /// Whether a job's environment names every GPU that it holds. Slurm lists only one type there,
    /// and lists a shard as if it were the whole GPU.
    pub fn environment_suffices(&self) -> bool {
        !self.shared
            && !self.slots.is_empty()
            && self.slots.iter().all(|slot| slot.model == self.slots[0].model)
    }

    /// Whether Slurm may leave GPUs out of a job's environment, as it does those that have no
    /// device file when slurmd starts.
    pub fn has_unnamed_gpus(&self) -> bool {
        use std::os::unix::fs::FileTypeExt;
        let is_device =
            |file: &String| Path::new(file).metadata().is_ok_and(|found| found.file_type().is_char_device());
        let mut files = self.slots.iter().flat_map(|slot| &slot.files).peekable();
        !self.slots.is_empty() && (files.peek().is_none() || !files.all(is_device))
    }

    /// The slots that a job's GPU numbers mean. They are positions, except where Slurm gives the
    /// numbers of the device files, such as 128 for `renderD128`.
    pub fn positions(&self, numbers: &[u32]) -> Vec<usize> {
        let positions = || numbers.iter().map(|&number| number as usize).collect::<Vec<_>>();
        if numbers.iter().all(|&number| (number as usize) < self.slots.len()) {
            return positions();
        }
        let by_file = |&number: &u32| {
            let has_it = |file: &String| names::split_number(file).is_some_and(|(_, own)| own == number);
            self.slots.iter().position(|slot| slot.files.iter().any(has_it))
        };
        numbers.iter().map(by_file).collect::<Option<_>>().unwrap_or_else(positions)
    }
}

fn likeliest(gone: &[&Slot], slot: &Slot) -> Option<usize> {
    let same_file = gone.iter().position(|was| !slot.files.is_empty() && was.files == slot.files);
    same_file.or_else(|| gone.iter().position(|was| was.model == slot.model))
}

/// For each slot, its device. A slot with files takes the device that has them. The others choose
/// by type, the longest type first, so that `a100` leaves an `a100_80gb` to the slot that names it.
pub(super) fn claim(slots: &[Slot], devices: &[&Device]) -> Vec<Option<usize>> {
    let mut free: Vec<_> = (0..devices.len()).collect();
    free.sort_by_cached_key(|&index| natural(&devices[index].files));
    let mut turns: Vec<_> = (0..slots.len()).collect();
    turns.sort_by_key(|&turn| {
        (slots[turn].files.is_empty(), Reverse(slots[turn].model.as_ref().map(String::len)))
    });
    let mut claims = vec![None; slots.len()];
    for turn in turns {
        let slot = &slots[turn];
        let free_devices = || free.iter().map(|&index| devices[index]).enumerate();
        let chosen = if slot.files.is_empty() {
            let fitting = free_devices()
                .filter(|(_, device)| type_fits(slot.model.as_deref(), device.model.as_deref()));
            // For a typed slot Slurm tries the longest name first.
            let name = |device: &'_ Device| device.model.clone().filter(|_| slot.model.is_some());
            fitting.min_by_key(|(_, device)| (Reverse(name(device).map(|name| name.len())), name(device)))
        } else {
            free_devices().find(|(_, device)| device.has_files(&slot.files))
        };
        claims[turn] = chosen.map(|(place, _)| place).map(|place| free.remove(place));
    }
    claims
}
