//! Programs that would let a borrow or a non-`Send` value escape, and so must not compile.
//!
//! Each has a twin that differs in one place and runs, which shows that this place is what the
//! compiler objects to. `.ci/run doctests` also checks the error codes.

/// Makes two doctests of the code `$before`, `$unsound` or `$sound`, and `$after`.
macro_rules! twins {
    ($(
        $name:ident: $code:ident,
        $before:literal, [$unsound:literal, $sound:literal], $after:literal;
    )*) => {$(
        #[doc = concat!("```compile_fail,", stringify!($code))]
        #[doc = twins!(@program $before, $unsound, $after)]
        #[doc = "```\n```"]
        #[doc = twins!(@program $before, $sound, $after)]
        #[doc = "```"]
        mod $name {}
    )*};
    (@program $before:literal, $choice:literal, $after:literal) => {
        concat!(
            "use std::{cell::Cell, future::*, rc::Rc, sync::*, sync::atomic::*, task::*};\n",
            "use tines::*;\n",
            $before, " ", $choice, " ", $after
        )
    };
}

// Tasks outlive their caller and move between threads.
twins! {
    a_task_borrows_a_local: E0373,
        "let local = 1; spawn(async", ["", "move"], "{ assert_eq!(local, 1) });";
    a_task_of_a_handle_borrows_a_local: E0373,
        "let local = 1; Handle::global().spawn(async", ["", "move"], "{ assert_eq!(local, 1) });";
    a_task_with_a_priority_borrows_a_local: E0373,
        "let local = 1; Handle::global().task().priority(Priority::High).spawn(async",
        ["", "move"], "{ assert_eq!(local, 1) });";
    a_blocking_call_borrows_a_local: E0373,
        "let local = 1; spawn_blocking(", ["", "move"], "|| assert_eq!(local, 1));";
    a_computation_borrows_a_local: E0373,
        "let local = 1; spawn_compute(", ["", "move"], "|| assert_eq!(local, 1));";
    a_task_returns_a_borrow: E0597,
        "let local = 1; spawn(ready(", ["&local", "local"], "));";
    a_task_holds_an_rc: E0277,
        "let shared =", ["Rc", "Arc"],
        "::new(1); spawn(futures::FutureExt::map(ready(shared), drop));";
    a_task_returns_an_rc: E0277,
        "spawn(poll_fn(|_| Poll::Ready(", ["Rc", "Arc"], "::new(1))));";
    a_blocking_call_takes_an_rc: E0277,
        "let shared =", ["Rc", "Arc"], "::new(1); spawn_blocking(move || drop(shared));";
    a_blocking_call_returns_an_rc: E0277,
        "spawn_blocking(||", ["Rc", "Arc"], "::new(1));";
    a_computation_takes_an_rc: E0277,
        "let shared =", ["Rc", "Arc"], "::new(1); spawn_compute(move || drop(shared));";
    a_computation_returns_an_rc: E0277,
        "spawn_compute(||", ["Rc", "Arc"], "::new(1));";
}

// Either side of a `fork_join` may run beside the other, on another thread.
twins! {
    the_left_fork_takes_an_rc: E0277,
        "let shared =", ["Rc", "Arc"], "::new(1); fork_join(move || drop(shared), || ());";
    the_right_fork_takes_an_rc: E0277,
        "let shared =", ["Rc", "Arc"], "::new(1); fork_join(|| (), move || drop(shared));";
    the_right_fork_returns_an_rc: E0277,
        "fork_join(|| (), ||", ["Rc", "Arc"], "::new(1));";
    forks_share_a_cell: E0277,
        "let shared =", ["Cell", "Mutex"],
        "::new(1); fork_join(|| size_of_val(&shared), || size_of_val(&shared));";
    forks_write_to_one_local: E0499,
        "let (mut a, mut b) = (0, 0); fork_join(|| a += 1, ||", ["a", "b"], "+= 1);";
    a_fork_reads_what_the_other_writes: E0502,
        "let (mut a, b) = (0, 0); fork_join(|| a += 1, ||", ["a", "b"], "+ 1);";
    a_fork_returns_a_borrow_of_its_own_local: E0515,
        "let outer = 1; fork_join(|| (), || { let inner = 1;", ["&inner", "&outer"], "});";
}

