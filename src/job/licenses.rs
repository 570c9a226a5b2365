//! Reads a list of licences.

use std::collections::BTreeMap;

/// Each licence with its count. Alternatives (`a|b`) all count, since the job may get any of them.
pub fn licenses(list: &str) -> impl Iterator<Item = (&str, u64)> {
    list.split([',', ';', '|']).filter(|item| !item.is_empty()).map(|item| {
        let (name, count) = item.split_once([':', '=']).unwrap_or((item, "1"));
        // Slurm reads the count with strtol, and a negative one wraps round.
        (name, count.trim().parse().unwrap_or(if count.is_empty() { 0 } else { u32::MAX.into() }))
    })
}

/// Whether two lists ask for the same. Repeats add up, but among alternatives the order counts.
pub fn same(ours: &str, theirs: &str) -> bool {
    if ours.contains('|') || theirs.contains('|') {
        return ours.contains('|') == theirs.contains('|') && licenses(ours).eq(licenses(theirs));
    }
    totals(ours) == totals(theirs)
}

fn totals(list: &str) -> BTreeMap<&str, u64> {
    let mut totals = BTreeMap::<_, u64>::new();
    for (name, count) in licenses(list) {
        let total = totals.entry(name).or_default();
        *total = total.saturating_add(count);
    }
    totals
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn licences_have_names_and_counts() {
        let all: Vec<_> = licenses("cuda:2,matlab@db;ansys=3|fluent:-1").collect();
        assert_eq!(all, [("cuda", 2), ("matlab@db", 1), ("ansys", 3), ("fluent", u32::MAX.into())]);
    }

    #[test]
    fn spelling_does_not_count() {
        assert!(same("a,b:2,a", "b=2;a:2") && same("a|b", "a:1|b:1"));
        assert!(!same("a|b", "a,b") && !same("a|b", "b|a") && !same("a", "a:2"));
    }
}
