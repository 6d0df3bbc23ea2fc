//! The deques share crossbeam-epoch's global collector, so workers run other crates' destructors.

use std::time::Duration;

use tines::spawn;

use crate::common::*;

#[test]
fn panic_in_a_deferred_destructor_is_reported_and_costs_no_worker() {
    in_own_process(|| {
        let labels = Log::new();
        let settings = builder(2).max_spares(0);
        let on_panic = with!(labels => move |payload| labels.push(label_of(payload)));
        let pool = settings.panic_handler(on_panic).build().unwrap();
        for round in 1..=4 {
            // One flush is too few to expire the destructor, so a worker runs it and not this thread.
            let (guard, has_run) = (crossbeam_epoch::pin(), Flag::new());
            guard.defer(with!(has_run => move || {
                has_run.set();
                panic_with_label("deferred");
            }));
            guard.flush();
            drop(guard);
            // Each steal pins the collector, and a thread collects garbage once in many pins.
            while !has_run.is_set() {
                pool.spawn(async {
                    for _ in 0..50 {
                        spawn(async { compute_for(Duration::from_micros(50)) });
                    }
                });
                wait(pool.quiescent());
            }
            wait_until(|| labels.entries().len() >= round);
            let barrier = SpinBarrier::new(2);
            wait_all((0..2).map(|_| pool.spawn(with!(barrier => async move { barrier.wait() }))));
        }
        assert_eq!(labels.entries(), ["deferred"; 4]);
    });
}
