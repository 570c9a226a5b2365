//! Reads the text that `hostlist` and `gres` are given, and points at an error in it.

use std::error::Error;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use unicode_width::UnicodeWidthStr;

use crate::printable;

pub fn argument(text: &OsStr) -> Result<&str, String> {
    utf8(text.as_bytes())
}

/// The text, without any byte order mark.
pub fn utf8(bytes: &[u8]) -> Result<&str, String> {
    let text = str::from_utf8(bytes)
        .map_err(|error| format!("the text is not UTF-8 at position {}", error.valid_up_to() + 1))?;
    Ok(text.trim_start_matches('\u{feff}'))
}

/// `error`, then the text around the byte `offset` with a caret under it.
pub fn pointing(error: impl Error, text: &str, offset: usize) -> String {
    const AROUND: usize = 35;
    let before = &text[text.floor_char_boundary(offset.saturating_sub(AROUND))..offset];
    let before = printable(before.rsplit('\n').next().unwrap_or_default());
    let after = &text[offset..text.floor_char_boundary(offset + AROUND)];
    let after = printable(after.lines().next().unwrap_or_default());
    format!("{error}\n  {before}{after}\n  {}^", " ".repeat(before.width()))
}
