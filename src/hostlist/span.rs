//! Hosts in runs, so that a long list can be counted, looked up and folded without being expanded.

use compact_str::CompactString;

/// Any number of this many digits fits 64 bits. Further digits count as part of the prefix.
pub const MAX_DIGITS: u32 = 18;

/// Hosts whose names differ only in the number at their end. Each name belongs to one prefix and
/// one count of digits, however a list spells it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub prefix: CompactString,
    /// 0 for a name that ends in no number.
    pub digits: u32,
    pub first: u64,
    pub last: u64,
}

impl Span {
    pub fn of(host: &str) -> Self {
        let digits = host.bytes().rev().take_while(u8::is_ascii_digit).take(MAX_DIGITS as usize).count();
        let (prefix, number) = host.split_at(host.len() - digits);
        let number = number.parse().unwrap_or(0);
        Self { prefix: prefix.into(), digits: digits as u32, first: number, last: number }
    }

    pub fn count(&self) -> usize {
        (self.last - self.first) as usize + 1
    }

    /// Takes in `next`, which does not sort before it, if the two overlap or touch.
    pub fn absorb(&mut self, next: &Self) -> bool {
        let joins = (&self.prefix, self.digits) == (&next.prefix, next.digits) && next.first <= self.last + 1;
        if joins {
            self.last = self.last.max(next.last);
        }
        joins
    }
}

/// In the order of the names, with each host once.
pub fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_unstable();
    spans.dedup_by(|next, kept| kept.absorb(next));
    spans
}
