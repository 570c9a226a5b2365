//! The spelling of TRES lists in a request.

use compact_str::ToCompactString;

use crate::cluster::Text;
use crate::job::{Resource, TresList};
use crate::slurm::release::{self, GRES_MARK, GRES_PREFIX};

/// What this release makes of a list. `None` if that is nothing.
///
/// Clients spell lists plainly, but scontrol and libslurm pass on anything: Slurm finds GPUs in
/// `xgres:gpu:4`, and none in `gpu:4`.
pub fn read(list: &str) -> Option<TresList> {
    let mut plain = Text::default();
    for item in list.split(',') {
        let gres = item.strip_prefix(GRES_MARK).or_else(|| Some(item.split_once(GRES_MARK)?.1));
        match gres.map(|rest| rest.strip_prefix('/').unwrap_or(rest)) {
            Some("") => {}
            // Slurm reads no further than a bare number.
            Some(rest) if is_count(rest) => break,
            Some(rest) if ends_in_unit(rest.as_bytes()) => {}
            Some(rest) => push_item(&mut plain, &[GRES_PREFIX, rest]),
            None if item.starts_with("cpu") || item.starts_with("license") => push_item(&mut plain, &[item]),
            None => {}
        }
    }
    // To Slurm these mean nothing, but `gres` would take them for a note that hides commas.
    if plain.bytes().any(|byte| matches!(byte, b'(' | b')')) {
        plain = plain.replace(['(', ')'], "_").into();
    }
    (!plain.is_empty()).then(|| plain.into())
}

/// The items of `list` that are `wanted`, in this release's spelling, after those of `spelt`.
pub fn print(list: &TresList, wanted: impl Fn(&Resource) -> bool, mut spelt: Text) -> Text {
    for (item, given) in list.with_spellings().filter(|(item, _)| wanted(item)) {
        match given.map(|given| (given, given.strip_prefix("gres/").or_else(|| given.strip_prefix("gres:"))))
        {
            None => push_resource(&mut spelt, item),
            Some((other, None)) => push_item(&mut spelt, &[other]),
            Some((_, Some(gres))) => {
                match gres.rsplit_once('=').filter(|_| !release::COUNTS_MAY_FOLLOW_EQUALS) {
                    Some((name, count)) => push_item(&mut spelt, &[GRES_PREFIX, name, ":", count]),
                    None => push_item(&mut spelt, &[GRES_PREFIX, gres]),
                }
            }
        }
    }
    list.unreadable_rest().inspect(|rest| push_item(&mut spelt, &[rest]));
    spelt
}

/// `cpus_per_tres` or `mem_per_tres` for an amount.
pub fn print_per_gpu(amount: u64) -> Text {
    let mut spelt = Text::default();
    push_resource(&mut spelt, &Resource::gpus(None, amount));
    spelt
}

/// The copy of `--cpus-per-task` that begins `tres_per_task`.
pub fn print_cpus(cpus: u32) -> Text {
    format!("cpu{}{cpus}", if release::COUNTS_MAY_FOLLOW_EQUALS { '=' } else { ':' }).into()
}

fn push_resource(list: &mut Text, item: &Resource) {
    let (colon, kind) = item.kind.as_deref().map_or(("", ""), |kind| (":", kind));
    push_item(list, &[GRES_PREFIX, &item.name, colon, kind, ":", &item.count.to_compact_string()]);
}

fn push_item(list: &mut Text, pieces: &[&str]) {
    list.push_str(if list.is_empty() { "" } else { "," });
    pieces.iter().for_each(|piece| list.push_str(piece));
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

#[cfg(test)]
mod tests {
    use super::{GRES_PREFIX as PREFIX, *};

    #[test]
    fn a_list_is_read_as_slurm_reads_it() {
        let read = |list: String| read(&list).map(|list| list.to_string());
        assert_eq!(read(format!("cpu=2,{PREFIX}gpu:1")), Some(format!("cpu=2,{PREFIX}gpu:1")));
        assert_eq!(read(format!("x{PREFIX}gpu:4")), Some(format!("{PREFIX}gpu:4")));
        assert_eq!(read(format!("cpu{PREFIX}gpu:4")), Some(format!("{PREFIX}gpu:4")));
        assert_eq!(read(format!("{PREFIX}gpu:1,{PREFIX}")), Some(format!("{PREFIX}gpu:1")));
        assert_eq!(read(format!("{PREFIX}4,{PREFIX}gpu:1")), None);
        assert_eq!(read(format!("{PREFIX}gpu:k")), None);
        assert_eq!(read(format!("{PREFIX}a(:0,{PREFIX}gpu")), Some(format!("{PREFIX}a_:0,{PREFIX}gpu")));
        assert_eq!(read("gpu:4".into()), None);
        assert_eq!(read("gresgpu:4".into()).is_some(), GRES_MARK == "gres");
    }

    #[test]
    fn lists_are_spelt_for_this_release() {
        let spelt =
            print(&"gres:gpu:a100:2,cpu=2,gres/tmp:1".into(), |item| !item.is_cpus(), Text::default());
        assert_eq!(spelt, format!("{PREFIX}gpu:a100:2,{PREFIX}tmp:1"));
        assert_eq!(print_per_gpu(32_000), format!("{PREFIX}gpu:32000"));
    }
}
