//! Joins constraints with AND and takes features out of them, within what Slurm can parse: one level of parentheses, read from
//! left to right.

/// A constraint that holds when both do. What `old` demands already is not repeated.
pub fn and(old: &str, new: &str) -> Result<String, String> {
    let mut both = old.to_string();
    for term in conjuncts(new).into_iter().filter(|term| !term.is_empty()) {
        if conjuncts(&both).iter().any(|known| bare(known) == bare(term)) {
            continue;
        }
        both = match (grouped(&both), grouped(term)) {
            _ if both.is_empty() => term.into(),
            (Some(first), Some(second)) => format!("{first}&{second}"),
            (None, Some(second)) => format!("{both}&{second}"),
            (Some(first), None) => format!("{term}&{first}"),
            (None, None) => return Err(format!("Slurm has no way to write both {both:?} and {term:?}")),
        };
    }
    Ok(both)
}

/// `constraint` without the features that `is_gone`, with their counts and one operator each.
pub fn without(constraint: &str, is_gone: &dyn Fn(&str) -> bool, depth: u8) -> String {
    let (mut kept, mut start) = (String::new(), 0);
    for end in operators(constraint).map(|found| found.0).chain([constraint.len()]) {
        let term = &constraint[start..end];
        let term = match term.rfind([')', ']']).filter(|_| term.starts_with(['(', '[']) && depth < 2) {
            Some(close) => match without(&term[1..close], is_gone, depth + 1) {
                inner if inner.is_empty() => inner,
                inner => format!("{}{inner}{}", &term[..1], &term[close..]),
            },
            None if term.split('*').next().is_some_and(is_gone) => String::new(),
            None => term.into(),
        };
        if !term.is_empty() {
            kept += if kept.is_empty() { "" } else { &constraint[start - 1..start] };
            kept += &term;
        }
        start = end + 1;
    }
    kept
}

/// The places and kinds of the operators that are outside all brackets.
fn operators(constraint: &str) -> impl Iterator<Item = (usize, u8)> {
    let mut depth = 0_i32;
    constraint.bytes().enumerate().filter(move |&(_, byte)| {
        depth += i32::from(matches!(byte, b'(' | b'[')) - i32::from(matches!(byte, b')' | b']'));
        depth == 0 && matches!(byte, b'&' | b',' | b'|')
    })
}

/// The parts that must all hold. Everything up to the last `|` and its operand is one part.
fn conjuncts(constraint: &str) -> Vec<&str> {
    let last_or = operators(constraint).filter(|found| found.1 == b'|').last().map_or(0, |found| found.0);
    let (mut parts, mut start) = (vec![], 0);
    for (at, _) in operators(constraint).filter(|found| found.0 > last_or) {
        parts.push(&constraint[start..at]);
        start = at + 1;
    }
    parts.push(&constraint[start..]);
    parts
}

fn bare(term: &str) -> &str {
    let inner = term.strip_prefix('(').and_then(|term| term.strip_suffix(')'));
    inner.filter(|inner| !inner.contains('(')).unwrap_or(term)
}

/// `constraint` in a form that an AND on either side cannot split, if it has one.
fn grouped(constraint: &str) -> Option<String> {
    if operators(constraint).all(|found| found.1 != b'|') {
        return Some(constraint.into());
    }
    (!constraint.contains(['(', '[', '*'])).then(|| format!("({constraint})"))
}

#[cfg(test)]
mod tests {
    use super::{and, without};

    #[test]
    fn a_feature_goes_wherever_it_stands() {
        for (old, new) in [
            ("x", ""),
            ("x&a", "a"),
            ("a,x,b", "a,b"),
            ("a|x", "a"),
            ("(x|a)&xx", "(a)&xx"),
            ("[(x&a)*2&x*1]", "[(a)*2]"),
            ("a&(x)", "a"),
            ("(a", "(a"),
        ] {
            assert_eq!(without(old, &|feature| feature == "x", 0), new, "{old}");
        }
    }

    #[test]
    fn both_hold_and_adding_again_changes_nothing() {
        for (old, new, both) in [
            ("", "ib", "ib"),
            ("a", "", "a"),
            ("a,b", "b&c", "a,b&c"),
            ("a|b", "ib", "(a|b)&ib"),
            ("ib", "a|b", "ib&(a|b)"),
            ("ib|a", "ib", "(ib|a)&ib"),
            ("(a&b)|c", "ib", "(a&b)|c&ib"),
            ("ib", "(a&b)|c", "(a&b)|c&ib"),
            ("[a*2&b*1]", "a", "[a*2&b*1]&a"),
        ] {
            assert_eq!(and(old, new).as_deref(), Ok(both), "{old} and {new}");
            assert_eq!(and(both, new).as_deref(), Ok(both), "{new} again");
        }
        assert!(and("(a&b)|c", "(d&e)|f").is_err());
    }
}
