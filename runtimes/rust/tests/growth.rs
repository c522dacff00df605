//! A program of its own, since other tests' threads and files would blur what it counts.

mod suite;

use std::fs;

use suite::{expected, file, open};

/// Descriptors, mappings and resident pages.
fn held() -> (usize, usize, usize) {
    let read = |name| fs::read_to_string(format!("/proc/self/{name}")).unwrap();
    let pages = read("statm").split(' ').nth(1).unwrap().parse().unwrap();
    (fs::read_dir("/proc/self/fd").unwrap().count(), read("maps").lines().count(), pages)
}

#[test]
fn a_thousand_reloads_leave_nothing_behind() {
    let (scorer, records) = open();
    let versions = ["new", "old"].map(|name| (file(&format!("{name}.so")), expected(name)));
    let reload = |times| {
        for (path, scores) in versions.iter().cycle().take(times) {
            scorer.reload(path).unwrap();
            scorer.reload(file("failing.so")).unwrap_err();
            assert_eq!(scorer.score_batch(&records).unwrap(), *scores);
        }
        held()
    };
    let (before, after) = (reload(50), reload(1000));
    assert_eq!(after.0, before.0);
    assert!(after.1 < before.1 + 10 && after.2 < before.2 + 1000, "{before:?} to {after:?}");
}
