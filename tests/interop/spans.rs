//! The current span reaches a task's forks and nothing else.

use tines::{block_on, spawn};
use tracing::instrument::WithSubscriber;
use tracing::span::Id;
use tracing::{Instrument, Span, info_span};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::{Registry, registry};

use crate::common::*;
use crate::places::ExecutionSite;

fn span_name() -> Option<&'static str> {
    Span::current().metadata().map(|metadata| metadata.name())
}

fn install_subscriber() {
    let _ = tracing::subscriber::set_global_default(registry());
}

#[test]
fn forks_see_the_span_wherever_they_run() {
    install_subscriber();
    run_cases(pairs(PARALLELISMS, ExecutionSite::ALL), |(parallelism, place)| {
        let pool = build_pool(parallelism);
        assert_eq!(
            spawn_and_wait(&pool, place.run(span_name).instrument(info_span!("task"))),
            Some("task")
        );
        let seen = info_span!("caller").in_scope(|| pool.block_on(place.run(span_name)));
        assert_eq!(seen, Some("caller"));
        assert_eq!(spawn_and_wait(&pool, place.run(span_name)), None);
    });
}

#[test]
fn a_span_that_one_side_enters_is_hidden_from_the_other() {
    install_subscriber();
    each_pool(|pool| {
        let stolen = Flag::new();
        let left = || info_span!("left").in_scope(|| wait_for_thief(&stolen));
        let right = || (span_name(), stolen.set()).0;
        let _outer = info_span!("outer").entered();
        assert_eq!(pool.install(|| tines::fork_join(left, right).1), Some("outer"));
    });
}

#[test]
fn a_task_that_runs_on_top_of_a_waiting_one_does_not_see_its_spans() {
    install_subscriber();
    watchdog(|| {
        let nested = async {
            let inner = info_span!("inner").entered();
            let (thread, seen) = block_on(spawn(async { (thread_name(), span_name()) })).unwrap();
            assert_eq!((thread, seen, span_name()), (thread_name(), None, Some("inner")));
            drop(inner);
            span_name()
        };
        let seen = spawn_and_wait(&pool_without_spares(1), nested.instrument(info_span!("outer")));
        assert_eq!(seen, Some("outer"));
    });
}

#[derive(Default)]
struct Watcher {
    closed: Counter,
    /// Makes entering a span panic on any other thread.
    only_on: Option<String>,
}

impl Layer<Registry> for Watcher {
    fn on_enter(&self, _: &Id, _: Context<'_, Registry>) {
        if self.only_on.as_ref().is_some_and(|name| *name != thread_name()) {
            panic_with_label("subscriber");
        }
    }

    fn on_close(&self, _: Id, _: Context<'_, Registry>) {
        self.closed.increment();
    }
}

#[test]
fn a_subscriber_of_one_task_follows_its_forks_and_sees_the_span_close() {
    run_cases(ExecutionSite::ALL, |place| {
        let closed = Counter::new();
        let subscriber = registry().with(Watcher { closed: closed.clone(), only_on: None });
        let task = async move { place.run(span_name).instrument(info_span!("own")).await };
        let pool = build_pool(2);
        assert_eq!(spawn_and_wait(&pool, task.with_subscriber(subscriber)), Some("own"));
        assert_eq!(closed.get(), 1);
    });
}

#[test]
fn a_subscriber_that_panics_on_the_thief_loses_no_fork() {
    run_cases([ExecutionSite::StolenFork, ExecutionSite::StolenChild], |place| {
        let watcher = Watcher { only_on: Some(thread_name()), ..Watcher::default() };
        let _default = tracing::subscriber::set_default(registry().with(watcher));
        assert_eq!(info_span!("span").in_scope(|| build_pool(2).block_on(place.run(|| 7))), 7);
    });
}
