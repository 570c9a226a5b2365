//! Slurm's fake_gpus.conf: `type|cpu_count|cpu_range|links|device_file[|unique_id[|flags]]`.

use std::path::{Path, PathBuf};

use super::device::{Device, Source};
use crate::conf::gres::{MAX_DEVICES, link_position};
use crate::conf::{MAX_BYTES, encoding_error, load_file};

/// The one beside `slurm_conf`, if there is one.
pub fn beside(slurm_conf: &Path) -> Option<PathBuf> {
    Some(slurm_conf.with_file_name("fake_gpus.conf")).filter(|path| path.exists())
}

pub(super) fn read(path: &Path) -> Result<Vec<Device>, String> {
    parse(&load_file(path).map_err(|error| error.to_string())?)
}

pub fn parse(bytes: &[u8]) -> Result<Vec<Device>, String> {
    if bytes.len() > MAX_BYTES {
        return Err(format!("it is larger than {} MiB", MAX_BYTES >> 20));
    }
    if let Some(fault) = encoding_error(bytes) {
        return Err(fault.into());
    }
    let text = String::from_utf8_lossy(bytes);
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let mut devices = Vec::new();
    for (line, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')) {
        if devices.len() == MAX_DEVICES {
            return Err(format!("it lists more than {MAX_DEVICES} GPUs"));
        }
        let expected = || format!("line {number}: expected type|cpu_count|cpu_range|links|device_file");
        devices.push(device(line).ok_or_else(expected)?);
    }
    Ok(devices)
}

fn device(line: &str) -> Option<Device> {
    let fields = line.split('|').filter(|field| !field.is_empty());
    let mut fields = fields.map(|field| Some(field).filter(|field| *field != "(null)"));
    let (model, links, files) = (fields.next()?, fields.nth(2)?, fields.next()?);
    let files = files.into_iter().flat_map(|files| files.split(',')).take(MAX_DEVICES);
    Some(Device {
        model: model.map(String::from),
        uuid: fields.next().flatten().map(String::from),
        order: links.and_then(link_position),
        ..Device::new(Source::FakeGpus, files.map(String::from).collect())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gpus_are_bounded() {
        let read =
            |count| parse("a100|1|0|(null)|/dev/nvidia0\n".repeat(count).as_bytes()).map(|all| all.len());
        assert_eq!([read(1024), read(1025)], [Ok(1024), Err("it lists more than 1024 GPUs".into())]);
    }
}
