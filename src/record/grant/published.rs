//! The key `gresgate` in the JSON object that a node's `extra` holds.

use std::fmt;
use std::ops::{Deref, Range};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::devices::Report;
use crate::record::log::Version;

const KEY: &str = "gresgate";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Published {
    v: Version,
    #[serde(flatten)]
    pub report: Report,
    /// gresgate drained the node. Slurm can overwrite the reason that says so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drained: bool,
}

impl Published {
    /// Every client of the controller loads this with the nodes, so a healthy one only counts its GPUs.
    pub fn new(report: &Report, drained: bool) -> Self {
        let mut report = Report { sources: Vec::new(), failures: Vec::new(), ..report.clone() };
        if !report.verdict.is_fault() && report.devices.iter().all(|gpu| gpu.warnings.is_empty()) {
            report.devices.clear();
        }
        Self { v: Version, report, drained }
    }

    pub fn from_extra(extra: &str) -> Option<Self> {
        let Place::Value(value) = place(extra)? else { return None };
        serde_json::from_str(&extra[value]).ok()
    }

    /// `extra` with this in it and every other byte kept. `None` if it holds text that is no JSON object.
    pub fn merge_into(&self, extra: &str) -> Option<String> {
        let value = serde_json::to_string(self).ok()?;
        let mut merged = if extra.trim().is_empty() { "{}" } else { extra }.to_owned();
        match place(&merged)? {
            Place::Value(old) => merged.replace_range(old, &value),
            Place::First(at) => merged.insert_str(at, &format!("\"{KEY}\":{value}")),
            Place::After(at) => merged.insert_str(at, &format!(",\"{KEY}\":{value}")),
        }
        Some(merged)
    }
}

impl Deref for Published {
    type Target = Report;

    fn deref(&self) -> &Report {
        &self.report
    }
}

impl fmt::Display for Published {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.fmt(f)
    }
}

/// Where our value is, or where it would go.
enum Place {
    Value(Range<usize>),
    First(usize),
    After(usize),
}

fn place(object: &str) -> Option<Place> {
    serde_json::from_str::<IgnoredAny>(object).ok()?;
    let mut at = after(object, 0, '{')?;
    if after(object, at, '}').is_some() {
        return Some(Place::First(at));
    }
    loop {
        let (key, key_end) = value::<String>(object, at)?;
        let start = after(object, key_end, ':')?;
        let (IgnoredAny, end) = value(object, start)?;
        if key == KEY {
            return Some(Place::Value(start..end));
        }
        match after(object, end, ',') {
            Some(next) => at = next,
            None => return Some(Place::After(end)),
        }
    }
}

/// The offset past `mark`, if that comes next.
fn after(text: &str, at: usize, mark: char) -> Option<usize> {
    Some(text.len() - text[at..].trim_start().strip_prefix(mark)?.len())
}

/// The value that comes next, and the offset past it.
fn value<T: DeserializeOwned>(text: &str, at: usize) -> Option<(T, usize)> {
    let mut values = serde_json::Deserializer::from_str(&text[at..]).into_iter();
    Some((values.next()?.ok()?, at + values.byte_offset()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OURS: &str = r#""gresgate":{"v":1,"configured":{},"detected":{},"verdict":"ok"}"#;

    #[test]
    fn other_text_is_kept_byte_for_byte() {
        let published = Published::new(&Report::default(), false);
        for (extra, merged) in [
            ("", "{@}"),
            (" { } ", " {@ } "),
            (
                r#"{"z": 1.50, "a": {"gresgate": "}"}, "b":1e3}"#,
                r#"{"z": 1.50, "a": {"gresgate": "}"}, "b":1e3,@}"#,
            ),
            (r#"{"a":true,"gresgate":[1], "b": null}"#, r#"{"a":true,@, "b": null}"#),
        ] {
            let result = published.merge_into(extra).unwrap();
            assert_eq!(result, merged.replace('@', OURS));
            assert_eq!(Published::from_extra(&result).as_ref(), Some(&published));
            assert_eq!(published.merge_into(&result), Some(result));
        }
    }

    #[test]
    fn text_that_is_no_object_is_left_alone() {
        for extra in ["rack 7", "[1]", "{\"a\":1} x", "{\"a\":", "3"] {
            assert_eq!(Published::new(&Report::default(), false).merge_into(extra), None, "{extra}");
            assert_eq!(Published::from_extra(extra), None);
        }
    }
}
