//! Recordings, and the three forms of a trace.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;

use serde_json::Value;
use tines::{Handle, Trace, fork_join};

use crate::common::*;

fn record(pool: &Handle, work: impl FnOnce()) -> Trace {
    let recording = pool.record();
    work();
    recording.finish()
}

fn json(trace: &Trace) -> Value {
    let mut bytes = Vec::new();
    trace.write_chrome_json(&mut bytes).unwrap();
    serde_json::from_slice(&bytes).unwrap()
}

fn svg(trace: &Trace) -> String {
    let mut bytes = Vec::new();
    trace.write_svg(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn svg_texts(trace: &Trace) -> Vec<String> {
    let svg = svg(trace);
    let document = roxmltree::Document::parse(&svg).unwrap();
    let texts = document.descendants().filter(|node| node.has_tag_name("text"));
    texts.map(|node| node.text().unwrap_or_default().to_owned()).collect()
}

/// Each thread's slices, after a check that none overlaps the next.
fn lanes(trace: &Trace) -> BTreeMap<String, Vec<Value>> {
    let json = json(trace);
    let events = json["traceEvents"].as_array().unwrap();
    let nanos = |slice: &Value, key: &str| (slice[key].as_f64().unwrap() * 1e3).round() as u64;
    let mut lanes = BTreeMap::new();
    for thread in events.iter().filter(|event| event["name"] == "thread_name") {
        let is_slice = |event: &&Value| event["ph"] == "X" && event["tid"] == thread["tid"];
        let slices: Vec<_> = events.iter().filter(is_slice).cloned().collect();
        for pair in slices.windows(2) {
            assert!(nanos(&pair[0], "ts") + nanos(&pair[0], "dur") <= nanos(&pair[1], "ts"));
        }
        assert!(lanes.insert(thread["args"]["name"].as_str().unwrap().into(), slices).is_none());
    }
    lanes
}

fn states(slices: &[Value]) -> BTreeSet<&str> {
    slices.iter().map(|slice| slice["name"].as_str().unwrap()).collect()
}

fn count(trace: &Trace, state: &str) -> usize {
    lanes(trace).values().flatten().filter(|slice| slice["name"] == state).count()
}

#[test]
fn each_state_shows_on_the_thread_that_was_in_it() {
    watchdog(|| {
        let pool = pool_without_spares(2);
        let trace = record(&pool, || {
            let helped = Flag::new();
            let thief = || {
                fork_join(|| helped.spin(), || helped.set());
                tines::block_on_managed(|| std::thread::sleep(NEGATIVE_CHECK_DELAY));
            };
            pool.block_on(JoinKind::Sync.join_stolen(|| (), thief));
        });
        let lanes = lanes(&trace);
        assert!(
            states(&lanes[&thread_name()]).is_superset(&["running", "helping", "parked"].into())
        );
        assert!(states(&lanes["tines-0"]).is_superset(&["stolen", "blocked"].into()));
        assert!(trace.summary().to_string().contains(" 1 steal, 1 help,"));

        let svg = svg(&trace);
        let document = roxmltree::Document::parse(&svg).unwrap();
        let legend = ["running", "stolen", "helping", "blocked", "parked"].map(|state| {
            let label = document.descendants().find(|node| node.text() == Some(state)).unwrap();
            label.prev_sibling_element().unwrap().attribute("fill").unwrap()
        });
        assert_eq!(BTreeSet::from(legend).len(), 5);
        assert!(svg.matches(legend[3]).count() > 1, "no lane is coloured as blocked");
        assert!(!svg.contains("href") && !svg.contains("url("));
    });
}

#[test]
fn a_stolen_task_shows_as_stolen_with_the_place_of_its_spawn() {
    watchdog(|| {
        let (pool, ran) = (pool_without_spares(2), Flag::new());
        let flag = ran.clone();
        let (line, spawn) = (line!(), || tines::spawn(async move { flag.set() }));
        let trace = record(&pool, || pool.install(|| (spawn(), ran.spin()).1));
        let lanes = lanes(&trace);
        let stolen = lanes.values().flatten().find(|slice| slice["name"] == "stolen").unwrap();
        let site = stolen["args"]["spawned_at"].as_str().unwrap();
        assert!(site.starts_with(&format!("{}:{line}:", file!())), "{site}");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_call_that_blocks_unannounced_shows_as_blocked() {
    watchdog(|| {
        let (pool, release) = (build_pool(1), Flag::new());
        let trace = record(&pool, || {
            // The monitor counts a thread before it records it, so only the first event is certain.
            for blocked_count in 1..=2 {
                let flag = release.clone();
                pool.spawn(async move { flag.sleep() });
                wait_until(|| pool.metrics().blocked == blocked_count);
            }
        });
        release.set();
        assert!(count(&trace, "blocked") > 0);
    });
}

#[test]
fn a_run_is_called_serial_if_one_thread_works_and_not_if_two_do() {
    run_cases([1, 2], |workers| {
        let pool = pool_without_spares(2);
        let release = occupy_workers(&pool, workers);
        let trace = record(&pool, || std::thread::sleep(5 * NEGATIVE_CHECK_DELAY));
        release.set();
        assert_eq!(trace.summary().to_string().contains("The run was serial"), workers == 1);
        assert!(0.0 < trace.utilisation() && trace.utilisation() <= workers as f64 / 2.0);
        assert!(lanes(&trace).keys().all(|name| name.starts_with("tines-")));
    });
}

#[test]
fn a_run_without_spares_or_without_work_is_called_starved() {
    watchdog(|| {
        let pool = pool_without_spares(1);
        let idle = record(&pool, || std::thread::sleep(NEGATIVE_CHECK_DELAY));
        assert!(idle.summary().to_string().contains("starved of work"));
        assert!(lanes(&idle).is_empty() && svg_texts(&idle).contains(&"parked".into()));

        let nap = || async { tines::block_on_managed(|| std::thread::sleep(NEGATIVE_CHECK_DELAY)) };
        let blocked = record(&pool, || drop(wait_all([(); 3].map(|()| pool.spawn(nap())))));
        assert!(blocked.summary().to_string().contains("starved of threads"));
    });
}

#[test]
fn full_buffers_drop_events_and_every_form_says_so() {
    watchdog(|| {
        let pool = pool_without_spares(1);
        let recordings = [0, 100, usize::MAX].map(|events| pool.record_with_capacity(events));
        wait_all((0..1000).map(|_| pool.spawn(async {})));
        let [none, small, large] = recordings.map(tines::Recording::finish);
        assert!(large.dropped() == 0 && count(&large, "running") >= 1000);
        assert!(lanes(&none).is_empty() && none.utilisation() == 0.0);
        assert_eq!(lanes(&small)["tines-0"].len(), 100);
        assert!(small.dropped() >= 1899);

        let report = format!("dropped {} events", small.dropped());
        assert!(small.summary().to_string().contains(&report));
        assert!(svg_texts(&small).iter().any(|text| text.contains(&report)));
        assert_eq!(json(&small)["otherData"]["dropped_events"], small.dropped());
    });
}

#[test]
fn a_recording_sees_only_its_own_pool_and_time() {
    watchdog(|| {
        let (pool, other) = (build_pool(1), build_pool(1));
        drop(pool.record());
        pool.install(|| ());
        let trace = record(&pool, || spawn_and_wait(&other, async {}));
        pool.install(|| ());
        assert!(lanes(&trace).is_empty());
    });
}

#[test]
fn threads_that_take_turns_in_a_pool_have_a_lane_each() {
    watchdog(|| {
        let pool = build_pool(1);
        let recording = pool.record();
        for name in ["first", "second"] {
            let handle = pool.handle();
            let visits = move || (0..3).for_each(|_| handle.install(|| ()));
            std::thread::Builder::new().name(name.into()).spawn(visits).unwrap().join().unwrap();
        }
        drop(pool);
        let lanes = lanes(&recording.finish());
        assert!(lanes.len() == 2 && lanes["first"].len() >= 3 && lanes["second"].len() >= 3);
    });
}

#[test]
fn thread_names_stay_text() {
    watchdog(|| {
        let name = "</text><b a=\"'\">&amp;]]>\\é\u{1}";
        let pool = builder(1).thread_name(name).build().unwrap();
        let trace = record(&pool, || spawn_and_wait(&pool, async {}));
        assert!(lanes(&trace).contains_key(&format!("{name}-0")));
        assert!(svg_texts(&trace).contains(&format!("{name}-0").replace('\u{1}', "\u{fffd}")));
    });
}

#[test]
fn a_failed_write_is_an_error() {
    let trace = record(&build_pool(1), || ());
    let mut full = [0; 8];
    assert_eq!(trace.write_svg(&mut full[..]).unwrap_err().kind(), ErrorKind::WriteZero);
    assert_eq!(trace.write_chrome_json(&mut full[..]).unwrap_err().kind(), ErrorKind::WriteZero);
}
