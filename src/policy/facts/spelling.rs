//! Reads the lists in a job's options that are neither nodes, GRES nor licences.

/// The features that a constraint names.
pub fn features(constraint: &str) -> impl Iterator<Item = &str> {
    let terms = constraint.split(['&', '|', ',', '(', ')', '[', ']']);
    terms.filter_map(|term| term.split('*').next()).filter(|name| !name.is_empty())
}

/// The tasks of an array such as `0-15:4,20%2`, and how many of them may run at once.
pub fn array(indexes: &str) -> (u64, u64) {
    let number = |text: &str| text.trim().parse::<u32>().ok().map(u64::from);
    let (ranges, throttle) = indexes.split_once('%').unwrap_or((indexes, ""));
    let tasks = |range: &str| {
        let (range, step) = range.split_once(':').unwrap_or((range, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(number(last)?.checked_sub(number(first)?)?.checked_div(number(step)?)? + 1)
    };
    let size =
        ranges.split(',').filter_map(|range| tasks(range.trim_matches(['[', ']']))).sum::<u64>().max(1);
    (size, number(throttle).filter(|&most| most > 0).map_or(size, |most| most.min(size)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constraint_names_features() {
        assert_eq!(features("[(a|b)*2&c*1],d").collect::<Vec<_>>(), ["a", "b", "c", "d"]);
    }

    #[test]
    fn arrays_are_counted() {
        for (indexes, counts) in
            [("", (1, 1)), ("1-3", (3, 3)), ("0-15:4,20%2", (5, 2)), ("[1,2]%9", (2, 2)), ("1-9%0", (9, 9))]
        {
            assert_eq!(array(indexes), counts, "{indexes}");
        }
    }
}