// The same holds for the children of a `join`, for as long as the join exists.
twins! {
    the_left_child_holds_an_rc: E0277,
        "let child = futures::FutureExt::map(ready(", ["Rc", "Arc"],
        "::new(1)), drop); block_on(join(child, async {}));";
    the_right_child_holds_an_rc: E0277,
        "let child = futures::FutureExt::map(ready(", ["Rc", "Arc"],
        "::new(1)), drop); block_on(join(async {}, child));";
    a_childs_closure_holds_an_rc: E0277,
        "let shared =", ["Rc", "Arc"],
        "::new(1); block_on(join(async {}, move || ready(drop(shared))));";
    a_childs_closure_makes_a_future_with_an_rc: E0277,
        "block_on(join(async {}, || futures::FutureExt::map(ready(", ["Rc", "Arc"],
        "::new(1)), drop)));";
    a_child_returns_an_rc: E0277,
        "block_on(join(async {}, poll_fn(|_| Poll::Ready(", ["Rc", "Arc"], "::new(1)))));";
    a_childs_closure_makes_a_future_that_returns_an_rc: E0277,
        "block_on(join(async {}, || poll_fn(|_| Poll::Ready(", ["Rc", "Arc"], "::new(1)))));";
    children_share_a_cell: E0277,
        "let shared =", ["Cell", "Mutex"],
        "::new(1); let child = || ready(size_of_val(&shared)); block_on(join(child, child));";
    children_write_to_one_local: E0499,
        "let (mut a, mut b) = (0, 0); block_on(join(async || a += 1, async ||", ["a", "b"],
        "+= 1));";
    a_local_is_read_while_a_child_may_write_to_it: E0502,
        "let (mut a, b) = (0, 0); let both = join(async {}, async || a += 1); assert_eq!(",
        ["a", "b"], ", 0); block_on(both);";
    a_local_is_moved_while_a_child_borrows_it: E0505,
        "let text = String::new(); let both = join(async {}, async { text.len() }); drop(",
        ["text", "text.clone()"], "); block_on(both);";
    a_join_is_polled_after_its_borrow_has_ended: E0597,
        "let outer = 1; let both; { let inner = 1; both = join(async {}, ready(",
        ["&inner", "&outer"], ")); } block_on(both);";
    a_join_is_dropped_after_its_borrow_has_ended: E0597,
        "let outer = Mutex::new(1); let _both; let inner = Mutex::new(1); let shared =",
        ["&inner", "&outer"],
        "; _both = join(async {}, async move { drop(shared.lock()) });";
    the_output_of_a_join_outlives_its_borrow: E0597,
        "let outer = 1; let output; { let inner = 1; output = block_on(join(async {}, ready(",
        ["&inner", "&outer"], "))); } assert_eq!(*output.1, 1);";
    a_borrowing_join_is_spawned: E0597,
        "let local = 1; spawn(join(async {}, ready(", ["&local", "local"], ")));";
}

// These run on their caller, so they take anything, but hand out no longer lifetime.
twins! {
    the_output_of_block_on_outlives_its_borrow: E0597,
        "let outer = Rc::new(1); let output; { let inner = Rc::new(1); output = block_on(ready(",
        ["&inner", "&outer"], ")); } assert_eq!(**output, 1);";
    a_task_borrows_from_a_future_under_block_on: E0373,
        "block_on(async { let local = 1; spawn(async", ["", "move"],
        "{ assert_eq!(local, 1) }).await.unwrap() });";
    the_output_of_a_managed_call_outlives_its_borrow: E0597,
        "let outer = Rc::new(1); let output; { let inner = Rc::new(1); let shared =",
        ["&inner", "&outer"], "; output = block_on_managed(|| shared); } assert_eq!(**output, 1);";
    the_output_of_install_outlives_its_borrow: E0597,
        "let outer = Rc::new(1); let output; { let inner = Rc::new(1); let shared =",
        ["&inner", "&outer"],
        "; output = Handle::global().install(|| shared); } assert_eq!(**output, 1);";
    a_closure_that_was_handed_back_is_sent_with_its_rc: E0277,
        "let shared =", ["Rc", "Arc"],
        "::new(1); let refused = try_block_on_managed(move || drop(shared)).err();
        std::thread::spawn(move || drop(refused));";
}

