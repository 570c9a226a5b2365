//! The words, strings and numbers in a script or a policy, each with the words that stand near it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::cluster::units;

/// How many lines from a field's name a value may stand, and still be taken to be about it.
const NEAR: usize = 2;

#[derive(Default)]
pub struct Literals {
    words: Vec<(usize, String)>,
    strings: Vec<(usize, String)>,
    numbers: Vec<(usize, u64)>,
    lines: usize,
}

/// Those that stand near a field's name, and the others.
pub type Found<T> = [BTreeSet<T>; 2];

fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap_or_else(|error| unreachable!("{error}"))
}

static STRING: LazyLock<[Regex; 2]> = LazyLock::new(|| [r#""([^"]*)""#, r"'([^']*)'"].map(pattern));
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z_][A-Za-z_0-9]*"));
static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:[{,]|^)\s*([A-Za-z_][\w-]*)\s*=[^=]"));
static PRODUCT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b\d+(?:\s*\*\s*\d+)*\b"));
/// What is not plain text in a pattern of Lua's or a regular expression.
static PATTERN_SYNTAX: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"%[a-z]|\\[a-zA-Z]|\(\?[a-z]\)|\[[^\]]*\]|\.[*+]|[|(),;^$*+?]"));

impl Literals {
    pub fn add(&mut self, text: &str) {
        let mut is_test = false;
        for line in text.lines().map(str::trim) {
            self.lines += 1;
            is_test = if line.starts_with("[[") || line.starts_with("[tables") {
                line.starts_with("[[test")
            } else {
                is_test
            };
            if !is_test && !line.starts_with("--") && !line.starts_with('#') {
                self.add_line(line);
            }
        }
        self.lines += 2 * NEAR;
    }

    fn add_line(&mut self, line: &str) {
        let at = self.lines;
        // These keys of a rule hold words for people, and every script has the hooks' parameters.
        if ["name =", "deny =", "warn =", "help =", "reason =", "function slurm_"]
            .iter()
            .any(|key| line.starts_with(key))
        {
            return;
        }
        self.words.extend(WORD.find_iter(line).map(|word| (at, word.as_str().into())));
        let product = |text: &str| {
            text.split('*').try_fold(1_u64, |all, factor| all.checked_mul(factor.trim().parse().ok()?))
        };
        self.numbers.extend(PRODUCT.find_iter(line).filter_map(|found| Some((at, product(found.as_str())?))));
        let unescaped = line.replace("\\\"", "'");
        let quoted = STRING.iter().flat_map(|quotes| quotes.captures_iter(&unescaped));
        let keys = KEY.captures_iter(line).filter(|_| line.contains(['{', ',']));
        let mut strings = Vec::from_iter(quoted.chain(keys).map(|found| found[1].to_owned()));
        // A line of a list, or of a CSV file.
        strings.extend(
            (!line.contains([' ', '=', '(', '[', '"'])
                && line.len() > 1
                && !["end", "else", "then"].contains(&line))
            .then(|| line.into()),
        );
        for string in strings.iter().filter(|string| string.split(' ').count() <= 2 && string.len() <= 80) {
            let amounts = [units::parse_time(string), units::parse_memory(string)];
            self.numbers.extend(amounts.into_iter().flatten().map(|amount| (at, amount.unsigned_abs())));
            let parts = PATTERN_SYNTAX.split(string).map(|part| part.replace(['%', '\\'], ""));
            self.strings
                .extend(parts.filter(|part| part.contains(char::is_alphanumeric)).map(|part| (at, part)));
        }
    }

    pub fn has_any(&self, names: &[&str]) -> bool {
        !self.lines_of(names).is_empty()
    }

    pub fn strings(&self, names: &[&str]) -> Found<String> {
        self.by_distance(&self.strings, names)
    }

    pub fn numbers(&self, names: &[&str]) -> Found<u64> {
        self.by_distance(&self.numbers, names)
    }

    fn lines_of(&self, names: &[&str]) -> BTreeSet<usize> {
        self.words.iter().filter(|(_, word)| names.contains(&word.as_str())).map(|(at, _)| *at).collect()
    }

    fn by_distance<T: Ord + Clone>(&self, all: &[(usize, T)], names: &[&str]) -> Found<T> {
        let lines = self.lines_of(names);
        let is_near = |at: usize| lines.range(at.saturating_sub(NEAR)..=at + NEAR).next().is_some();
        let near =
            BTreeSet::from_iter(all.iter().filter(|(at, _)| is_near(*at)).map(|(_, value)| value.clone()));
        let far = all.iter().map(|(_, value)| value).filter(|value| !near.contains(value)).cloned().collect();
        [near, far]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_found_in_patterns_tables_and_products() {
        let mut literals = Literals::default();
        literals.add("local BAD = { miner = true }\nMOST = 7 * 24\n\n\nif job.name:match('^sys%-(%d+)') then\n-- 'not this'");
        literals.add("when = \"job.time_limit > '2:00:00'\"\n[[test]]\nsbatch = 'nor-this'");
        let [near, far] = literals.strings(&["name"]).map(Vec::from_iter);
        assert_eq!((near, far), (vec!["sys-".into()], vec!["2:00:00".into(), "miner".into()]));
        let [near, far] = literals.numbers(&["time_limit"]);
        assert!(near.contains(&120) && far.contains(&168), "{near:?} {far:?}");
    }
}
