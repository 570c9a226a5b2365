//! Writes hosts as a node list.

use std::fmt::Write;

use super::pattern::padded_len;
use super::span::Span;

/// Folds names as `scontrol show hostlist` does: in the order given, with repeats kept, and only
/// by the number that ends a name.
///
/// Each name is one host, and is taken as it stands.
pub fn fold<S: AsRef<str>>(hosts: impl IntoIterator<Item = S>) -> String {
    let mut list = String::new();
    let mut run = Run::default();
    for host in hosts {
        let host = host.as_ref();
        let (prefix, digits) = host.split_at(host.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        match digits.parse() {
            Ok(number) => {
                run.push(prefix, Range { first: number, last: number, width: digits.len() }, &mut list)
            }
            Err(_) => {
                run.flush(&mut list);
                list.extend([host, ","]);
            }
        }
    }
    run.flush(&mut list);
    list.pop();
    list
}

/// [`fold`], for hosts that come in spans.
pub fn fold_spans(spans: &[Span]) -> String {
    let (mut list, mut run) = (String::new(), Run::default());
    for &Span { ref prefix, digits, first, last } in spans {
        if digits == 0 {
            run.flush(&mut list);
            list.extend([prefix, ","]);
        } else {
            run.push(prefix, Range { first, last, width: digits as usize }, &mut list);
        }
    }
    run.flush(&mut list);
    list.pop();
    list
}

/// Neighbouring hosts that share a prefix.
#[derive(Default)]
struct Run {
    prefix: String,
    ranges: Vec<Range>,
}

struct Range {
    first: u64,
    last: u64,
    width: usize,
}

impl Run {
    fn push(&mut self, prefix: &str, next: Range, list: &mut String) {
        if prefix != self.prefix {
            self.flush(list);
            prefix.clone_into(&mut self.prefix);
        }
        match self.ranges.last_mut() {
            Some(range)
                if range.last.checked_add(1) == Some(next.first)
                    && padded_len(next.first, range.width) == next.width =>
            {
                range.last = next.last;
            }
            _ => self.ranges.push(next),
        }
    }

    /// Moves the run to `list`, with a comma after it.
    fn flush(&mut self, list: &mut String) {
        let (open, close) = match self.ranges.as_slice() {
            [] => return,
            [only] if only.first == only.last => ("", ","),
            _ => ("[", "],"),
        };
        list.extend([&self.prefix, open]);
        for Range { first, last, width } in self.ranges.drain(..) {
            // Padded by hand: `format!` panics on a width above 65,535.
            for (number, after) in [(first, '-'), (last, ',')].into_iter().skip(usize::from(first == last)) {
                list.extend(std::iter::repeat_n('0', width.saturating_sub(padded_len(number, 0))));
                let _ = write!(list, "{number}{after}");
            }
        }
        list.pop();
        list.push_str(close);
    }
}