// The waker that a poll is given lives on the stack. Only its clones may be kept.
twins! {
    a_child_keeps_its_borrowed_waker: E0521,
        "let mut kept = None; block_on(join(async {}, poll_fn(|context| { kept = Some(",
        ["context.waker()", "context.waker().clone()"], "); Poll::Ready(()) })));";
    a_child_sends_its_borrowed_waker_to_a_thread: E0521,
        "block_on(join(async {}, poll_fn(|context| { let waker =",
        ["context.waker()", "context.waker().clone()"],
        "; std::thread::spawn(move || waker.wake_by_ref()); Poll::Ready(()) })));";
    a_future_under_block_on_keeps_its_borrowed_waker: E0521,
        "let mut kept = None; block_on(poll_fn(|context| { kept = Some(",
        ["context.waker()", "context.waker().clone()"], "); Poll::Ready(()) }));";
}

// A pool calls its hooks on any of its threads, for as long as it lives.
twins! {
    a_panic_handler_borrows_a_local: E0373,
        "let local = 1; Pool::builder().panic_handler(", ["", "move"], "|_| assert_eq!(local, 1));";
    a_stall_hook_holds_a_cell: E0277,
        "let state =", ["Cell", "Mutex"],
        "::new(1); Pool::builder().on_stall(move |_| _ = size_of_val(&state));";
}

// A scope's spawns run beside each other and beside its body, until the scope ends.
twins! {
    a_scoped_future_holds_an_rc: E0277,
        "let child = futures::FutureExt::map(ready(", ["Rc", "Arc"],
        "::new(1)), drop); scope(|s| s.spawn_future(child));";
    scoped_spawns_write_to_one_local: E0499,
        "let (mut a, mut b) = (0, 0); scope(|s| { s.spawn(|| a += 1); s.spawn(||", ["a", "b"],
        "+= 1); });";
    a_scoped_spawn_lends_its_own_local: E0373,
        "scope(|s| s.spawn(|| { let local = 1; s.spawn(", ["", "move"],
        "|| assert_eq!(local, 1)) }));";
    an_outer_scopes_spawn_uses_an_inner_scope: E0521,
        "scope(|outer| scope(|inner| outer.spawn(move ||", ["inner", "outer"], ".spawn(|| ()))));";
}

// The rest of the family, and `par`, move or share their arguments between threads.
twins! {
    a_child_of_the_macro_holds_an_rc: E0277,
        "block_on(tines::join!(async {}, async {}, ready(", ["Rc", "Arc"], "::new(1))));";
    a_child_of_first_ok_returns_an_rc: E0277,
        "block_on(first_ok([|| poll_fn(|_| Poll::Ready(Ok::<_, ()>(", ["Rc", "Arc"],
        "::new(1))))])).unwrap();";
    a_borrowing_try_join_is_spawned: E0597,
        "let local = 1; spawn(try_join(ready(Ok::<_, ()>(())), ready(Ok(", ["&local", "local"],
        "))));";
    the_calls_of_try_map_share_a_cell: E0277,
        "let shared =", ["Cell", "Mutex"],
        "::new(1); _ = block_on(try_map(0..2, 2, |_| ready(Ok::<_, ()>(size_of_val(&shared)))));";
    a_problem_holds_an_rc: E0277,
        "block_on(divide_and_conquer(", ["Rc", "Arc"],
        "::new(1), |_| poll_fn(|_| Poll::Ready(Step::Done(1))), |a, b| a + b));";
    a_reduction_returns_an_rc: E0277,
        "par::reduce(0..2, |_|", ["Rc", "Arc"], "::new(1), |a, _| a);";
    a_comparison_shares_a_cell: E0277,
        "let shared =", ["Cell", "Mutex"],
        "::new(1); par::sort_by_key(&mut [2, 1], |_| size_of_val(&shared));";
    a_scan_holds_rcs: E0277,
        "par::prefix(&mut [", ["Rc", "Arc"], "::new(1)], |earlier, _| earlier.clone());";
}

