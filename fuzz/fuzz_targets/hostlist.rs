//! Counting, expanding, searching and folding a node list agree with each other.
#![no_main]

use gresgate::hostlist::{self, HostList, MAX_HOSTS, MAX_NAME};

/// Longer lists are only searched, to keep each run short.
const EXPAND: usize = 300;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let list = match HostList::parse(text) {
        Ok(list) => list,
        Err(error) => return assert!(text.is_char_boundary(error.offset()), "{error}"),
    };
    assert!(list.len() <= MAX_HOSTS);
    let hosts: Vec<String> = list.iter().take(EXPAND).collect();
    assert_eq!(hosts.len(), list.len().min(EXPAND));

    for host in hosts.iter().step_by(7) {
        assert!(!host.is_empty() && host.len() <= MAX_NAME, "{host:?}");
        assert_eq!(list.position(host), hosts.iter().position(|other| other == host), "{host:?}");
        if hosts.len() == list.len() {
            let near = format!("{host}0");
            assert_eq!(list.contains(&near), hosts.contains(&near), "{near:?}");
        }
    }

    let folded = hostlist::fold(&hosts);
    let again = HostList::parse(&folded).unwrap_or_else(|error| panic!("{folded:?}: {error}"));
    assert_eq!(again.iter().collect::<Vec<_>>(), hosts, "{folded:?}");
});
