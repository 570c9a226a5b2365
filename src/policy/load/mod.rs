//! Makes a [`Policy`] of a file's bytes.

pub mod preset;
mod rewrites;
mod rules;

use std::path::PathBuf;

use self::rules::Reader;
use crate::policy::compile::Compiler;
use crate::policy::compiled::Policy;
use crate::policy::diagnostics::{Diagnostic, Diagnostics, Errors, line_of};
use crate::policy::document::{self, Item, allow_only, get, read, sections, string};
use crate::policy::settings::Settings;
use crate::policy::test_case::Test;

/// How many rules a policy may have.
pub const MAX_RULES: usize = 1000;

/// How many tests a policy may have.
pub const MAX_TESTS: usize = 2000;

const KEYS: [&str; 13] = [
    "version",
    "mode",
    "on_error",
    "on_breach",
    "nodes_over_tasks",
    "exempt_root",
    "confine",
    "test_cluster",
    "records",
    "tables",
    "let",
    "rule",
    "test",
];

/// The parser of conditions takes much stack for each level, more than Slurm's threads have.
const STACK_BYTES: usize = 64 << 20;

impl Policy {
    /// `file` is the name that errors show.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Diagnostics> {
        let loaded = std::thread::scope(|scope| {
            let loader = std::thread::Builder::new().name("gresgate-load".into()).stack_size(STACK_BYTES);
            let loader =
                loader.spawn_scoped(scope, || load(file, bytes)).map_err(|error| error.to_string())?;
            loader.join().map_err(|_| "internal error".to_string())
        });
        loaded.unwrap_or_else(|cause| {
            Err(Diagnostics::of(file, Diagnostic::new(0..0, format!("cannot load the policy: {cause}"))))
        })
    }
}

fn load(file: &str, bytes: &[u8]) -> Result<Policy, Diagnostics> {
    let text = document::decode(bytes).map_err(|error| Diagnostics::of(file, error))?;
    let mut errors = Errors::default();
    let mut policy = Policy::builtin();
    if let Some(root) = document::parse(&text, &mut errors) {
        (policy, errors) = compile(&root, &text, errors);
    }
    policy.digest = crate::digest(bytes, 16);
    errors.finish(file, &text).map(|()| policy)
}

fn compile<'d>(root: &'d Item<'d>, text: &'d str, mut errors: Errors) -> (Policy, Errors) {
    allow_only(root, &KEYS, &mut errors);
    let settings = Settings::read(root, &mut errors);
    let test_cluster = read(root, "test_cluster", &mut errors, |item| string(item).map(PathBuf::from));
    let [rules, tests] = [("rule", MAX_RULES), ("test", MAX_TESTS)].map(|(key, most)| {
        let bounded = |item| match sections(item, key)? {
            tables if tables.len() <= most => Ok(tables),
            tables => {
                Err(Diagnostic::new(tables[most].span(), format!("a policy may have at most {most} {key}s")))
            }
        };
        read(root, key, &mut errors, bounded).unwrap_or_default()
    });

    let mut compiler = Compiler::new(text, errors);
    compiler.define(get(root, "tables"), get(root, "let"));
    let mut reader = Reader {
        compiler: &mut compiler,
        mode: settings.mode,
        confine: settings.confine,
        names: Policy::builtin().names,
        rules: vec![],
    };
    rules.iter().for_each(|table| reader.read(table));
    let Reader { names, mut rules, .. } = reader;
    rules.sort_by_key(|rule| rule.rewrites.is_empty());

    let (mentions, needs_identity) = (std::mem::take(&mut compiler.mentions), compiler.needs_identity);
    let (mut line, mut counted) = (1, 0);
    let mut read_test = |table: &Item| {
        line += line_of(&text[counted..], table.span().start - counted) - 1;
        counted = table.span().start;
        Test::read(table, line, &names, &mut compiler)
    };
    let tests = tests.iter().filter_map(&mut read_test).collect();
    let Compiler { program, errors, .. } = compiler;
    let policy = Policy {
        settings,
        tests,
        test_cluster,
        names,
        program,
        rewriting: rules.partition_point(|rule| !rule.rewrites.is_empty()),
        confines: rules.iter().any(|rule| rule.confines),
        rules,
        mentions,
        needs_identity,
        ..Policy::builtin()
    };
    (policy.with_audit_noted(), errors)
}