// A method that depends on position needs the plain iterator.
twins! {
    part_rejects_enumerate: E0277,
        "par::collect(0..9, |part| part", ["", ".into_inner()"], ".enumerate());";
    part_rejects_skip: E0277,
        "par::collect(0..9, |part| part", ["", ".into_inner()"], ".skip(1));";
    part_rejects_take: E0277,
        "par::collect(0..9, |part| part", ["", ".into_inner()"], ".take(1));";
    part_rejects_zip: E0277,
        "par::collect(0..9, |part| part", ["", ".into_inner()"], ".zip(0..));";
    part_rejects_step_by: E0277,
        "par::collect(0..9, |part| part", ["", ".into_inner()"], ".step_by(2));";
    part_rejects_rev: E0277,
        "par::collect(0..9, |part| part", ["", ".into_inner()"], ".rev());";
    part_rejects_scan: E0277,
        "par::collect(0..9, |part| part", ["", ".into_inner()"], ".scan(0, |_, n| Some(n)));";
    part_rejects_take_while: E0277,
        "par::collect(0..9, |part| part", ["", ".into_inner()"], ".take_while(|_| true));";
    part_rejects_skip_while: E0277,
        "par::collect(0..9, |part| part", ["", ".into_inner()"], ".skip_while(|_| true));";
    part_rejects_map_while: E0277,
        "par::collect(0..9, |part| part", ["", ".into_inner()"], ".map_while(Some));";
    part_rejects_chain: E0277,
        "par::collect(0..9, |part| part", ["", ".into_inner()"], ".chain(0..1));";
    part_rejects_peekable: E0277,
        "par::collect(0..9, |part| part", ["", ".into_inner()"], ".peekable());";
    part_rejects_position: E0277,
        "par::collect(0..9, |part| part", ["", ".into_inner()"], ".position(|_| true));";
    part_rejects_nth: E0277,
        "par::collect(0..9, |part| part", ["", ".into_inner()"], ".nth(1));";
    part_rejects_enumerate_after_element_wise_adaptors: E0277,
        "par::collect(&[[1]], |part| part.copied().flatten().map(Some).filter_map(|n| n)
            .filter(|_| true).flat_map(|_| &[1]).cloned().inspect(|_| ()).fuse()",
        ["", ".into_inner()"], ".enumerate());";
    part_rejects_take_after_by_ref: E0277,
        "par::collect(0..9, |mut part| [part.by_ref()", ["", ".into_inner()"], ".take(1).count()]);";
    async_part_rejects_enumerate: E0277,
        "block_on(par::collect_async(0..9, |part| part", ["", ".into_inner()"], ".enumerate()));";
    spawned_par_future_borrows_a_local: E0597,
        "let local = [1]; spawn(par::for_each_async(", ["&local", "local"], ", |_| ()));";
}

// A task-local value is shared with forks, and lives only as long as its scope.
twins! {
    a_task_local_is_a_cell: E0277,
        "task_local! { static KEY:", ["Cell", "Mutex"], "<u8>; }";
    a_borrow_of_a_task_local_escapes: E0521,
        "task_local! { static KEY: u8; } let mut kept = None;
        KEY.sync_scope(1, || KEY.with(|value| kept = Some(", ["value", "*value"], ")));";
}

