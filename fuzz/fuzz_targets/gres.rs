//! An item of a GRES string means the same wherever it stands, and the GPUs add up.
#![no_main]

use gresgate::gres::{self, Gpus, Item};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let items: Vec<Item> = match gres::items(text).collect() {
        Ok(items) => items,
        Err(error) => {
            assert!(text.is_char_boundary(error.offset()), "{error}");
            assert!(gres::items(text).last().is_some_and(|last| last.is_err()));
            return assert!(Gpus::parse(text).is_err());
        }
    };
    assert!(items.is_sorted_by(|a, b| a.span.end < b.span.start));
    items.iter().for_each(|item| check_item(item, &text[item.span.clone()]));

    let written: u128 = items.iter().filter(|item| item.is_gpu()).map(|item| u128::from(item.count)).sum();
    let Ok(gpus) = Gpus::parse(text) else { return assert!(written > u128::from(u64::MAX)) };
    assert!(u128::from(gpus.total) <= written);
    assert_eq!(gpus.total == 0, written == 0);
    assert!(gpus.by_type.values().sum::<u64>() <= gpus.total);
    assert!(gpus.by_type.iter().all(|(model, &count)| count > 0 && !model.is_empty()));
    assert_eq!(Gpus::parse(&format!("cpu=4,{text},shard:8")), Ok(gpus));
});

fn check_item(item: &Item, spelling: &str) {
    assert!(!item.name.is_empty());
    let alone: Vec<Item> = gres::items(spelling).collect::<Result<_, _>>().expect("an item reads alone");
    let [alone] = &alone[..] else { panic!("{spelling:?} is {} items alone", alone.len()) };
    assert_eq!(
        (alone.name, alone.model, alone.count, alone.no_consume, alone.note),
        (item.name, item.model, item.count, item.no_consume, item.note)
    );
    for numbers in [item.indexes(), item.sockets()].into_iter().flatten() {
        assert!(numbers.is_sorted_by(|a, b| a < b));
    }
}
