//! Comments, continuation, escapes and `Key=value` pairs.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use compact_str::CompactString;
use nom::branch::alt;
use nom::bytes::complete::{tag, take_till, take_till1, take_while, take_while1};
use nom::character::complete::one_of;
use nom::combinator::{eof, opt, peek};
use nom::sequence::{delimited, terminated};
use nom::{IResult, Offset, Parser};

use super::{Pair, Source};

/// Keys whose value is prose, where a curly quote is just a character.
const PROSE: [&str; 3] = ["Reason", "Comment", "Extra"];
const CURLY_QUOTES: [char; 5] = ['“', '”', '„', '‘', '’'];

/// A line and those that continue it, without comments and escapes.
pub(super) struct Text {
    pub number: usize,
    pub span: Range<usize>,
    bytes: Vec<u8>,
    /// For each of `bytes`, where its spelling starts and ends in the file.
    origins: Vec<(u32, u32)>,
}

pub(super) enum Statement {
    Blank,
    Include(PathBuf),
    Pairs(Vec<Pair>),
}

pub(super) fn lines(file: &Source) -> impl Iterator<Item = Text> {
    let mut spans = file.lines().zip(1..);
    std::iter::from_fn(move || {
        let (span, number) = spans.next()?;
        let mut text = Text { number, span: span.clone(), bytes: Vec::new(), origins: Vec::new() };
        let mut continued = text.append(&file.bytes, span);
        while continued && let Some((span, _)) = spans.next() {
            continued = text.append(&file.bytes, span);
        }
        Some(text)
    })
}

impl Text {
    /// Returns whether the next line continues this one.
    fn append(&mut self, file: &[u8], span: Range<usize>) -> bool {
        self.span.end = span.end;
        let mut at = span.start;
        loop {
            let (byte, width) = match &file[at..span.end] {
                [] | [b'#', ..] => return false,
                [b'\\', b'#', ..] => (b'#', 2),
                [b'\\', rest @ ..] if matches!(skip_spaces(rest), [] | [b'#', ..]) => return true,
                [b'\\', escaped, ..] => (*escaped, 2),
                [byte, ..] => (*byte, 1),
            };
            self.bytes.push(byte);
            // MAX_BYTES keeps every offset within 32 bits.
            self.origins.push((at as u32, (at + width) as u32));
            at += width;
        }
    }

    pub fn statement(&self) -> Result<Statement, String> {
        let mut rest = skip_spaces(&self.bytes);
        if rest.is_empty() {
            return Ok(Statement::Blank);
        }
        let mut words = rest.split(|&byte| is_space(byte)).filter(|word| !word.is_empty());
        if words.next().is_some_and(|word| word.eq_ignore_ascii_case(b"include")) {
            return match (words.next(), words.next()) {
                (Some(name), None) => Ok(Statement::Include(OsStr::from_bytes(name).into())),
                _ => Err("Include takes one file name".into()),
            };
        }
        let mut pairs = Vec::new();
        while !rest.is_empty() {
            let (after, (key, value)) = pair(rest).map_err(|_| not_a_pair(rest))?;
            pairs.push(checked(Pair {
                key: CompactString::from_utf8_lossy(key),
                value: CompactString::from_utf8_lossy(value),
                span: self.origin(value),
            })?);
            rest = skip_spaces(after);
        }
        Ok(Statement::Pairs(pairs))
    }

    /// Where a value lies in the file. An empty one has its closing quote after it.
    fn origin(&self, value: &[u8]) -> Range<usize> {
        let first = self.bytes.as_slice().offset(value);
        let start = self.origins[first].0;
        let end = if value.is_empty() { start } else { self.origins[first + value.len() - 1].1 };
        start as usize..end as usize
    }
}

fn pair(input: &[u8]) -> IResult<&[u8], (&[u8], &[u8])> {
    let key = take_while1(|byte: u8| byte.is_ascii_alphanumeric() || b"_.".contains(&byte));
    let equals = (take_while(is_space), opt(one_of("+-*/")), tag("="), take_while(is_space));
    let word_ends = peek(alt((eof, take_while1(is_space))));
    let quoted = terminated(delimited(tag("\""), take_till(|byte| byte == b'"'), tag("\"")), word_ends);
    let bare = take_till1(is_space);
    (terminated(key, equals), alt((quoted, bare))).parse(input)
}

/// Refuses what a word processor leaves in a value, which Slurm would take for part of it.
fn checked(pair: Pair) -> Result<Pair, String> {
    match pasted_character(&pair.value) {
        Some(error) if !PROSE.iter().any(|key| pair.is(key)) => Err(format!("{} holds {error}", pair.key)),
        _ => Ok(pair),
    }
}

fn not_a_pair(rest: &[u8]) -> String {
    let text = String::from_utf8_lossy(rest);
    let word: String = text.split_ascii_whitespace().next().unwrap_or_default().chars().take(60).collect();
    match pasted_character(&word) {
        Some(error) => format!("`{word}` holds {error}"),
        None => format!("expected Key=value, found `{word}`"),
    }
}

fn pasted_character(text: &str) -> Option<&'static str> {
    text.chars().find_map(|c| match c {
        _ if CURLY_QUOTES.contains(&c) => Some("a curly quote; type a straight \" or none"),
        '\u{a0}' | '\u{202f}' => Some("a no-break space; type a plain space"),
        '\u{feff}' | '\u{200b}' => Some("an invisible character (a byte-order mark or a zero-width space)"),
        '–' | '—' => Some("a long dash; type a plain -"),
        _ => None,
    })
}

fn skip_spaces(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| is_space(byte)).count()..]
}

fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == b'\x0b'
}
