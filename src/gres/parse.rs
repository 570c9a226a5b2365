//! Splits a list into items, and an item into its fields.
//!
//! This runs in slurmctld's hook, so it scans bytes and leaves only the rarer numbers to nom.

use std::ops::Range;

use nom::Offset;

use super::error::{Cause, Error};
use super::{Item, number};

/// The items of a list, read one at a time and without allocating. Nothing follows an error.
///
/// Empty items, and the placeholders `N/A`, `(null)` and `none`, are passed over.
pub fn items(text: &str) -> impl Iterator<Item = Result<Item<'_>, Error>> + Clone {
    Items::new(text)
}

/// What is wrong, and the text at which it lies.
type Stop<'a> = (&'a str, Cause);

#[derive(Clone)]
pub struct Items<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Items<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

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

    fn next(&mut self) -> Option<Self::Item> {
        let read = self.read().map_err(|(at, cause)| {
            self.rest = "";
            Error { offset: self.text.offset(at), cause }
        });
        read.transpose()
    }
}

/// The bytes before the first comma that is outside parentheses.
fn item_len(text: &str) -> Result<usize, Stop<'_>> {
    let mut open = None;
    for (at, byte) in text.bytes().enumerate() {
        match (byte, open) {
            (b',', None) => return Ok(at),
            (b'(', None) => open = Some(at),
            (b')', Some(_)) => open = None,
            (b'(' | b')', _) => return Err((&text[open.unwrap_or(at)..], Cause::Parenthesis)),
            _ => {}
        }
    }
    open.map_or(Ok(text.len()), |at| Err((&text[at..], Cause::Parenthesis)))
}

/// Reads `[gres/]name[:type][:no_consume][:count|=count][(note)]`.
fn item(text: &str, span: Range<usize>) -> Result<Item<'_>, Stop<'_>> {
    let (text, note) = split_note(text);
    let unprefixed = text.strip_prefix("gres/").or_else(|| text.strip_prefix("gres:"));
    let (name, mut rest) = split_field(unprefixed.unwrap_or(text));
    if name.is_empty() {
        return Err((name, Cause::NoName));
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
            Some(count) => item.count = count.map_err(|cause| (field, cause))?,
            None if field == "no_consume" => item.no_consume = true,
            None if typed => return Err((field, Cause::NoCount)),
            None if field.is_empty() => return Err((field, Cause::NoType)),
            None => {
                typed = true;
                item.model = Some(word(field)?).filter(|model| *model != "(null)");
            }
        }
    }
    Ok(item)
}

/// Parentheses elsewhere than at the end belong to a type, as in `gpu:(null):2` and `intel(r)_max`.
fn split_note(text: &str) -> (&str, Option<&str>) {
    match text.strip_suffix(')').and_then(|text| text.rsplit_once('(')) {
        Some((body, note)) if note != "null" => (body, Some(note)),
        _ => (text, None),
    }
}

/// Splits before the first `:` or `=`.
fn split_field(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| matches!(byte, b':' | b'=')).unwrap_or(text.len()))
}

/// Refuses white space, so that `gpu:1 gpu:2` is not read as two GPUs of the type `1 gpu`.
fn word(text: &str) -> Result<&str, Stop<'_>> {
    text.bytes().position(|byte| byte <= b' ').map_or(Ok(text), |at| Err((&text[at..], Cause::NoComma)))
}

fn required_count(text: &str, fraction: bool) -> Result<u64, Stop<'_>> {
    number::count(text, fraction).unwrap_or(Err(Cause::NoCount)).map_err(|cause| (text, cause))
}
