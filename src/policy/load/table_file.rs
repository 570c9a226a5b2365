//! Reads a table from a plain list or a CSV file.

use csv::{ReaderBuilder, StringRecord, Trim};
use toml::{Table, Value};

use crate::policy::diagnostics::{Diagnostic, Span};
use crate::policy::document::NOT_UTF8;

/// The table `key` as a policy would write it. A CSV file gives a map by its first column, unless `rows`.
pub fn as_toml(key: &str, file: &str, rows: bool, text: &str) -> Result<String, Diagnostic> {
    let table =
        if rows || file.to_ascii_lowercase().ends_with(".csv") { csv(text, rows)? } else { list(text)? };
    Ok(format!("tables.{} = {table}", Value::from(key)))
}

fn list(text: &str) -> Result<Value, Diagnostic> {
    let (mut items, mut start) = (vec![], 0);
    for line in text.split_inclusive(['\n', '\r']) {
        let item = line.split('#').next().unwrap_or_default().trim();
        check(
            item,
            &[',', ';', '\t'],
            start..start + line.len() - 1,
            "put one name on each line, or name the file .csv",
        )?;
        items.extend((!item.is_empty()).then(|| Value::from(item)));
        start += line.len();
    }
    Ok(items.into())
}

fn check(cell: &str, separators: &[char], span: Span, help: &str) -> Result<(), Diagnostic> {
    if cell.contains(char::REPLACEMENT_CHARACTER) {
        return Err(Diagnostic::new(span, NOT_UTF8));
    }
    match cell.chars().find(|c| separators.contains(c) || matches!(c, '\u{200b}' | '\u{feff}')) {
        Some(c) => Err(Diagnostic::new(span, format!("there is a {c:?} in this name")).help(help)),
        None => Ok(()),
    }
}

fn csv(text: &str, as_rows: bool) -> Result<Value, Diagnostic> {
    let rows = records(text)?;
    let Some((header, rows)) = rows.split_first() else {
        return Err(
            Diagnostic::new(0..0, "the file is empty").help("start it with a line that names the columns")
        );
    };
    for (at, name) in header.iter().enumerate() {
        check(name, &[';', '\t'], place(header), "save the file with commas between its columns")?;
        if name.is_empty() || header.iter().take(at).any(|earlier| earlier == name) {
            return Err(Diagnostic::new(place(header), "each column needs a name of its own"));
        }
    }
    if header.len() == 1 && !as_rows {
        return Ok(Vec::from_iter(rows.iter().map(|row| &row[0])).into());
    }
    let is_number =
        Vec::from_iter((0..header.len()).map(|at| rows.iter().all(|row| row[at].parse::<i64>().is_ok())));
    let cells = |row: &StringRecord| {
        let cell = |at: usize| {
            row[at].parse().ok().filter(|_| is_number[at]).map_or_else(|| row[at].into(), Value::Integer)
        };
        Value::Table(header.iter().enumerate().map(|(at, name)| (name.into(), cell(at))).collect())
    };
    if as_rows {
        return Ok(Vec::from_iter(rows.iter().map(cells)).into());
    }
    let mut by_key = Table::new();
    for row in rows {
        if by_key.insert(row[0].into(), cells(row)).is_some() {
            let error = Diagnostic::new(place(row), format!("an earlier row starts with `{}` too", &row[0]));
            return Err(
                error.help(r#"for a list of rows, write NAME = { rows = "FILE" } under [table_files]"#)
            );
        }
    }
    Ok(by_key.into())
}

/// The rows that are not blank, all of one length.
fn records(text: &str) -> Result<Vec<StringRecord>, Diagnostic> {
    let mut builder = ReaderBuilder::new();
    let reader = builder
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .comment(Some(b'#'))
        .from_reader(text.as_bytes());
    let mut rows = Vec::<StringRecord>::new();
    for row in reader.into_records().flatten().filter(|row| row.iter().any(|cell| !cell.is_empty())) {
        row.iter().try_for_each(|cell| check(cell, &['\n'], place(&row), "is a quote not closed?"))?;
        if let Some(header) = rows.first().filter(|header| header.len() != row.len()) {
            let message = format!(
                "this row has {}, and the first has {}",
                crate::counted(row.len() as u64, "column"),
                header.len()
            );
            return Err(Diagnostic::new(place(&row), message));
        }
        rows.push(row);
    }
    Ok(rows)
}

fn place(row: &StringRecord) -> Span {
    let start = row.position().map_or(0, |position| position.byte() as usize);
    start..start + 1
}
