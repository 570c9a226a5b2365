//! Compares each configured GPU with the hardware as it is now.

use std::borrow::Cow;
use std::io::ErrorKind;
use std::path::Path;

use super::inventory::claim;
use super::names::type_fits;
use super::{Detection, Device, Gpu, Inventory, Report, Slot, Source, UNTYPED, Verdict, count};

impl Inventory {
    /// Takes a quick look at device files and sysfs, and asks no driver.
    pub fn judge(&self) -> Report {
        self.judge_by(file_fault)
    }

    /// For a node that is another machine, whose device files cannot be seen from here.
    pub fn judge_from_afar(&self) -> Report {
        self.judge_by(|_| None)
    }

    fn judge_by(&self, file_fault: FileCheck) -> Report {
        let detection = match &self.detection.fake {
            Some(path) => Cow::Owned(Detection::from_fake(path)),
            None => Cow::Borrowed(&self.detection),
        };
        let judge = Judge { inventory: self, detection: &detection, file_fault };
        let mut devices: Vec<_> = detection.devices.iter().collect();
        let has_fileless = self.slots.iter().any(|slot| slot.files.is_empty());
        if has_fileless && self.auto_detect.is_some() {
            devices.retain(|device| {
                self.slurm_sees(device.source) || self.slots.iter().any(|slot| device.has_files(&slot.files))
            });
        }
        let claims = claim(&self.slots, &devices);
        let unclaimed = (0..devices.len()).filter(|index| !claims.contains(&Some(*index)));
        let mut spare = unclaimed.map(|index| devices[index]).filter(|device| judge.is_spare(device));

        let mut gpus = Vec::new();
        for (index, (slot, claimed)) in self.slots.iter().zip(&claims).enumerate() {
            // Where no device is of a fileless slot's type, a spare one stands in its place.
            let stand_in = || slot.files.is_empty().then(|| spare.next()).flatten();
            gpus.push(judge.gpu(index, slot, claimed.map(|index| devices[index]).or_else(stand_in)));
        }
        let spare: Vec<_> = spare.map(|device| judge.spare(device)).collect();
        let present = gpus.iter().filter_map(|gpu| match gpu.verdict {
            Verdict::Ok | Verdict::Unhealthy => Some(gpu.kind.as_str()),
            Verdict::WrongType => Some(judge.kind_of(gpu.model.as_deref())),
            Verdict::Missing | Verdict::Unverified => None,
        });
        Report {
            configured: count(gpus.iter().map(|gpu| gpu.kind.as_str())),
            detected: count(present.chain(spare.iter().map(|gpu| gpu.kind.as_str()))),
            verdict: if self.fault.is_some() { Verdict::Unverified } else { Verdict::worst(&gpus) },
            devices: gpus,
            unconfigured: spare,
            sources: detection.sources.clone(),
            failures: self.fault.iter().chain(&detection.failures).cloned().collect(),
        }
    }
}

struct Judge<'a> {
    inventory: &'a Inventory,
    detection: &'a Detection,
    file_fault: FileCheck,
}

type FileCheck = fn(&[String]) -> Option<(Verdict, String)>;

impl Judge<'_> {
    fn gpu(&self, index: usize, slot: &Slot, device: Option<&Device>) -> Gpu {
        let (verdict, cause) =
            self.verdict(slot, device).map_or((Verdict::Ok, None), |(v, cause)| (v, Some(cause)));
        let remembered = || Gpu { uuid: slot.uuid.clone(), bus: slot.bus.clone(), ..Gpu::default() };
        Gpu {
            index: Some(index),
            kind: slot.model.as_deref().unwrap_or(UNTYPED).into(),
            files: slot.files.clone(),
            verdict,
            cause,
            ..device.map_or_else(remembered, identity)
        }
    }

    /// `None` for a healthy GPU.
    fn verdict(&self, slot: &Slot, device: Option<&Device>) -> Option<(Verdict, String)> {
        if let Some(cause) = device.and_then(|device| self.detection.loss(device)) {
            return Some((Verdict::Missing, cause));
        }
        if let Some(fault) = (self.file_fault)(&slot.files) {
            return Some(fault);
        }
        if let Some(device) = device {
            let model = device.model.as_deref();
            let wrong = !type_fits(slot.model.as_deref(), model);
            return wrong
                .then(|| (Verdict::WrongType, format!("the device is {}", model.unwrap_or_default())));
        }
        if let Some(source) = self.authority(slot) {
            return Some((Verdict::Missing, format!("{source} does not list it")));
        }
        if !self.detection.failures.is_empty() {
            return Some((Verdict::Unverified, self.detection.failures.join("; ")));
        }
        slot.files
            .is_empty()
            .then(|| (Verdict::Unverified, "it has no device file, and no driver was found".into()))
    }

    /// The source whose silence about `slot` means that it is absent.
    fn authority(&self, slot: &Slot) -> Option<Source> {
        if !slot.files.is_empty() {
            return self.detection.authority(&slot.files);
        }
        self.detection.sources.iter().copied().find(|&source| match self.inventory.auto_detect {
            // A failed NVML leaves AutoDetect=full with sysfs, which cannot speak for NVIDIA's cards.
            Some(_) => {
                self.inventory.slurm_sees(source)
                    && (source != Source::Sysfs || self.detection.failures.is_empty())
            }
            None => source != Source::Sysfs,
        })
    }

    /// A working GPU that Slurm was not given. One without a name is likely the processor's own.
    fn is_spare(&self, device: &Device) -> bool {
        let counts = device.model.is_some() || self.inventory.slots.is_empty();
        let is_there = device.source != Source::FakeGpus || (self.file_fault)(&device.files).is_none();
        counts && is_there && self.detection.loss(device).is_none()
    }

    fn spare(&self, device: &Device) -> Gpu {
        let gpu = identity(device);
        Gpu { kind: self.kind_of(gpu.model.as_deref()).into(), files: device.files.clone(), ..gpu }
    }

    /// The configured type that `model` counts as, or else its own name.
    fn kind_of<'a>(&'a self, model: Option<&'a str>) -> &'a str {
        let types = self.inventory.slots.iter().map(|slot| slot.model.as_deref());
        match types.filter(|kind| type_fits(*kind, model)).max_by_key(|kind| kind.map(str::len)) {
            Some(kind) => kind,
            None => model,
        }
        .unwrap_or(UNTYPED)
    }
}

fn identity(device: &Device) -> Gpu {
    let model = device.model.clone().or_else(|| device.pci_id.clone());
    Gpu { model, uuid: device.uuid.clone(), bus: device.bus.clone(), ..Gpu::default() }
}

fn file_fault(files: &[String]) -> Option<(Verdict, String)> {
    let (file, error) = files.iter().find_map(|file| Some((file, Path::new(file).metadata().err()?)))?;
    Some(match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory if files.len() == 1 => {
            (Verdict::Missing, "its device file is gone".into())
        }
        ErrorKind::NotFound | ErrorKind::NotADirectory => (Verdict::Missing, format!("{file} is gone")),
        _ => (Verdict::Unverified, format!("{file}: {error}")),
    })
}
