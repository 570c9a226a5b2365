//! Prometheus's text format.

use std::fmt::Display;

use serde::Serialize;

use crate::cli::output;
use crate::printable;

/// A metric with all its samples.
#[derive(Serialize)]
pub struct Family {
    name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    help: &'static str,
    samples: Vec<Sample>,
}

#[derive(Serialize)]
struct Sample {
    name: String,
    #[serde(serialize_with = "crate::json::as_map")]
    labels: Vec<(&'static str, String)>,
    value: f64,
}

impl Family {
    pub fn gauge(name: &str, help: &'static str) -> Self {
        Self::new("gauge", name, help)
    }

    pub fn counter(name: &str, help: &'static str) -> Self {
        Self::new("counter", name, help)
    }

    pub fn histogram(name: &str, help: &'static str) -> Self {
        Self::new("histogram", name, help)
    }

    fn new(kind: &'static str, name: &str, help: &'static str) -> Self {
        Self { name: format!("gresgate_{name}"), kind, help, samples: Vec::new() }
    }

    /// With one sample that has no labels.
    pub fn of(mut self, value: impl Into<f64>) -> Self {
        self.add(&[], value.into());
        self
    }

    pub fn add(&mut self, labels: &[(&'static str, &str)], value: f64) {
        self.add_part("", labels, value);
    }

    /// `part` is a histogram's `_bucket`, `_sum` or `_count`.
    pub fn add_part(&mut self, part: &str, labels: &[(&'static str, &str)], value: f64) {
        let labels = labels.iter().map(|&(name, value)| (name, value.to_owned())).collect();
        self.samples.push(Sample { name: format!("{}{part}", self.name), labels, value });
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        let Self { name, kind, help, samples } = self;
        [format!("# HELP {name} {help}"), format!("# TYPE {name} {kind}")]
            .into_iter()
            .chain(samples.iter().map(Sample::line))
    }
}

impl Sample {
    fn line(&self) -> String {
        let Self { name, labels, value } = self;
        // The format has no escape for most control characters, so they become text first.
        let quote = |text| printable(text).replace('\\', r"\\").replace('"', "\\\"");
        let labels: Vec<_> =
            labels.iter().map(|(name, value)| format!("{name}=\"{}\"", quote(value))).collect();
        if labels.is_empty() {
            format!("{name} {value}")
        } else {
            format!("{name}{{{}}} {value}", labels.join(","))
        }
    }
}

/// A source of metrics, or else a note that they are left out.
pub fn noted<T>(source: Result<T, impl Display>) -> Option<T> {
    source.inspect_err(|error| output::note(format_args!("some metrics are left out: {error}"))).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_forge_a_sample() {
        let mut family = Family::counter("x_total", "X.");
        family.add(&[("rule", "a\"} 1\nup\\")], 12_345_678_901.0);
        let lines: Vec<_> = family.lines().collect();
        assert_eq!(lines[2..], [r#"gresgate_x_total{rule="a\"} 1\\nup\\"} 12345678901"#]);
    }
}
