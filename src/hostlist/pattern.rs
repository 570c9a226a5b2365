//! One name of a list, with its brackets, and the hosts that it stands for.

use std::fmt::Write;

use compact_str::CompactString;

use super::span::{MAX_DIGITS, Span};

#[derive(Clone, Debug)]
pub struct Pattern {
    brackets: Vec<Bracket>,
    suffix: CompactString,
    pub len: usize,
}

/// A bracket, and the text before it.
#[derive(Clone, Debug)]
pub struct Bracket {
    prefix: CompactString,
    ranges: Vec<Range>,
    pub len: usize,
    /// How many hosts pass before this bracket's number changes.
    stride: usize,
}

#[derive(Clone, Copy, Debug)]
struct Range {
    first: u64,
    last: u64,
    /// Numbers are padded with zeros to this many digits.
    width: usize,
    /// How many numbers the bracket's earlier ranges hold.
    before: usize,
}

impl Pattern {
    /// The product of the brackets' lengths must fit a `usize`.
    pub fn new(mut brackets: Vec<Bracket>, suffix: &str) -> Self {
        // Slurm turns the last bracket fastest, and then the others from left to right.
        let mut len = 1;
        if let Some((last, others)) = brackets.split_last_mut() {
            for bracket in std::iter::once(last).chain(others) {
                bracket.stride = len;
                len *= bracket.len;
            }
        }
        Self { brackets, suffix: suffix.into(), len }
    }

    pub fn host(&self, index: usize) -> String {
        let mut host = String::new();
        for bracket in &self.brackets {
            bracket.write(index / bracket.stride % bracket.len, &mut host);
        }
        host + &self.suffix
    }

    /// Adds its hosts to `spans`.
    pub fn add_spans(&self, spans: &mut Vec<Span>) {
        let Some(last) = self.brackets.last().filter(|_| self.suffix.is_empty()) else {
            return spans.extend((0..self.len).map(|index| Span::of(&self.host(index))));
        };
        // The last bracket turns fastest, so its ranges are runs of hosts.
        for (start, range) in
            (0..self.len).step_by(last.len).flat_map(|at| last.ranges.iter().map(move |range| (at, range)))
        {
            let mut done = 0;
            while done <= range.last - range.first {
                let span = Span::of(&self.host(start + range.before + done as usize));
                let number = range.first + done;
                // A span ends where the bracket's number gains a digit.
                let limit = 10_u64.pow(padded_len(number, range.width).min(MAX_DIGITS as usize) as u32);
                let more = (range.last - number).min(limit - 1 - number % limit);
                spans.push(Span { last: span.first + more, ..span });
                done += more + 1;
            }
        }
    }

    /// It has at most one range, and so names no host twice.
    pub fn has_no_repeats(&self) -> bool {
        self.brackets.iter().map(|bracket| bracket.ranges.len()).sum::<usize>() <= 1
    }

    /// The most bytes of a name.
    pub fn longest(&self) -> usize {
        self.brackets.iter().map(Bracket::longest).sum::<usize>() + self.suffix.len()
    }

    pub fn position(&self, host: &str) -> Option<usize> {
        position(&self.brackets, host.strip_suffix(self.suffix.as_str())?)
    }
}

/// Tries every way to share out the digits, as `n[1-11][1-11]` can make `n111` in two ways.
fn position(brackets: &[Bracket], host: &str) -> Option<usize> {
    let Some((bracket, later)) = brackets.split_first() else {
        return host.is_empty().then_some(0);
    };
    let host = host.strip_prefix(bracket.prefix.as_str())?;
    let run = host.bytes().take_while(u8::is_ascii_digit).count();
    let shortest = if later.is_empty() { run } else { 1 };
    (shortest..=run)
        .filter_map(|digits| {
            let (number, rest) = host.split_at(digits);
            Some(bracket.position(number)? * bracket.stride + position(later, rest)?)
        })
        .min()
}

impl Bracket {
    pub fn new(prefix: &str) -> Self {
        Self { prefix: prefix.into(), ranges: Vec::new(), len: 0, stride: 1 }
    }

    /// The length saturates, so that a caller can check it afterwards.
    pub fn push(&mut self, first: u64, last: u64, width: usize) {
        self.ranges.push(Range { first, last, width, before: self.len });
        let more = usize::try_from(last - first).unwrap_or(usize::MAX);
        self.len = self.len.saturating_add(more).saturating_add(1);
    }

    /// The most bytes that this adds to a name.
    pub fn longest(&self) -> usize {
        let widths = self.ranges.iter().map(|range| padded_len(range.last, range.width));
        self.prefix.len() + widths.max().unwrap_or(0)
    }

    fn write(&self, index: usize, host: &mut String) {
        let range = self.ranges[self.ranges.partition_point(|range| range.before <= index) - 1];
        let number = range.first + (index - range.before) as u64;
        let _ = write!(host, "{}{number:0width$}", self.prefix, width = range.width);
    }

    fn position(&self, digits: &str) -> Option<usize> {
        let number = digits.parse().ok()?;
        let range = self.ranges.iter().find(|range| {
            (range.first..=range.last).contains(&number) && padded_len(number, range.width) == digits.len()
        })?;
        Some(range.before + (number - range.first) as usize)
    }
}

/// The digits of `number` when it is padded to `width`.
pub fn padded_len(number: u64, width: usize) -> usize {
    width.max(number.checked_ilog10().unwrap_or(0) as usize + 1)
}
