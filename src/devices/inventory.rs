//! A node's GPUs in the order that Slurm numbers them.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::configured::{Configured, Slot};
use super::detection::Detection;
use super::device::Device;
use super::history::History;
use super::matching::match_slots;
use super::names;
use super::numbering::{GpuPlugins, Method};
use super::report::{UNTYPED, count};
use super::xid::{KernelLog, Xids};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    /// A slot's position is Slurm's index for it.
    pub slots: Vec<Slot>,
    pub detection: Detection,
    /// Slurm's `AutoDetect` for this node.
    pub auto_detect: Option<String>,
    /// What that comes to here.
    pub method: Option<Method>,
    /// See [`Configured::shared`].
    pub shared: bool,
    /// Why the node's configuration could not be read.
    pub fault: Option<String>,
    #[serde(default)]
    pub history: History,
}

impl Inventory {
    pub fn new(configured: Configured, detection: Detection, plugins: &GpuPlugins) -> Self {
        let Configured { mut slots, auto_detect, shared } = configured;
        let needs_detection = slots.iter().any(|slot| slot.files.is_empty());
        let method = Method::of(auto_detect.as_deref(), plugins, needs_detection, &detection);
        method.inspect(|method| method.number(&mut slots, &detection));
        Self { slots, detection, auto_detect, method, shared, ..Self::default() }
    }

    /// The hardware, with no configuration to set it against.
    pub fn unconfigured(detection: Detection) -> Self {
        Self { detection, ..Self::default() }
    }

    /// An inventory that knows nothing, and why.
    pub fn unknown(cause: String) -> Self {
        Self { fault: Some(cause), ..Self::default() }
    }

    /// The `Gres=` that a slurmd writes for itself from the GPUs that it detects.
    pub fn detected_gres(auto_detect: Option<&str>, detection: &Detection, plugins: &GpuPlugins) -> String {
        let method = Method::of(auto_detect.or(Some("full")), plugins, false, detection);
        let is_detected = |device: &&Device| method.is_some_and(|method| method.detects(device, detection));
        let detected = detection.devices.iter().filter(is_detected);
        let counts = count(detected.map(|device| device.model.as_deref().unwrap_or(UNTYPED)));
        let item = |(kind, count): (&String, _)| match kind.as_str() {
            UNTYPED => format!("gpu:{count}"),
            _ => format!("gpu:{kind}:{count}"),
        };
        counts.iter().map(item).collect::<Vec<_>>().join(",")
    }

    /// For each slot, the place of its device in the detection.
    pub(super) fn matches(&self) -> Vec<Option<usize>> {
        match_slots(&self.slots, &self.detection, self.method)
    }

    /// The device of each slot.
    pub fn devices(&self) -> Vec<Option<&Device>> {
        self.matches().into_iter().map(|index| Some(&self.detection.devices[index?])).collect()
    }

    /// Brings the node's Xids up to date, if it has an NVIDIA card.
    pub fn read_kernel_log(&mut self, fatal_xids: &[u32]) -> io::Result<()> {
        if fatal_xids.is_empty() {
            self.history.xids = Xids::default();
        } else if self.detection.devices.iter().any(|device| device.source.is_nvidia()) {
            self.history.xids.update(&KernelLog::read(&self.detection.root)?, fatal_xids);
        }
        Ok(())
    }

    /// Keeps only the processes that no job accounts for: those on a whole, unshared card whose slot
    /// `is_idle`.
    pub fn keep_leftover_processes(&mut self, is_idle: impl Fn(&Slot, usize) -> bool) {
        let matches = self.matches();
        for (index, device) in self.detection.devices.iter_mut().enumerate() {
            let position = matches.iter().position(|&matched| matched == Some(index));
            let is_idle = position.is_some_and(|position| is_idle(&self.slots[position], position));
            if self.shared || device.is_slice() || !is_idle {
                device.health.processes.clear();
            }
        }
    }

    /// Notes which card is in each slot. A slot without one takes the name of a card that `earlier`
    /// knew and that is gone: after a reboot the minors close up, so the file may have been another's.
    pub fn remember(&mut self, earlier: &[Slot]) {
        let (matches, devices) = (self.matches(), &self.detection.devices);
        let is_gone = |slot: &&Slot| match (&slot.uuid, &slot.bus) {
            (None, None) => false,
            (None, bus) => devices.iter().all(|device| device.bus != *bus),
            (uuid, _) => devices.iter().all(|device| device.uuid != *uuid),
        };
        let mut gone: Vec<_> = earlier.iter().filter(is_gone).collect();
        for (slot, matched) in self.slots.iter_mut().zip(matches) {
            if let Some(device) = matched.map(|index| &devices[index]) {
                let was_here = earlier.iter().find(|was| was.bus.is_some() && was.bus == device.bus);
                // A card that fails to start does not give its UUID.
                slot.uuid = device.uuid.clone().or_else(|| was_here?.uuid.clone());
                slot.bus.clone_from(&device.bus);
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
            && self.slots.iter().all(|slot| slot.kind == self.slots[0].kind)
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
    same_file.or_else(|| gone.iter().position(|was| was.kind == slot.kind))
}
