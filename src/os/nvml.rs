//! NVIDIA's management library, read as Slurm's `AutoDetect=nvml` reads it.
//!
//! It can hang or crash on a sick node, so call this only inside [`super::child::run`].

use std::ffi::c_uint;
use std::mem::ManuallyDrop;

use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper::{Device, Nvml};

use crate::devices::nvidia::{Card, Slice};

const LIBRARIES: [&str; 2] = ["libnvidia-ml.so.1", "libnvidia-ml.so"];

/// `None` where the library is not installed.
pub fn cards(slices_in_card_order: bool) -> Result<Option<Vec<Card>>, NvmlError> {
    let mut attempts = LIBRARIES.iter().map(|name| Nvml::builder().lib_path(name.as_ref()).init());
    let Some(nvml) = attempts.find(|nvml| !matches!(nvml, Err(NvmlError::LibloadingError(_)))) else {
        return Ok(None);
    };
    // Shutting down is one more call that can hang, and the process is about to end.
    let nvml = ManuallyDrop::new(nvml?);
    let mut cards = Vec::new();
    for index in 0..nvml.device_count()? {
        match nvml.device_by_index(index).and_then(|device| card(&device, index, slices_in_card_order)) {
            Ok(card) => cards.push(card),
            // A card that has left the bus is still counted, but gives one of these.
            Err(
                NvmlError::GpuLost | NvmlError::Unknown | NvmlError::InsufficientPower | NvmlError::IrqIssue,
            ) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(Some(cards))
}

fn card(device: &Device, index: u32, ordered: bool) -> Result<Card, NvmlError> {
    Ok(Card {
        minor: device.minor_number()?,
        name: if_known(device.name())?,
        uuid: if_known(device.uuid())?,
        bus: if_known(device.pci_info())?.map(|info| info.bus_id),
        index: index as usize,
        slices: slices(device, ordered)?,
    })
}

fn slices(device: &Device, ordered: bool) -> Result<Vec<Slice>, NvmlError> {
    if if_known(device.mig_mode())?.is_none_or(|mode| mode.current == 0) {
        return Ok(Vec::new());
    }
    let found = (0..device.mig_device_count()?).map(|index| device.mig_device_by_index(index));
    let found = found.filter(|slice| !matches!(slice, Err(NvmlError::NotFound)));
    found.enumerate().map(|(position, found)| slice(&found?, ordered.then_some(position))).collect()
}

fn slice(device: &Device, order: Option<usize>) -> Result<Slice, NvmlError> {
    // nvml-wrapper has no method for these two.
    let library = device.nvml().lib();
    let id = |function: Result<&unsafe extern "C" fn(_, *mut c_uint) -> _, _>| {
        let mut id = 0;
        // SAFETY: the handle is live, and the function writes one integer.
        nvml_try(unsafe { nvml_sym(function)?(device.handle(), &raw mut id) }).map(|()| id)
    };
    Ok(Slice {
        profile: profile(device)?,
        uuid: if_known(device.uuid())?,
        gpu_instance: id(library.nvmlDeviceGetGpuInstanceId.as_ref())?,
        compute_instance: id(library.nvmlDeviceGetComputeInstanceId.as_ref())?,
        order,
    })
}

/// Newer drivers end a slice's name with its profile. For older ones it follows from the sizes.
fn profile(slice: &Device) -> Result<Option<String>, NvmlError> {
    if let Some((_, profile)) = if_known(slice.name())?.as_deref().and_then(|name| name.split_once("MIG ")) {
        return Ok(Some(profile.to_ascii_lowercase()));
    }
    Ok(if_known(slice.attributes())?.map(|sizes| {
        let (compute, gpu) = (sizes.compute_instance_slice_count, sizes.gpu_instance_slice_count);
        let part = if compute == gpu { String::new() } else { format!("{compute}c.") };
        format!("{part}{gpu}g.{}gb", sizes.memory_size_mb.div_ceil(1024))
    }))
}

/// `None` for what this card or this driver does not offer.
fn if_known<T>(answer: Result<T, NvmlError>) -> Result<Option<T>, NvmlError> {
    match answer {
        Err(NvmlError::NotSupported | NvmlError::FunctionNotFound | NvmlError::FailedToLoadSymbol(_)) => {
            Ok(None)
        }
        answer => answer.map(Some),
    }
}