// The children of an async scope run beside its body, and may outlive the body but not the scope.
twins! {
    async_scope_child_borrows_local_of_body: E0373,
        "block_on(async_scope(async |s| { let local = 1; s.spawn(async", ["", "move"],
        "{ assert_eq!(local, 1) }); }));";
    async_scope_child_borrows_local_of_sibling: E0373,
        "block_on(async_scope(async |s| { s.clone().spawn(async move { let local = 1; s.spawn(async",
        ["", "move"], "{ assert_eq!(local, 1) }); }); }));";
    async_scope_shrinks_its_lifetime: E0597,
        "fn spawn_read<'a>(s: AsyncScope<'a>, n: &'a u8) { s.spawn(async move { *n }); }
         block_on(async_scope(async |s| { let local = 1; spawn_read(s,", ["&local", "&1"], "); }));";
    borrowing_async_scope_is_spawned: E0597,
        "let local = 1; let shared =", ["&local", "&1"],
        "; spawn(async_scope(async move |s| { s.spawn(async move { *shared }); }));";
    async_scope_outlives_borrowed_local: E0597,
        "let future = { let local = 1; let shared =", ["&local", "&1"],
        "; async_scope(async move |s| { s.spawn(async move { *shared }); }) }; block_on(future);";
    escaped_async_scope_outlives_borrowed_local: E0597,
        "let s = block_on(async_scope(async |s| s)); { let local = 1; s.spawn(ready(",
        ["&local", "local"], ")); }";
    scoped_handle_outlives_borrowed_local: E0597,
        "let handle = { let local = 1; let shared =", ["&local", "&1"],
        "; block_on(async_scope(async move |s| [s.spawn(ready(shared))])) }; drop(handle);";
    async_scope_children_write_to_one_local: E0499,
        "let (mut a, mut b) = (0, 0);
         block_on(async_scope(|s| { s.spawn(async { a += 1 }); s.spawn(async {", ["a", "b"],
        "+= 1 }); ready(()) }));";
    async_scope_child_holds_rc: E0277,
        "block_on(async_scope(|s| { s.spawn(ready(", ["Rc", "Arc"], "::new(1))); ready(()) }));";
    try_async_scope_body_returns_rc: E0277,
        "_ = block_on(try_async_scope(|_| poll_fn(|_| Poll::Ready(Err::<(), _>(", ["Rc", "Arc"],
        "::new(1))))));";
}

// The source, the items and the consumer of a parallel stream run beside each other.
twins! {
    borrowing_stream_is_spawned: E0373,
        "use stream::*; let local = 1; spawn(from_blocking_iter(0..2).par_map(2,", ["", "move"],
        "|n| ready(n + local)).collect());";
    borrowing_consumer_is_spawned: E0373,
        "use stream::*; let local = 1; spawn(from_blocking_iter(0..2).par_map(2, ready).consume(",
        ["", "move"], "|_| ready(local)));";
    stage_outlives_borrowed_local: E0597,
        "use stream::*; let stage = { let local = 1; let shared =", ["&local", "&1"],
        "; from_blocking_iter(0..2).par_map(2, move |n| ready(n + *shared)) };
         block_on(stage.collect());";
    stream_outputs_outlive_borrowed_local: E0597,
        "use stream::*; let outputs = { let local = [1]; let items =", ["&local", "&[1]"],
        "; block_on(from_blocking_iter(items).par_map(2, ready).consume(ready)) }; drop(outputs);";
    consumer_writes_to_local_that_items_read: E0502,
        "use stream::*; let (mut a, mut b) = (0, 0);
         block_on(from_blocking_iter(0..2).par_map(2, |n| ready(n + a)).consume(|_| ready(",
        ["a", "b"], "+= 1)));";
    stream_items_share_cell: E0277,
        "use stream::*; let shared =", ["Cell", "Mutex"],
        "::new(1); block_on(from_blocking_iter(0..2).par_for_each(2, |_| ready(_ = size_of_val(&shared))));";
    stream_item_returns_rc: E0277,
        "use stream::*; _ = from_blocking_iter(0..2).par_map(2, |n| poll_fn(move |_| Poll::Ready(",
        ["Rc", "Arc"], "::new(n))));";
}
