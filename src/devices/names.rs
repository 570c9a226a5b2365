//! How models and device files are named and ordered.

use std::fs;
use std::path::Path;

/// A product name as Slurm spells it: `NVIDIA A100` is `nvidia_a100`.
pub fn model(product: &str) -> String {
    product.trim().to_ascii_lowercase().replace(' ', "_")
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Driver {
    Nvidia,
    Drm,
}

/// The name that a GPU driver gives `file`, also behind a link such as `/dev/dri/by-path/...`.
/// `None` for a file that stands for no single GPU, such as `/dev/nvidiactl`.
pub fn kernel_name(file: &str) -> Option<(Driver, String)> {
    let known = |path: &Path| {
        let name = path.file_name()?.to_str()?;
        let driver = match split_number(name)? {
            ("nvidia" | "nvidia-cap", _) => Driver::Nvidia,
            ("renderD" | "card", _) => Driver::Drm,
            _ => return None,
        };
        Some((driver, name.to_owned()))
    };
    known(Path::new(file)).or_else(|| known(&fs::canonicalize(file).ok()?))
}

/// `renderD128` is `renderD` and 128.
pub fn split_number(name: &str) -> Option<(&str, u32)> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((stem, name[stem.len()..].parse().ok()?))
}

/// A key that sorts `nvidia2` before `nvidia10`.
pub fn natural(files: &[String]) -> Vec<(Vec<u8>, u64)> {
    let text = files.join(",");
    let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let number = |run: &[u8]| str::from_utf8(run).ok()?.parse().ok().filter(|_| run[0].is_ascii_digit());
    runs.map(|run| number(run).map_or_else(|| (run.to_vec(), 0), |number| (b"0".to_vec(), number))).collect()
}
