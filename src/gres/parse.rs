//! Splits a list into items, and an item into its fields.
//!
//! This runs in slurmctld's hook, so it scans bytes and leaves only the rarer numbers to nom.

use std::ops::Range;

use nom::Offset;

use super::{Error, Fault, Item, number};

/// A fault, and the text at which it lies.
type Stop<'a> = (&'a str, Fault);

#[derive(Clone)]
pub struct Items<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Items<'a> {
    #[inline]
    pub fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    #[inline(never)]
    fn read_any(&mut self) -> Option<Result<Item<'a>, Error>> {
        let read = self.read().map_err(|(at, fault)| {
            self.rest = "";
            Error { offset: self.text.offset(at), fault }
        });
        read.transpose()
    }

    /// Reads an item as Slurm's clients spell it, `gres/name[:type][:count]`, in one pass.
    #[inline(never)]
    fn read_plain(&mut self) -> Option<Item<'a>> {
        let (start, text) = (self.text.len() - self.rest.len(), self.rest);
        let [b'g', b'r', b'e', b's', b'/' | b':', rest @ ..] = text.as_bytes() else { return None };
        let (mut words, mut count, mut at) = ([""; 2], None, 5);
        for (place, field) in rest.split(|&byte| byte == b',').next()?.split(|&byte| byte == b':').enumerate()
        {
            let mut digits = field.iter().map(|byte| byte.is_ascii_digit().then(|| u64::from(byte - b'0')));
            match field {
                _ if count.is_some() => return None,
                [b'a'..=b'z', ..] if field.iter().all(u8::is_ascii_alphanumeric) => {
                    *words.get_mut(place)? = text.get(at..at + field.len())?;
                }
                [_, ..] if place > 0 && field.len() < 10 => {
                    count = Some(digits.try_fold(0, |sum, digit| Some(sum * 10 + digit?))?)
                }
                _ => return None,
            }
            at += field.len() + 1;
        }
        self.rest = text.get(at.min(text.len())..)?;
        Some(Item {
            name: words[0],
            model: Some(words[1]).filter(|model| !model.is_empty()),
            count: count.unwrap_or(1),
            no_consume: false,
            note: None,
            span: start..start + at - 1,
            prefixed: true,
            has_equals: false,
        })
    }

    #[inline]
    fn read(&mut self) -> Result<Option<Item<'a>>, Stop<'a>> {
        while !self.rest.is_empty() {
            let (found, rest) = self.rest.split_at(item_len(self.rest)?);
            self.rest = rest.get(1..).unwrap_or(rest);
            let found = found.trim_ascii();
            if !matches!(found, "" | "N/A" | "(null)" | "none") {
                let start = self.text.offset(found);
                return item(found, start..start + found.len()).map(Some);
            }
        }
        Ok(None)
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Result<Item<'a>, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        self.read_plain().map(Ok).or_else(|| self.read_any())
    }
}

/// The bytes before the first comma that is outside parentheses.
#[inline]
fn item_len(text: &str) -> Result<usize, Stop<'_>> {
    let mut open = None;
    for (at, byte) in text.bytes().enumerate() {
        match (byte, open) {
            (b',', None) => return Ok(at),
            (b'(', None) => open = Some(at),
            (b')', Some(_)) => open = None,
            (b'(' | b')', _) => return Err((&text[open.unwrap_or(at)..], Fault::Parenthesis)),
            _ => {}
        }
    }
    open.map_or(Ok(text.len()), |at| Err((&text[at..], Fault::Parenthesis)))
}

/// Reads `[gres/]name[:type][:no_consume][:count|=count][(note)]`.
#[inline]
fn item(text: &str, span: Range<usize>) -> Result<Item<'_>, Stop<'_>> {
    let (text, note) = split_note(text);
    let unprefixed = text.strip_prefix("gres/").or_else(|| text.strip_prefix("gres:"));
    let (name, mut rest) = split_field(unprefixed.unwrap_or(text));
    if name.is_empty() {
        return Err((name, Fault::NoName));
    }
    let prefixed = unprefixed.is_some();
    let mut item = Item {
        name: word(name)?,
        model: None,
        count: 1,
        no_consume: false,
        note,
        span,
        prefixed,
        has_equals: false,
    };
    let noted_count = note.and_then(|note| note.strip_prefix("CNT:"));
    if let Some(count) = noted_count {
        item.count = required_count(count, false)?;
    }
    let mut typed = false;
    while let Some((mark, after)) = rest.split_at_checked(1) {
        if mark == "=" {
            item.has_equals = true;
            item.count = required_count(after, !item.is_gpu() || after.ends_with(char::is_alphabetic))?;
            break;
        }
        let field;
        (field, rest) = split_field(after);
        // Only the last field can be the count: `gpu:3090:1` has a type that is a number.
        let last = rest.is_empty() && noted_count.is_none();
        match last.then(|| number::count(field, false)).flatten() {
            Some(count) => item.count = count.map_err(|fault| (field, fault))?,
            None if field == "no_consume" => item.no_consume = true,
            None if typed => return Err((field, Fault::NoCount)),
            None if field.is_empty() => return Err((field, Fault::NoType)),
            None => {
                typed = true;
                item.model = Some(word(field)?).filter(|model| *model != "(null)");
            }
        }
    }
    Ok(item)
}

/// Parentheses elsewhere than at the end belong to a type, as in `gpu:(null):2` and `intel(r)_max`.
#[inline]
fn split_note(text: &str) -> (&str, Option<&str>) {
    match text.strip_suffix(')').and_then(|text| text.rsplit_once('(')) {
        Some((body, note)) if note != "null" => (body, Some(note)),
        _ => (text, None),
    }
}

/// Splits before the first `:` or `=`.
#[inline]
fn split_field(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| matches!(byte, b':' | b'=')).unwrap_or(text.len()))
}

/// Refuses white space, so that `gpu:1 gpu:2` is not read as two GPUs of the type `1 gpu`.
#[inline]
fn word(text: &str) -> Result<&str, Stop<'_>> {
    text.bytes().position(|byte| byte <= b' ').map_or(Ok(text), |at| Err((&text[at..], Fault::NoComma)))
}

#[inline]
fn required_count(text: &str, fraction: bool) -> Result<u64, Stop<'_>> {
    number::count(text, fraction).unwrap_or(Err(Fault::NoCount)).map_err(|fault| (text, fault))
}

#[cfg(test)]
mod plain_tests {
    use super::Items;

    #[test]
    fn the_short_cut_reads_as_the_long_way_does() {
        let pieces = [
            "gres/",
            "gres:",
            "gpu",
            ":",
            ":",
            ",",
            "a100",
            "2",
            "0",
            "1k",
            "no_consume",
            "=",
            " ",
            "(",
            "3090",
            "é",
        ];
        let (mut rng, mut taken) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..50_000 {
            let rest: String = (0..rng.usize(..7)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            let text = format!("gres/{}{rest}", ["", "gpu", "gpu:"][rng.usize(..3)]);
            let (mut short, mut long) = (Items::new(&text), Items::new(&text));
            if let Some(item) = short.read_plain() {
                assert_eq!((Some(Ok(item)), short.rest), (long.read_any(), long.rest), "{text}");
                taken += 1;
            }
        }
        assert!(taken > 2000, "{taken}");
    }
}
