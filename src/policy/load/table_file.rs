//! Reads a table from a plain list or a CSV file.

use csv::{ReaderBuilder, StringRecord, Trim};
use toml::{Table, Value};

use crate::policy::diagnostics::{Diagnostic, Span};
use crate::policy::document::NOT_UTF8;

/// A column that has whole numbers, but is of strings because of one cell.
pub struct MixedColumn {
    pub name: String,
    pub cause: String,
}

/// The table `key` as a policy would write it. A CSV file gives a map by its first column, unless `as_rows`.
pub fn as_toml(
    key: &str,
    file: &str,
    as_rows: bool,
    text: &str,
    mixed: &mut Vec<MixedColumn>,
) -> Result<String, Diagnostic> {
    let table = if as_rows || file.to_ascii_lowercase().ends_with(".csv") {
        let rows = records(text)?;
        mixed.extend(mixed_columns(file, &rows));
        csv(&rows, as_rows)?
    } else {
        list(text)?
    };
    Ok(format!("tables.{} = {table}", Value::from(key)))
}

fn mixed_columns(file: &str, rows: &[StringRecord]) -> Vec<MixedColumn> {
    let Some((header, rows)) = rows.split_first() else { return vec![] };
    let mixed = |(at, name): (usize, &str)| {
        let is_number = |row: &&StringRecord| row[at].parse::<i64>().is_ok();
        let odd = rows.iter().find(is_number).and(rows.iter().find(|row| !is_number(row)))?;
        let (cell, row) = (&odd[at], &odd[0]);
        let cause =
            format!("`{name}` is a column of strings, because {file} has {cell:?} in the row of {row:?}");
        Some(MixedColumn { name: name.into(), cause })
    };
    header.iter().enumerate().filter_map(mixed).collect()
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
    let is_unseen = |c: char| matches!(c, '\u{200b}' | '\u{feff}') || (c.is_control() && c != '\t');
    match cell.chars().find(|&c| separators.contains(&c) || is_unseen(c)) {
        Some(c) => {
            let help =
                if separators.contains(&c) { help } else { "it cannot be seen, so type the name again" };
            Err(Diagnostic::new(span, format!("there is a {c:?} in this name")).help(help))
        }
        None => Ok(()),
    }
}

fn csv(rows: &[StringRecord], as_rows: bool) -> Result<Value, Diagnostic> {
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
