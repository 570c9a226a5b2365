//! What is wrong with a policy, and where.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::Serialize;

use crate::printable;

/// Bytes of the policy's text.
pub(super) type Span = Range<usize>;

/// Past this many, more faults tell an admin nothing new.
const MAX_FAULTS: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Fault {
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
}

impl Fault {
    pub fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: message.into(), help: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// `name` is none of the `known` names of its `kind`.
    pub fn unknown<'a>(span: Span, kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let name: String = name.chars().take(80).collect();
        let fault = Self::new(span, format!("unknown {kind} `{name}`"));
        match nearest(&name, &known) {
            Some(near) => fault.help(format!("did you mean `{near}`?")),
            None if known.is_empty() => fault,
            None => fault.help(format!("expected one of: {}", known[..known.len().min(60)].join(", "))),
        }
    }
}

fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = name.to_lowercase();
    let distance = |other: &str| match strsim::damerau_levenshtein(&name, &other.to_lowercase()) {
        close if close <= name.len().div_ceil(4) => Some(close),
        _ => (name.len() > 2 && other.starts_with(&name)).then_some(usize::MAX),
    };
    known
        .iter()
        .filter_map(|&other| Some((distance(other)?, other)))
        .min_by_key(|found| found.0)
        .map(|found| found.1)
}

/// Collects faults while a policy loads, so that one run shows them all.
#[derive(Default)]
pub(super) struct Findings(Vec<Fault>);

impl Findings {
    /// Gives `None`, for a caller that has no value to give.
    pub fn add<T>(&mut self, fault: Fault) -> Option<T> {
        if !self.is_full() && !self.0.contains(&fault) {
            self.0.push(fault);
        }
        None
    }

    pub fn note(&mut self, fault: Fault) {
        self.add::<()>(fault);
    }

    pub fn keep<T>(&mut self, result: Result<T, Fault>) -> Option<T> {
        result.map_or_else(|fault| self.add(fault), Some)
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_FAULTS
    }

    pub fn finish(mut self, file: &str, text: &str) -> Result<(), Faults> {
        if self.0.is_empty() {
            return Ok(());
        }
        self.0.sort_by_key(|fault| fault.span.start);
        // Each blanked character keeps its length in bytes, so that spans still hold.
        let blank = |c: char| {
            if matches!(c, '\n' | '\t') || printable(c.encode_utf8(&mut [0; 4])).len() == c.len_utf8() {
                c.to_string()
            } else {
                "?".repeat(c.len_utf8())
            }
        };
        let text: String = text.chars().map(blank).collect();
        for fault in &mut self.0 {
            let start = text.floor_char_boundary(fault.span.start);
            fault.span = start..text.ceil_char_boundary(fault.span.end.max(start));
        }
        Err(Faults { file: printable(file).into(), text, faults: self.0 })
    }
}

/// Every fault of a policy that did not load. It displays them as a compiler would.
#[derive(Clone, Debug)]
pub struct Faults {
    file: String,
    text: String,
    faults: Vec<Fault>,
}

/// A fault with its place.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Located {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub help: Option<String>,
}

impl Faults {
    /// A fault of the file as a whole.
    pub(super) fn of(file: &str, fault: Fault) -> Self {
        Self { file: printable(file).into(), text: String::new(), faults: vec![fault] }
    }

    pub fn located(&self) -> Vec<Located> {
        let locate = |fault: &Fault| {
            let before = &self.text[..fault.span.start];
            Located {
                file: self.file.clone(),
                line: line_of(&self.text, fault.span.start),
                column: before.chars().rev().take_while(|&c| c != '\n').count() + 1,
                message: printable(&fault.message).into(),
                help: fault.help.as_deref().map(|help| printable(help).into()),
            }
        };
        self.faults.iter().map(locate).collect()
    }

    /// A line for each fault, for a log.
    pub fn lines(&self) -> Vec<String> {
        let line = |Located { file, line, column, message, help }| {
            let help = help.map(|help| format!("; {help}")).unwrap_or_default();
            format!("{file}:{line}:{column}: {message}{help}")
        };
        self.located().into_iter().map(line).collect()
    }
}

pub(super) fn line_of(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, (fault, place)) in self.faults.iter().zip(self.located()).enumerate() {
            // The renderer walks all the text that it is given, so it gets the fault's lines alone.
            let Span { start, end } = fault.span;
            let from = self.text[..start].rfind('\n').map_or(0, |at| at + 1);
            let to = self.text[end..].find('\n').map_or(self.text.len(), |at| end + at);
            let lines = Snippet::source(&self.text[from..to]).line_start(place.line).path(&self.file);
            let mut report = Group::with_title(Level::ERROR.primary_title(&place.message))
                .element(lines.annotation(AnnotationKind::Primary.span(start - from..end - from)));
            if let Some(help) = &place.help {
                report = report.element(Level::HELP.message(help));
            }
            write!(f, "{}{}", if index > 0 { "\n\n" } else { "" }, Renderer::plain().render(&[report]))?;
        }
        Ok(())
    }
}

impl std::error::Error for Faults {}
