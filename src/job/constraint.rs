//! Tells which nodes a `--constraint` rules out.

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{is_not, take_while1};
use nom::character::complete::{char, one_of};
use nom::combinator::{all_consuming, opt};
use nom::multi::{many0, separated_list1};
use nom::sequence::{delimited, terminated};

use crate::cluster::{Index, NodeSet};

/// Slurm refuses a longer constraint.
const LONGEST: usize = 1024;

type Parsed<'a, T> = nom::IResult<&'a str, T, ()>;

/// All the nodes that a job with this constraint can get. `None` if it may get any.
///
/// Counts (`[a*2&b*1]`) let the job's other nodes be of any kind. A feature that no known node has may
/// be a new one. And where parentheses meet brackets, releases differ.
pub fn admitted(constraint: &str, index: &Index) -> Option<NodeSet> {
    if constraint.contains('(') && constraint.contains('[') { None } else { meant(constraint, index) }
}

/// The nodes that a constraint without counts is meant to admit, though Slurm may give the job others too.
pub fn meant(constraint: &str, index: &Index) -> Option<NodeSet> {
    if constraint.len() > LONGEST {
        return None;
    }
    let feature = || is_not("&,|()[]*").map_opt(|name| Some(index.feature(name)?.into_owned()));
    let term = || alt((delimited(char('('), |rest| joined(rest, feature()), char(')')), feature()));
    let brackets = || delimited(char('['), |rest| joined(rest, term()), char(']'));
    let terms = |rest| joined(rest, alt((brackets(), term())));
    // Slurm passes over an operator at the end.
    Some(all_consuming(terminated(terms, opt(one_of("&,|")))).parse(constraint).ok()?.1)
}

/// Terms with operators between them. Releases differ on how a mixture binds, but every reading needs
/// one of the terms.
fn joined<'a>(
    text: &'a str,
    mut term: impl Parser<&'a str, Output = NodeSet, Error = ()>,
) -> Parsed<'a, NodeSet> {
    let (rest, mut nodes) = term.parse(text)?;
    let (rest, others) = many0((one_of("&,|"), term)).parse(rest)?;
    let needs_all = others.iter().all(|(operator, _)| *operator != '|');
    for (_, other) in &others {
        if needs_all { nodes &= other } else { nodes |= other }
    }
    Ok((rest, nodes))
}

/// The counts in a constraint, such as 2 and 1 for `[a*2&b*1]`.
pub fn counts(constraint: &str) -> impl Iterator<Item = u64> {
    let count = |after: &str| {
        let digits = after.trim_start().trim_start_matches('+').split(|c: char| !c.is_ascii_digit()).next();
        // Slurm wraps a number that is too large, and one with a minus, round to any other.
        digits.and_then(|digits| digits.parse::<u16>().ok()).unwrap_or(u16::MAX).into()
    };
    constraint.split('*').skip(1).map(count)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::{Cluster, Shape};

    #[test]
    fn counts_are_read_as_strtol_reads_them() {
        let counted =
            ["a", "a*4", "[a*\t+2&(b|c)*10]", "a*4294967298"].map(|text| Vec::from_iter(counts(text)));
        assert_eq!(counted, [vec![], vec![4], vec![2, 10], vec![65_535]]);
    }

    #[test]
    fn only_what_is_sure_is_ruled_out() {
        let shape = |nodes: &str, features: [&str; 2]| Shape {
            nodes: nodes.into(),
            features: features.map(Into::into).into(),
            ..Shape::default()
        };
        let shapes =
            vec![shape("a", ["a100", "ib"]), shape("h", ["h100", "ib"]), shape("v", ["v100", "eth"])];
        let cluster = Cluster { shapes, ..Cluster::default() };
        let nodes = |text| admitted(text, cluster.index()).map(|nodes| cluster.index().fold(&nodes));
        for (constraints, expected) in [
            (
                &["a100", "a100&ib", "a100,ib", "a100,", "a100|", "(a100)&", "[a100]", "(a100|v100)&ib"][..],
                Some("a"),
            ),
            (&["h100|a100", "ib&", "[a100|h100]", "(a100&ib)|h100", "ib&[a100|h100|v100]"], Some("a,h")),
            (&["a100&eth"], Some("")),
            (&["v100|a100&ib"], Some("a,h,v")),
            (
                &[
                    "a100*1",
                    "[h100*1&a100*1]",
                    "!h100",
                    "a10",
                    "a100|new",
                    "(a100)ib",
                    "[(a100&ib)|v100]",
                    ",",
                ],
                None,
            ),
        ] {
            constraints.iter().for_each(|text| assert_eq!(nodes(text).as_deref(), expected, "{text}"));
        }
        assert_eq!(cluster.index().fold(&meant("[(a100&ib)|v100]", cluster.index()).unwrap()), "a,v");
    }
}
