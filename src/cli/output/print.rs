//! Lines and JSON on standard output, and remarks on standard error.

use std::env;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use serde::{Serialize, Serializer};
use serde_json::ser::Formatter;

use crate::printable;

pub(super) fn stdout() -> BufWriter<StdoutLock<'static>> {
    BufWriter::with_capacity(64 << 10, io::stdout().lock())
}

pub fn line(text: impl Display) -> io::Result<()> {
    lines([text])
}

pub fn lines(lines: impl IntoIterator<Item = impl Display>) -> io::Result<()> {
    let mut out = stdout();
    for line in lines {
        writeln!(out, "{}", printable(&line.to_string()))?;
    }
    out.flush()
}

/// A line that is coloured where [`colours`] allows.
pub fn toned_line(tone: Tone, text: impl Display) -> io::Result<()> {
    let (start, end) = tone.codes(colours(&io::stdout()));
    writeln!(io::stdout(), "{start}{}{end}", printable(&text.to_string()))
}

/// A remark on standard error, which leaves standard output fit for a program to read.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "gresgate: {}", printable(&text.to_string()));
}

/// Prints `value` on one line.
pub fn json(value: &impl Serialize) -> io::Result<()> {
    write_json(|json| value.serialize(json))
}

/// Prints a list without holding it in memory.
pub fn json_list(items: impl IntoIterator<Item = impl Serialize>) -> io::Result<()> {
    write_json(|json| json.collect_seq(items))
}

type JsonWriter = serde_json::Serializer<BufWriter<StdoutLock<'static>>, Escaping>;

fn write_json(write: impl FnOnce(&mut JsonWriter) -> serde_json::Result<()>) -> io::Result<()> {
    let mut json = JsonWriter::with_formatter(stdout(), Escaping);
    write(&mut json)?;
    let mut out = json.into_inner();
    writeln!(out)?;
    out.flush()
}

/// Also escapes the characters that JSON allows in a string and a terminal would obey.
struct Escaping;

impl Formatter for Escaping {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        if text.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(text.as_bytes());
        }
        text.chars().try_for_each(|c| {
            let plain = printable(c.encode_utf8(&mut [0; 4])).starts_with(c);
            if plain { write!(out, "{c}") } else { write!(out, "\\u{:04x}", u32::from(c)) }
        })
    }
}

/// Whether `stream` is a terminal whose user wants colour.
pub fn colours(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_none_or(|term| term != "dumb")
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    Good,
    Warning,
    Bad,
}

impl Tone {
    /// What goes before and after the text.
    pub(super) fn codes(self, colours: bool) -> (&'static str, &'static str) {
        let start = match self {
            _ if !colours => return ("", ""),
            Self::Plain => return ("", ""),
            Self::Heading => "\x1b[1m",
            Self::Good => "\x1b[32m",
            Self::Warning => "\x1b[33m",
            Self::Bad => "\x1b[31m",
        };
        (start, "\x1b[0m")
    }
}
