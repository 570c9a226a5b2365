//! A policy's text as TOML, with the place of every key and value.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::diagnostics::{Diagnostic, Errors, Span};

/// The bytes of the largest policy.
pub const MAX_BYTES: usize = 1 << 20;

pub(super) type Item<'t> = Spanned<DeValue<'t>>;

/// The text of a file as editors save it: a byte-order mark and CRLF make no difference.
pub(super) fn decode(bytes: &[u8]) -> Result<String, Diagnostic> {
    if bytes.len() > MAX_BYTES {
        return Err(Diagnostic::new(0..0, format!("a policy may have at most {MAX_BYTES} bytes")));
    }
    if bytes.starts_with(b"\xff\xfe")
        || bytes.starts_with(b"\xfe\xff")
        || bytes.iter().take(2).any(|&b| b == 0)
    {
        return Err(Diagnostic::new(0..0, "the file is UTF-16 or binary").help("save it as UTF-8"));
    }
    let text = String::from_utf8_lossy(bytes);
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// `None` if the text is not TOML: what a parser recovers after a syntax error only misleads.
pub(super) fn parse<'t>(text: &'t str, errors: &mut Errors) -> Option<Item<'t>> {
    let (table, syntax_errors) = DeTable::parse_recoverable(text);
    let mut last_line = None;
    for error in syntax_errors.iter().take(1000) {
        let span = error.span().unwrap_or(0..0);
        let at = text.floor_char_boundary(span.start);
        let start = text[..at].rfind('\n').map_or(0, |end| end + 1);
        if last_line.replace(start) != Some(start) {
            let line = text[start..].lines().next().unwrap_or_default();
            errors.note(Diagnostic { span, message: error.message().into(), help: odd_character(line) });
        }
    }
    let root = Spanned::new(0..0, DeValue::Table(table.into_inner()));
    (syntax_errors.is_empty() && is_utf8(&root, errors)).then_some(root)
}

/// Names a character that word processors and web pages put where ASCII is meant.
pub(super) fn odd_character(text: &str) -> Option<String> {
    let help = text.chars().find_map(|c| match c {
        '“' | '”' | '„' | '‘' | '’' => {
            Some("there are curly quotes here: type straight ones (\" or ')")
        }
        '\u{a0}' | '\u{2000}'..='\u{200b}' | '\u{202f}' | '\u{3000}' | '\u{feff}' => {
            Some("there is a non-breaking or invisible space here: type a plain one")
        }
        '–' | '—' | '−' => Some("there is a typographic dash here: type a plain -"),
        '`' if text.starts_with("```") => Some("this is a Markdown fence: delete the line"),
        '\r' => Some("there is a carriage return without a line feed here: save the file with LF or CRLF"),
        char::REPLACEMENT_CHARACTER => Some(NOT_UTF8),
        _ => None,
    });
    help.map(String::from)
}

pub(super) const NOT_UTF8: &str =
    "there are bytes here that are not UTF-8 (Latin-1?): save the file as UTF-8";

/// Other encodings are harmless in comments, but would change what a string means.
fn is_utf8(item: &Item, errors: &mut Errors) -> bool {
    let mut check = |text: &str, span| {
        let garbled = text.contains(char::REPLACEMENT_CHARACTER);
        garbled.then(|| errors.note(Diagnostic::new(span, NOT_UTF8))).is_none()
    };
    match item.get_ref() {
        DeValue::String(text) => check(text, item.span()),
        DeValue::Array(items) => items.iter().filter(|item| !is_utf8(item, errors)).count() == 0,
        DeValue::Table(table) => {
            let bad_keys = table.keys().filter(|key| !check(key.get_ref(), key.span())).count();
            bad_keys + table.values().filter(|item| !is_utf8(item, errors)).count() == 0
        }
        _ => true,
    }
}

pub(super) fn wrong_kind(item: &Item, wanted: &str) -> Diagnostic {
    Diagnostic::new(item.span(), format!("expected {wanted}, found a TOML {}", item.get_ref().type_str()))
}

pub(super) fn string<'a>(item: &'a Item) -> Result<&'a str, Diagnostic> {
    item.get_ref().as_str().ok_or_else(|| wrong_kind(item, "a string").help("put it in quotes"))
}

pub(super) fn boolean(item: &Item) -> Result<bool, Diagnostic> {
    item.get_ref().as_bool().ok_or_else(|| wrong_kind(item, "true or false").help("write it without quotes"))
}

pub(super) fn integer(item: &Item) -> Result<i64, Diagnostic> {
    let number = item.get_ref().as_integer().ok_or_else(|| wrong_kind(item, "a whole number"))?;
    i64::from_str_radix(number.as_str(), number.radix())
        .map_err(|_| Diagnostic::new(item.span(), "the number is too large"))
}

/// A date or a time, whether or not it is in quotes.
pub(super) fn date_text(item: &Item) -> String {
    match item.get_ref() {
        DeValue::Datetime(time) => time.to_string(),
        other => other.as_str().unwrap_or_default().trim().into(),
    }
}

