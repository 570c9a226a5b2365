//! Counts, and lists of device numbers.

use nom::Parser;
use nom::character::complete::{char, digit1, one_of, u16};
use nom::combinator::{all_consuming, opt};
use nom::multi::separated_list1;
use nom::sequence::preceded;

use super::error::Cause;

type Parsed<'a, T> = nom::IResult<&'a str, T, ()>;

/// A count such as `2` or `4G`. `None` for text that is no number, and so may be a type.
///
/// Accounting rounds sizes (`62.50G`), so there a `fraction` is allowed; it is cut off after scaling.
pub fn count(text: &str, fraction: bool) -> Option<Result<u64, Cause>> {
    match text.as_bytes() {
        [digit @ b'0'..=b'9'] => Some(Ok(u64::from(digit - b'0'))),
        [b'A'..=b'Z' | b'a'..=b'z', ..] => None,
        _ => long_count(text, fraction),
    }
}

fn long_count(text: &str, fraction: bool) -> Option<Result<u64, Cause>> {
    // Up to 23.02 Slurm reads counts with strtoull, which takes leading spaces and a sign.
    let parsed: Parsed<_> =
        (opt(one_of("+-")), digit1, opt(preceded(char('.'), digit1))).parse(text.trim_ascii_start());
    let (suffix, (sign, whole, decimals)) = parsed.ok()?;
    let unit = unit(suffix)?;
    if sign == Some('-') {
        return Some(Err(Cause::Negative));
    }
    let part = match decimals {
        None => 0,
        Some(_) if !fraction => return None,
        Some(decimals) => {
            decimals.bytes().rev().fold(0, |part, digit| (part + u64::from(digit - b'0') * unit) / 10)
        }
    };
    let count = whole.parse::<u64>().ok().and_then(|whole| whole.checked_mul(unit)?.checked_add(part));
    Some(count.ok_or(Cause::Overflow))
}

/// `K` and `KiB` are 1024 and `KB` is 1000, and so on up to `P`, in either case.
fn unit(suffix: &str) -> Option<u64> {
    let Some((letter, rest)) = suffix.as_bytes().split_first() else { return Some(1) };
    let power = b"kmgtp".iter().position(|known| known.eq_ignore_ascii_case(letter))? as u32 + 1;
    match rest {
        [] | [b'i' | b'I', b'b' | b'B'] => Some(1024_u64.pow(power)),
        [b'b' | b'B'] => Some(1000_u64.pow(power)),
        _ => None,
    }
}

/// A rising list such as `0-1,3`.
pub fn list(text: &str) -> Option<Vec<u32>> {
    if matches!(text, "" | "N/A") {
        return Some(Vec::new());
    }
    let parsed: Parsed<_> =
        all_consuming(separated_list1(char(','), (u16, opt(preceded(char('-'), u16))))).parse(text);
    let mut numbers = Vec::new();
    for (first, last) in parsed.ok()?.1 {
        let (first, last) = (u32::from(first), u32::from(last.unwrap_or(first)));
        if last < first || numbers.last() >= Some(&first) {
            return None;
        }
        numbers.extend(first..=last);
    }
    Some(numbers)
}
