//! Tells which nodes a `--constraint` rules out.

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::take_while1;
use nom::character::complete::{char, one_of};
use nom::combinator::all_consuming;
use nom::multi::separated_list1;
use nom::sequence::delimited;

use crate::cluster::Text;

/// Slurm itself allows one level of parentheses.
const DEEPEST: u8 = 8;

/// False only if no job with this constraint can get a node with these features.
///
/// Counts and brackets (`[a*2&b*1]`) let the nodes of a job differ, so they rule out nothing here.
pub fn admits(constraint: &str, features: &[Text]) -> bool {
    constraint.contains(['[', '*', '!', ' ']) || group(&mut { constraint }, features, DEEPEST).unwrap_or(true)
}

/// The nodes that the counts of a constraint call for, such as 3 for `[a*2&b*1]`.
pub fn counted_nodes(constraint: &str) -> u64 {
    let count = |after: &str| {
        let digits = after.trim_start_matches([' ', '+']).split(|c: char| !c.is_ascii_digit()).next();
        digits.and_then(|digits| digits.parse::<u32>().ok()).map_or(0, u64::from)
    };
    constraint.split('*').skip(1).map(count).sum()
}

/// The features that a constraint names, if it is of a form that every release accepts: names, and
/// groups of names in parentheses.
pub fn plain_features(constraint: &str) -> Option<Vec<&str>> {
    let name = || take_while1::<_, _, ()>(|c: char| c.is_alphanumeric() || "_-.:=".contains(c));
    let group = delimited(char('('), separated_list1(one_of("&|"), name()), char(')'));
    let term = alt((group, name().map(|name| vec![name])));
    let terms = all_consuming(separated_list1(one_of("&|,"), term)).parse(constraint).ok()?.1;
    Some(terms.concat())
}

/// Reads up to a closing parenthesis or the end.
fn group(rest: &mut &str, features: &[Text], depth: u8) -> Option<bool> {
    let (mut all, mut any) = (true, false);
    let (mut saw_and, mut saw_or) = (false, false);
    loop {
        let holds = if let Some(inner) = rest.strip_prefix('(') {
            *rest = inner;
            group(rest, features, depth.checked_sub(1)?)?
        } else {
            let (name, after) = rest.split_at(rest.find(['&', ',', '|', '(', ')']).unwrap_or(rest.len()));
            *rest = after;
            features.iter().any(|feature| feature == name)
        };
        (all, any) = (all && holds, any || holds);
        let mut marks = rest.chars();
        let mark = marks.next();
        *rest = marks.as_str();
        match mark {
            Some('&' | ',') => saw_and = true,
            Some('|') => saw_or = true,
            // Releases differ on how a mixture binds, but every reading needs one of the terms.
            Some(')') | None => return Some(if saw_and && !saw_or { all } else { any }),
            Some(_) => return None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_add_up() {
        assert_eq!(["a", "a*4", "[a*2&(b|c)*10]"].map(counted_nodes), [0, 4, 12]);
    }

    #[test]
    fn only_what_is_sure_is_ruled_out() {
        let features = ["a100".into(), "ib".into()];
        for admitted in
            ["a100", "a100&ib", "a100,ib", "h100|a100", "(h100|a100)&ib", "[h100*1&a100*1]", "!h100"]
        {
            assert!(admits(admitted, &features), "{admitted}");
        }
        for ruled_out in ["h100", "a100&eth", "h100|v100", "(h100|v100)&ib", "(a100&eth)|h100", "a10"] {
            assert!(!admits(ruled_out, &features), "{ruled_out}");
        }
        assert!(admits(&"(".repeat(100_000), &features));
    }
}
