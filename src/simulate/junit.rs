//! A test report as JUnit XML.

use std::io::{self, Write};

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::test_report::{Case, Mismatch, Report};
use crate::printable;

/// Each of the `gaps` is one more failed case.
pub fn write(out: impl Write, suite: &str, report: &Report, gaps: &[String]) -> io::Result<()> {
    let mut xml = Writer::new_with_indent(out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let [tests, failures] = [report.tests.len(), report.failed].map(|count| (count + gaps.len()).to_string());
    let attributes = [("name", &*text(suite)), ("tests", &tests), ("failures", &failures)];
    xml.create_element("testsuites").write_inner_content(|xml| {
        let element = xml.create_element("testsuite").with_attributes(attributes);
        element.write_inner_content(|xml| {
            for case in &report.tests {
                write_case(xml, &case.name, Some(case), &failure(case))?;
            }
            gaps.iter().try_for_each(|gap| write_case(xml, gap, None, std::slice::from_ref(gap)))
        })?;
        Ok(())
    })?;
    writeln!(xml.into_inner())
}

/// No lines for a case that passed.
fn failure(case: &Case) -> Vec<String> {
    let line =
        |Mismatch { what, expected, actual }: &Mismatch| format!("{what}: expected {expected}, got {actual}");
    let said = case.message.iter().filter(|_| !case.passed).cloned();
    case.error.iter().cloned().chain(case.mismatches.iter().map(line)).chain(said).collect()
}

fn write_case(
    xml: &mut Writer<impl Write>,
    name: &str,
    case: Option<&Case>,
    failure: &[String],
) -> io::Result<()> {
    let class = case.map_or("strict".into(), |case| text(&case.file));
    let mut element =
        xml.create_element("testcase").with_attributes([("name", &*text(name)), ("classname", &class)]);
    if let Some(case) = case {
        element = element.with_attributes([("file", &*class), ("line", &case.line.to_string())]);
    }
    let Some(first) = failure.first() else { return element.write_empty().map(drop) };
    let lines = Vec::from_iter(failure.iter().map(|line| text(line))).join("\n");
    let content = |xml: &mut Writer<_>| {
        let element = xml.create_element("failure").with_attribute(("message", &*text(first)));
        element.write_text_content(BytesText::new(&lines)).map(drop)
    };
    element.write_inner_content(content).map(drop)
}

/// XML has no place for control characters, or for these two.
fn text(raw: &str) -> String {
    printable(raw).replace(['\u{fffe}', '\u{ffff}'], "?")
}
