//! Recursion through each operation compiles with no `Box::pin`: with borrowing futures and
//! closures as children, and inside a spawned task.

use std::convert::Infallible;

use tines::{Step, divide_and_conquer, first_ok, join, join_all, try_join, try_join_all, try_map};

use crate::common::{each_pool, spawn_and_wait};

struct Node {
    name: String,
    children: Vec<Node>,
}

impl Node {
    /// Three children to a node.
    fn grow(name: String, depth: u32) -> Self {
        let branches = if depth == 0 { 0..0 } else { 0..3 };
        let children = branches.map(|n| Self::grow(format!("{name}{n}"), depth - 1)).collect();
        Self { name, children }
    }

    /// Parents first.
    fn names(&self) -> Vec<&str> {
        self.before(self.children.iter().map(Self::names))
    }

    fn before<'a>(&'a self, lists: impl IntoIterator<Item = Vec<&'a str>>) -> Vec<&'a str> {
        [&*self.name].into_iter().chain(lists.into_iter().flatten()).collect()
    }
}

type Names<'a> = Result<Vec<&'a str>, Infallible>;

/// Declares tests whose body gives the names below `$node`, calling itself `$walk`.
macro_rules! walks {
    ($($test:ident: |$walk:ident, $node:ident| $body:expr;)*) => {$(
        #[test]
        fn $test() {
            fn $walk($node: &Node) -> impl Future<Output = Names<'_>> + Send {
                async move { Ok($node.before($body)) }
            }
            each_pool(|pool| {
                let task = async {
                    let root = Node::grow(String::new(), 4);
                    $walk(&root).await == Ok(root.names())
                };
                assert!(spawn_and_wait(&pool, task));
            });
        }
    )*};
}

walks! {
    join_all_of_futures: |walk, node| {
        join_all(node.children.iter().map(walk)).await.into_iter().flatten()
    };
    join_all_of_async_blocks: |walk, node| {
        join_all(node.children.iter().map(|child| async move { walk(child).await.unwrap() })).await
    };
    join_all_of_async_closures: |walk, node| {
        join_all(node.children.iter().map(|child| async || walk(child).await.unwrap())).await
    };
    try_join_all_of_an_array_of_futures: |walk, node| match &node.children[..] {
        [a, b, c] => try_join_all([walk(a), walk(b), walk(c)]).await?,
        _ => vec![],
    };
    try_join_all_of_closures: |walk, node| {
        try_join_all(node.children.iter().map(|child| move || walk(child))).await?
    };
    first_ok_of_async_blocks: |walk, node| {
        let attempts = node.children.iter().map(|child| async { Err::<(), _>(walk(child).await) });
        first_ok(attempts).await.unwrap_err().into_iter().flatten()
    };
    try_join_of_futures_and_closures: |walk, node| match &node.children[..] {
        [a, b, c] => {
            let (a, (b, c)) = try_join(walk(a), try_join(|| walk(b), async || walk(c).await)).await?;
            vec![a, b, c]
        }
        _ => vec![],
    };
    joins_as_children_of_joins: |walk, node| match &node.children[..] {
        [a, b, c] => {
            let all = join_all([b].map(|child| async || walk(child).await));
            let (a, (mut b, c)) = join(walk(a), join(all, async { walk(c).await })).await;
            vec![a?, b.remove(0)?, c?]
        }
        _ => vec![],
    };
    the_macro: |walk, node| match &node.children[..] {
        [a, b, c] => {
            let (a, b, c) = join!(|| walk(a), async || walk(b).await, walk(c)).await;
            vec![a?, b?, c?]
        }
        _ => vec![],
    };
    try_map_of_a_function: |walk, node| try_map(&node.children, 2, walk).await?;
    try_map_of_an_async_closure: |walk, node| {
        try_map(&node.children, 2, async |child| walk(child).await).await?
    };
    try_map_of_an_adapted_iterator: |walk, node| {
        let named = node.children.iter().filter(|child| child.name.starts_with(&node.name));
        try_map(named, 2, async move |child: &Node| walk(child).await).await?
    };
    divide_and_conquer_of_an_async_closure: |walk, node| {
        let all = divide_and_conquer(
            &node.children[..],
            async |nodes| match nodes {
                [] => Step::Done(vec![]),
                [only] => Step::Done(vec![walk(only).await.unwrap()]),
                _ => Step::Split(&nodes[..1], &nodes[1..]),
            },
            |a, b| [a, b].concat(),
        );
        all.await
    };
}
