//! The spelling of TRES lists in a request.

use compact_str::ToCompactString;

use crate::cluster::Text;
use crate::gres;
use crate::slurm::release::{self, GRES_MARK as MARK, GRES_PREFIX as PREFIX};

/// Gives each list the plain spelling of what this release makes of it.
///
/// Clients spell lists plainly, but scontrol and libslurm pass on anything: Slurm finds GPUs in
/// `xgres:gpu:4`, and none in `gpu:4`.
pub fn as_slurm_reads(lists: &mut [&mut Option<Text>]) {
    let plain = |item: &[u8]| match item.strip_prefix(PREFIX.as_bytes()) {
        Some(rest) => {
            rest.first().is_some_and(u8::is_ascii_alphabetic)
                && rest.iter().all(|&byte| byte > b')')
                && !ends_in_unit(rest)
        }
        None => item
            .strip_prefix(b"cpu")
            .is_some_and(|count| count.iter().all(|byte| (b'0'..=b'=').contains(byte))),
    };
    for slot in lists {
        if let Some(odd) =
            slot.as_ref().filter(|list| !list.as_bytes().split(|&byte| byte == b',').all(plain))
        {
            **slot = respell_odd(odd);
        }
    }
}

fn respell_odd(list: &str) -> Option<Text> {
    let mut items = Vec::new();
    // To Slurm these mean nothing, but `gres` would take them for a note that hides commas.
    for item in list.replace(['(', ')'], "_").split(',') {
        match item.split_once(MARK).map(|(_, rest)| rest.strip_prefix('/').unwrap_or(rest)) {
            Some("") => {}
            // Slurm reads no further than a bare number.
            Some(rest) if is_count(rest) => break,
            Some(rest) if ends_in_unit(rest.as_bytes()) => {}
            Some(rest) => items.push(format!("{PREFIX}{rest}")),
            None if item.starts_with("cpu") || item.starts_with("license") => items.push(item.to_owned()),
            None => {}
        }
    }
    (!items.is_empty()).then(|| items.join(",").into())
}

fn is_count(text: &str) -> bool {
    let text = text.trim_start().trim_start_matches(['+', '-']);
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit());
    suffix.is_empty() || is_unit(suffix.as_bytes())
}

/// Slurm takes a bare `k` or `MiB` for a count of 0.
fn is_unit(text: &[u8]) -> bool {
    let [letter, rest @ ..] = text else { return false };
    rest.len() <= 2
        && b"kmgtp".contains(&letter.to_ascii_lowercase())
        && [&b""[..], b"b", b"ib"].iter().any(|end| rest.eq_ignore_ascii_case(end))
}

/// Whether an item ends in a count that has a unit and no digits, as `gpu:k` does.
fn ends_in_unit(item: &[u8]) -> bool {
    item.last().is_some_and(u8::is_ascii_alphabetic)
        && item.rsplit(|byte| b":=".contains(byte)).next().is_some_and(is_unit)
}

/// The amount in `cpus_per_tres` or `mem_per_tres`; of several models, the largest.
pub fn per_gpu(list: &str) -> Option<u64> {
    // Slurm would wrap a count that `gres` refuses round to any number at all.
    let amounts =
        gres::items(list).map(|item| item.map_or(u64::MAX, |item| item.count * u64::from(item.is_gpu())));
    amounts.max().filter(|&amount| amount > 0)
}

/// `cpus_per_tres` or `mem_per_tres` for an amount.
pub fn spell_per_gpu(amount: u64) -> Text {
    let mut list = Text::from(format!("{PREFIX}gpu:"));
    list.push_str(&amount.to_compact_string());
    list
}

/// A list in any release's spelling, in this release's.
pub fn spell(list: &str) -> Text {
    let mut spelt = Text::default();
    for item in list.split(',').filter(|item| !item.is_empty()) {
        if !spelt.is_empty() {
            spelt.push(',');
        }
        match item.strip_prefix("gres/").or_else(|| item.strip_prefix("gres:")) {
            Some(gres) => {
                spelt.push_str(PREFIX);
                match gres.rsplit_once('=').filter(|_| !release::COUNTS_MAY_FOLLOW_EQUALS) {
                    Some((name, count)) => spelt.extend([name, ":", count]),
                    None => spelt.push_str(gres),
                }
            }
            None => spelt.push_str(item),
        }
    }
    spelt
}

/// `tres_per_task` with its copy of `--cpus-per-task` brought up to date. srun reads it from there.
pub fn with_cpus(list: Option<&str>, cpus: Option<u32>) -> Option<Text> {
    let is_cpus = |item: &&str| item.starts_with("cpu=") || item.starts_with("cpu:");
    let mark = if release::COUNTS_MAY_FOLLOW_EQUALS { '=' } else { ':' };
    let cpus = cpus.filter(|_| release::TRES_REPEAT_CPUS).map(|cpus| format!("cpu{mark}{cpus}"));
    let others = list.unwrap_or_default().split(',').filter(|item| !item.is_empty() && !is_cpus(item));
    let items: Vec<_> = cpus.as_deref().into_iter().chain(others).collect();
    (!items.is_empty()).then(|| items.join(",").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_as_slurm_reads_it() {
        let read = |list: String| {
            let mut list = Some(list.into());
            as_slurm_reads(&mut [&mut list]);
            list.map(String::from)
        };
        assert_eq!(read(format!("cpu=2,{PREFIX}gpu:1")), Some(format!("cpu=2,{PREFIX}gpu:1")));
        assert_eq!(read(format!("x{PREFIX}gpu:4")), Some(format!("{PREFIX}gpu:4")));
        assert_eq!(read(format!("cpu{PREFIX}gpu:4")), Some(format!("{PREFIX}gpu:4")));
        assert_eq!(read(format!("{PREFIX}gpu:1,{PREFIX}")), Some(format!("{PREFIX}gpu:1")));
        assert_eq!(read(format!("{PREFIX}4,{PREFIX}gpu:1")), None);
        assert_eq!(read(format!("{PREFIX}gpu:k")), None);
        assert_eq!(read(format!("{PREFIX}a(:0,{PREFIX}gpu")), Some(format!("{PREFIX}a_:0,{PREFIX}gpu")));
        assert_eq!(read("gpu:4".into()), None);
        assert_eq!(read("gresgpu:4".into()).is_some(), MARK == "gres");
    }

    #[test]
    fn lists_are_spelt_for_this_release() {
        assert_eq!(spell("gres:gpu:a100:2,gres/tmp:1"), format!("{PREFIX}gpu:a100:2,{PREFIX}tmp:1"));
        assert_eq!(spell_per_gpu(32_000), format!("{PREFIX}gpu:32000"));
        assert_eq!(per_gpu(&spell_per_gpu(u64::MAX)), Some(u64::MAX));
        assert_eq!(with_cpus(Some("cpu=4"), None), None);
    }
}
