//! A Cluster that is too large for a line of the log: its JSON, gzipped and then in base64.

use std::io::{self, BufReader, Read, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::cluster::Cluster;
use crate::record::saved::MAX_CLUSTER_BYTES;

pub fn compress(json: &[u8]) -> io::Result<String> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(2));
    encoder.write_all(json)?;
    Ok(BASE64_STANDARD.encode(encoder.finish()?))
}

pub fn decompress(text: &str) -> Option<Cluster> {
    let bytes = BASE64_STANDARD.decode(text).ok()?;
    serde_json::from_reader(BufReader::new(GzDecoder::new(&bytes[..]).take(MAX_CLUSTER_BYTES as u64))).ok()
}
