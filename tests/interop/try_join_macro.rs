//! `try_join!`.

use std::future::pending;

use tines::try_join;

use crate::common::*;

#[test]
fn outputs_form_a_flat_tuple() {
    each_pool(|pool| {
        spawn_and_wait(&pool, async {
            let mut log = Vec::new();
            let push = async || {
                log.push(1);
                Ok(())
            };
            assert_eq!(try_join!(async { Ok::<_, ()>(1) }).await, Ok((1,)));
            assert_eq!(try_join!(async { Ok(1) }, async || Err::<(), _>(2),).await, Err(2));
            let all =
                try_join!(async { Ok::<_, ()>(1) }, push, async { Ok('c') }, async || Ok("d"));
            assert_eq!((all.await, log), (Ok((1, (), 'c', "d")), vec![1]));
        });
    });
}

#[test]
fn error_at_any_index_drops_all_other_children() {
    run_cases(pairs(PARALLELISMS, 0..4), |(parallelism, failing_index)| {
        let drops = Counter::new();
        let [a, b, c, d] = [0, 1, 2, 3].map(|index| {
            let guard = drops.on_drop();
            async move {
                let _guard = guard;
                if index != failing_index {
                    pending::<()>().await;
                }
                Err::<(), _>(index)
            }
        });
        let all = async move { (try_join!(a, b, c, d).await, drops.get()) };
        assert_eq!(spawn_and_wait(&build_pool(parallelism), all), (Err(failing_index), 4));
    });
}
