//! Ties each configured GPU to the device that it means.

use std::cmp::Reverse;

use super::configured::Slot;
use super::detection::Detection;
use super::device::{Device, Source};
use super::label;
use super::names::natural;
use super::numbering::Method;

/// For each slot, its place in the detection. A slot with files takes the device that has them. The others
/// choose by type, the longest type first, so that `a100` leaves an `a100_80gb` to the slot that names it.
pub(super) fn match_slots(
    slots: &[Slot],
    detection: &Detection,
    method: Option<Method>,
) -> Vec<Option<usize>> {
    let devices = &detection.devices;
    let mut free: Vec<_> = (0..devices.len()).collect();
    let take = |free: &mut Vec<usize>, fits: &dyn Fn(&Device) -> bool| {
        free.iter().position(|&index| fits(&devices[index])).map(|place| free.remove(place))
    };
    let by_files = |slot: &Slot| {
        (!slot.files.is_empty()).then(|| take(&mut free, &|device| device.has_files(&slot.files))).flatten()
    };
    let mut matches: Vec<_> = slots.iter().map(by_files).collect();

    let mut turns: Vec<_> = (0..slots.len()).filter(|&turn| slots[turn].files.is_empty()).collect();
    if turns.is_empty() {
        return matches;
    }
    turns.sort_by_key(|&turn| Reverse(slots[turn].kind.as_ref().map(String::len)));
    let has_nvidia = devices.iter().any(|device| device.source.is_nvidia());
    free.retain(|&index| {
        let device = &devices[index];
        let is_beside_the_cards = device.source == Source::Sysfs && device.model.is_none() && has_nvidia;
        let is_split = device.slices.is_some_and(|slices| slices > 0) && method != Some(Method::Nvidia);
        let is_out_of_reach =
            device.source == Source::Sysfs && detection.absent_file(device.slurm_files()).is_some();
        !is_split && !is_out_of_reach && method.map_or(!is_beside_the_cards, |method| method.covers(device))
    });
    free.sort_by_cached_key(|&index| (devices[index].unopened, natural(&devices[index].files)));
    // Where no device is of a slot's type, one of another type stands in its place.
    let rounds: [fn(&str, &Device) -> bool; 3] = [
        |kind, device| label::is_part_of(kind, device.model.as_deref()) && label::could_name(kind, device),
        label::could_name,
        |_, device| device.model.is_some(),
    ];
    for fits in rounds {
        for &turn in &turns {
            if matches[turn].is_none() {
                let kind = slots[turn].kind.as_deref();
                matches[turn] = take(&mut free, &|device| kind.is_none_or(|kind| fits(kind, device)));
            }
        }
    }
    matches
}
