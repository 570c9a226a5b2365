//! The index that Slurm gives each GPU.
//!
//! Without detection of its own, Slurm keeps the order of the configuration. With it, Slurm pairs the
//! configured GPUs with those that it detects, and sorts them anew.

use std::cmp::Reverse;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::configured::Slot;
use super::detection::Detection;
use super::device::{Device, Source};
use super::label;
use super::names::natural;

/// Which of its `gpu/` plugins Slurm has, by names such as `nvml` and `generic`.
#[derive(Clone, Debug)]
pub enum GpuPlugins {
    /// The one that the running slurmd chose.
    Loaded(String),
    /// Those that it could choose from.
    Installed(Vec<String>),
}

/// How Slurm detects a node's GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Fake,
    Nvml,
    Nvidia,
    Rsmi,
    OneApi,
}

/// In the order that `AutoDetect=full` tries them.
const METHODS: [(&str, Method); 4] =
    [("nvml", Method::Nvml), ("nvidia", Method::Nvidia), ("rsmi", Method::Rsmi), ("oneapi", Method::OneApi)];

impl Method {
    /// `None` where Slurm detects nothing, as with `AutoDetect=nvml` in a Slurm built without NVML.
    /// A configuration that `needs_detection`, since it names no files, is taken to get what it asks for.
    pub(super) fn of(
        auto_detect: Option<&str>,
        plugins: &GpuPlugins,
        needs_detection: bool,
        detection: &Detection,
    ) -> Option<Self> {
        let named = |name: &str| METHODS.iter().find(|(own, _)| *own == name).map(|&(_, method)| method);
        if detection.fake.is_some() {
            return Some(Self::Fake);
        }
        let installed = match plugins {
            GpuPlugins::Loaded(name) if named(name).is_some() || !needs_detection => return named(name),
            GpuPlugins::Loaded(_) => &[][..],
            GpuPlugins::Installed(names) => names,
        };
        let has_plugin = |name: &str, method| match method {
            Self::Nvml => installed.iter().any(|own| own == name) && detection.has_nvml(),
            // It needs no library, so every release that knows the name has it.
            Self::Nvidia => true,
            _ => installed.iter().any(|own| own == name),
        };
        match auto_detect? {
            "full" => {
                let works = |&(name, method): &(&str, Self)| {
                    (has_plugin(name, method) || needs_detection && method != Self::Nvml)
                        && detection.devices.iter().any(|device| method.detects(device, detection))
                };
                METHODS.into_iter().find(works).map(|(_, method)| method)
            }
            name => named(name).filter(|&method| needs_detection || has_plugin(name, method)),
        }
    }

    /// Whether `device` is of the vendor that this method is for.
    pub(super) fn covers(self, device: &Device) -> bool {
        match self {
            Self::Fake => true,
            Self::Nvml | Self::Nvidia => device.source.is_nvidia(),
            Self::Rsmi => device.is_amd(),
            Self::OneApi => device.source == Source::Sysfs && !device.is_amd(),
        }
    }

    /// Whether Slurm finds `device` by this method.
    pub(super) fn detects(self, device: &Device, detection: &Detection) -> bool {
        self.covers(device)
            && match self {
                Self::Fake => true,
                Self::Nvml => {
                    let has_failed = detection.nvml_problem.is_some() && !detection.nvml_timed_out;
                    !has_failed && !device.unopened && device.slices.unwrap_or(0) == 0
                }
                Self::Nvidia => !device.is_slice(),
                // A container sees all of the host's cards in sysfs, and has files for its own.
                Self::Rsmi | Self::OneApi => detection.absent_file(device.slurm_files()).is_none(),
            }
    }

    /// Gives files to the slots that have none, and sorts the slots into Slurm's order.
    pub(super) fn number(self, slots: &mut [Slot], detection: &Detection) {
        let detected: Vec<_> =
            detection.devices.iter().filter(|device| self.detects(device, detection)).collect();
        if detected.is_empty() && self == Self::Nvidia {
            return;
        }
        let mut detected = assign_types(detected, slots);
        detected.sort_by_cached_key(|(device, _)| natural(device.slurm_files()));
        slots.sort_by_cached_key(|slot| (slot.files.is_empty(), natural(&slot.files)));
        for slot in slots.iter_mut() {
            let position = detected.iter().position(|(device, kind)| is_match(slot, device, kind.as_deref()));
            let Some((device, _)) = position.map(|position| detected.remove(position)) else { continue };
            // That plugin reads procfs, and learns no order.
            slot.order = device.order.filter(|_| self != Self::Nvidia);
            if slot.files.is_empty() {
                slot.files = device.slurm_files().to_vec();
            }
        }
        slots.sort_by_cached_key(|slot| {
            (slot.files.is_empty(), slot.order.unwrap_or(usize::MAX), natural(&slot.files))
        });
    }
}

/// Slurm gives each detected GPU the longest configured type that is part of its name, for as many
/// GPUs as have that type. It does so before it looks at their files.
fn assign_types<'a>(mut detected: Vec<&'a Device>, slots: &[Slot]) -> Vec<(&'a Device, Option<String>)> {
    let mut kinds: Vec<_> = slots.iter().filter_map(|slot| slot.kind.clone()).collect();
    kinds.sort_by_cached_key(|kind| (Reverse(kind.len()), kind.clone()));
    detected.sort_by_cached_key(|device| {
        (Reverse(device.model.as_ref().map(String::len)), device.model.clone(), natural(&device.files))
    });
    let with_type = |device: &'a Device| {
        let position = kinds.iter().position(|kind| label::is_part_of(kind, device.model.as_deref()));
        (device, position.map(|position| kinds.remove(position)))
    };
    detected.into_iter().map(with_type).collect()
}

fn is_match(slot: &Slot, device: &Device, assigned: Option<&str>) -> bool {
    let has_type = slot.kind.as_deref().is_none_or(|kind| match (device.source, &device.model) {
        // Slurm has these names from the vendor's library, and we do not.
        (Source::Sysfs | Source::Procfs, None) | (Source::Sysfs, _) => label::could_name(kind, device),
        _ => assigned == Some(kind),
    });
    let name = |file: &String| Path::new(file).file_name().map(ToOwned::to_owned);
    let has_files = match device.source {
        Source::FakeGpus => device.has_files(&slot.files),
        _ => slot.files.iter().map(name).eq(device.slurm_files().iter().map(name)),
    };
    has_type && (slot.files.is_empty() || has_files)
}