/// The value that goes with the word in `item`.
pub(super) fn choice<T: Copy>(item: &Item, choices: &[(&str, T)]) -> Result<T, Diagnostic> {
    let word = string(item)?;
    let found = choices.iter().find(|choice| choice.0 == word).map(|choice| choice.1);
    found
        .ok_or_else(|| Diagnostic::unknown(item.span(), "value", word, choices.iter().map(|choice| choice.0)))
}

/// The items of an array, or the one item that stands for it.
pub(super) fn one_or_many<'a, 't>(item: &'a Item<'t>) -> &'a [Item<'t>] {
    item.get_ref().as_array().map_or(std::slice::from_ref(item), |items| items)
}

pub(super) struct Entry<'a, 't> {
    pub key: &'a str,
    pub span: Span,
    pub item: &'a Item<'t>,
}

/// A table's entries in the file's order.
pub(super) fn entries<'a, 't>(item: &'a Item<'t>) -> Result<Vec<Entry<'a, 't>>, Diagnostic> {
    let table = item.get_ref().as_table().ok_or_else(|| wrong_kind(item, "a table"))?;
    let mut entries: Vec<_> =
        table.iter().map(|(key, item)| Entry { key: key.get_ref(), span: key.span(), item }).collect();
    entries.sort_by_key(|entry| entry.span.start);
    Ok(entries)
}

/// The tables under the headers `[[name]]`.
pub(super) fn sections<'a, 't>(item: &'a Item<'t>, name: &str) -> Result<&'a [Item<'t>], Diagnostic> {
    let wrong = || {
        wrong_kind(item, "a list of tables").help(format!("start each with [[{name}]], in double brackets"))
    };
    item.get_ref().as_array().map(|items| &**items).ok_or_else(wrong)
}

pub(super) fn get<'a, 't>(table: &'a Item<'t>, key: &str) -> Option<&'a Item<'t>> {
    table.get_ref().get(key)
}

/// Reads `key` of `table`, if it is there.
pub(super) fn read<'a, 't, T>(
    table: &'a Item<'t>,
    key: &str,
    errors: &mut Errors,
    reader: impl FnOnce(&'a Item<'t>) -> Result<T, Diagnostic>,
) -> Option<T> {
    errors.keep(reader(get(table, key)?))
}

/// Reports each key of `table` that is not `known`.
pub(super) fn allow_only(table: &Item, known: &[&str], errors: &mut Errors) {
    for entry in errors.keep(entries(table)).unwrap_or_default() {
        if !known.contains(&entry.key) && !errors.is_full() {
            errors.note(Diagnostic::unknown(entry.span, "key", entry.key, known.iter().copied()));
        }
    }
}

/// Where byte `offset` of a string's value stands in `written`, which has quotes and escapes.
pub(super) fn offset_as_written(written: &str, offset: usize) -> usize {
    let escapes = written.starts_with('"');
    let mut at = if written.starts_with("\"\"\"") || written.starts_with("'''") { 3 } else { 1 };
    at += usize::from(at == 3 && written[at..].starts_with('\n'));
    let mut decoded = 0;
    while let Some(rest) = written.get(at..).filter(|rest| !rest.is_empty()) {
        let (length, yields) = match rest.strip_prefix('\\').filter(|_| escapes) {
            Some(escape) => escape_lengths(escape),
            None => (rest.ceil_char_boundary(1), rest.ceil_char_boundary(1)),
        };
        if decoded + yields > offset {
            break;
        }
        (at, decoded) = (at + length, decoded + yields);
    }
    at.min(written.len())
}

/// The bytes that an escape takes with its backslash, and the bytes that it stands for.
fn escape_lengths(escape: &str) -> (usize, usize) {
    let digits = match escape.bytes().next() {
        Some(b'x') => 2,
        Some(b'u') => 4,
        Some(b'U') => 8,
        Some(b' ' | b'\t' | b'\n') => return (1 + escape.len() - escape.trim_start().len(), 0),
        _ => return (2, 1),
    };
    let code = escape.get(1..=digits).and_then(|hex| u32::from_str_radix(hex, 16).ok());
    (2 + digits, code.and_then(char::from_u32).map_or(1, char::len_utf8))
}

#[cfg(test)]
mod tests {
    use super::offset_as_written;

    #[test]
    fn an_offset_is_found_past_quotes_and_escapes() {
        for (written, offset) in [
            (r#""aX""#, 1),
            (r#"'\nX'"#, 2),
            (r#""\"a\" X""#, 4),
            (r#""\u00e9X""#, 2),
            ("\"\"\"\na \\\n   X\"\"\"", 2),
            ("'''\né\nX'''", 3),
        ] {
            assert_eq!(Some(offset_as_written(written, offset)), written.find('X'), "{written}");
        }
    }
}
