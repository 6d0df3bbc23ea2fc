//! Async scopes and streams that borrow are `Send` in tasks, handlers, generic functions and methods.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::handler::Handler;
use futures::{Stream, StreamExt, stream};
use tines::stream::{ParallelMap, ParallelStreamExt, from_blocking_iter};
use tines::{async_scope, try_async_scope, try_map, yield_now};

use crate::common::*;

struct Index {
    shards: Vec<String>,
}

impl Index {
    fn new() -> Self {
        Self { shards: ["one pool", "for", "everything"].map(String::from).into() }
    }

    async fn search_shard(&self, shard: &str, query: &str) -> usize {
        yield_now().await;
        shard.matches(query).count()
    }

    async fn search_with_scope(&self, query: &str) -> usize {
        async_scope(async |scope| {
            let spawn_search = |shard| scope.spawn(self.search_shard(shard, query));
            let handles: Vec<_> =
                self.shards.iter().map(String::as_str).map(spawn_search).collect();
            futures::future::join_all(handles).await.into_iter().sum()
        })
        .await
    }

    async fn search_with_try_scope(&self, query: &str) -> Result<usize, &str> {
        try_async_scope(async |scope| {
            let handles: Vec<_> = self
                .shards
                .iter()
                .map(|shard| scope.spawn(self.search_shard(shard, query)))
                .collect();
            let mut total = 0;
            for handle in handles {
                total += handle.await;
            }
            Ok(total)
        })
        .await
    }

    async fn search_with_stream(&self, query: &str) -> usize {
        let mut total = 0;
        stream::iter(&self.shards)
            .par_map(2, async |shard| shard.as_str())
            .par_map(2, async |shard| self.search_shard(shard, query).await)
            .consume(async |mut outputs| {
                while let Some(count) = outputs.next().await {
                    total += count;
                }
            })
            .await;
        total
    }

    async fn check_shards(&self, query: &str) -> Result<(), &str> {
        let shards = || from_blocking_iter(&self.shards);
        shards().par_for_each(2, async |shard| _ = self.search_shard(shard, query).await).await;
        let check = async |shard| match self.search_shard(shard, query).await {
            0 => Err(shard),
            _ => Ok(()),
        };
        stream::iter(self.shards.iter().map(String::as_str)).par_try_for_each(2, check).await
    }

    fn create_length_stage(&self) -> ParallelMap<'_, usize> {
        stream::iter(&self.shards).par_map(2, async |shard| shard.len())
    }
}

#[test]
fn methods_that_borrow_self_run_in_spawned_task() {
    each_pool(|pool| {
        spawn_and_wait(&pool, async {
            let (index, query) = (Index::new(), String::from("o"));
            assert_eq!(index.search_with_scope(&query).await, 4);
            assert_eq!(index.search_with_try_scope(&query).await, Ok(4));
            assert_eq!(index.search_with_stream(&query).await, 4);
            assert_eq!(index.check_shards(&query).await, Err("everything"));
            // A later stage may borrow for a shorter time than the stage before it.
            let (lengths, factor) = (index.create_length_stage(), 2);
            assert_eq!(lengths.par_map(2, async |n| n * factor).collect().await, [16, 6, 20]);
        });
    });
}

#[test]
fn generic_functions_run_in_spawned_task() {
    async fn map_slice<T: Sync, U: Send>(items: &[T], f: &(impl Fn(&T) -> U + Sync)) -> Vec<U> {
        async_scope(async |scope| {
            let handles: Vec<_> =
                items.iter().map(|item| scope.spawn(async move { f(item) })).collect();
            futures::future::join_all(handles).await
        })
        .await
    }
    async fn format_items<S: Stream<Item: ToString + Send> + Send>(
        items: S,
        suffix: &str,
    ) -> Vec<String> {
        items.par_map(4, async |item| item.to_string() + suffix).collect().await
    }
    each_pool(|pool| {
        let task = async {
            let words = ["one", "pool"].map(String::from);
            let lengths = map_slice(&words, &String::len).await;
            format_items(stream::iter(&lengths), &words[0]).await
        };
        assert_eq!(spawn_and_wait(&pool, task), ["3one", "4one"]);
    });
}

#[test]
fn scopes_and_streams_recurse_without_boxing() {
    fn count_with_scope(depth: u32) -> impl Future<Output = u32> + Send {
        async_scope(async move |scope| match depth {
            0 => 1,
            _ => {
                let [a, b] = [(); 2].map(|()| scope.spawn(count_with_scope(depth - 1)));
                a.await + b.await
            }
        })
    }
    fn count_with_stream(depth: u32) -> impl Future<Output = u32> + Send {
        async move {
            let branches = stream::iter(0..depth.min(1) * 2);
            let counts = branches.par_map(2, async |_| count_with_stream(depth - 1).await);
            counts.collect().await.into_iter().sum::<u32>().max(1)
        }
    }
    each_pool(|pool| {
        assert_eq!(spawn_and_wait(&pool, count_with_scope(6)), 64);
        assert_eq!(spawn_and_wait(&pool, count_with_stream(6)), 64);
    });
}

#[test]
fn items_of_try_map_need_not_be_send() {
    watchdog(|| {
        let items = (0..3).map(std::rc::Rc::new);
        let outputs = try_map(items, 2, |item| std::future::ready(Ok::<_, ()>(*item)));
        assert_eq!(spawn_and_wait(&build_pool(2), outputs), Ok(vec![0, 1, 2]));
    });
}

#[test]
fn methods_that_borrow_state_run_in_axum_handler() {
    async fn handle_search(State(index): State<Arc<Index>>, query: String) -> String {
        let counts = [
            index.search_with_scope(&query).await,
            index.search_with_try_scope(&query).await.unwrap(),
            index.search_with_stream(&query).await,
        ];
        format!("{counts:?} {:?}", index.check_shards(&query).await)
    }
    each_pool(|pool| {
        let request = Request::new(Body::from("o"));
        let response = spawn_and_wait(&pool, handle_search.call(request, Arc::new(Index::new())));
        let body = wait(to_bytes(response.into_body(), usize::MAX)).unwrap();
        assert_eq!(body, r#"[4, 4, 4] Err("everything")"#);
    });
}
