//! slurm.conf, gres.conf and fake_gpus.conf read the same however they are saved, and each value
//! lies where it is said to: `gresgate fence` edits the files by those positions.
#![no_main]

use std::path::Path;

use gresgate::conf::gres::MAX_DEVICES;
use gresgate::conf::{Conf, Error, Line};
use gresgate::devices::{Configured, fake};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(devices) = fake::parse(bytes) {
        assert!(devices.len() <= MAX_DEVICES);
    }
    let Ok(conf) = read(bytes) else { return };
    conf.lines.iter().for_each(check_line);

    let mut from_windows = if bytes.starts_with(BYTE_ORDER_MARK) { vec![] } else { BYTE_ORDER_MARK.to_vec() };
    from_windows.extend(bytes.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]));
    let saved = read(&from_windows).expect("CRLF and a byte-order mark change nothing");
    assert!(saved.lines.iter().map(pairs).eq(conf.lines.iter().map(pairs)));

    // One text serves as slurm.conf and as gres.conf.
    for entry in conf.nodes().chain(conf.partitions()) {
        assert!(entry.pairs().all(|pair| entry.get(&pair.key).is_some()));
    }
    let gres = conf.node("n1").ok().flatten().and_then(|node| node.get("Gres"));
    if let Ok(configured) = Configured::new("n1", gres.unwrap_or("gpu:a100:2,gpu:1"), &conf) {
        assert!(configured.slots.len() <= MAX_DEVICES);
        assert!(gres.is_some() || configured.slots.len() == 3);
    }
});

/// What follows a form feed is the file that every `Include` names.
fn read(bytes: &[u8]) -> Result<Conf, Error> {
    let root = Path::new("/etc/slurm.conf");
    let (first, included) =
        bytes.split_at(bytes.iter().position(|&byte| byte == 0x0c).unwrap_or(bytes.len()));
    Conf::read_with(root, &|path| Ok(if path == root { first } else { included }.to_vec()))
}

fn check_line(line: &Line) {
    for pair in &line.pairs {
        assert!(line.span.start <= pair.span.start && pair.span.end <= line.span.end);
        let written = &line.file.bytes[pair.span.clone()];
        if !written.contains(&b'\\') {
            assert_eq!(String::from_utf8_lossy(written), pair.value.as_str());
        }
    }
    let alone = [line.bytes(), b"\n"].concat();
    let alone = Conf::read_with(Path::new("line"), &|_| Ok(alone.clone())).expect("a line reads alone");
    assert!(alone.lines.iter().map(pairs).eq([pairs(line)]));
}

fn pairs(line: &Line) -> Vec<(&str, &str)> {
    line.pairs.iter().map(|pair| (pair.key.as_str(), pair.value.as_str())).collect()
}
