//! Each misuse is reported with its cause, at the tokens that must change.

use crate::entry::{expand_main, expand_test};
use crate::join_analysis::rewrite_join_recursion;
use crate::recursive::expand_recursive;
use proc_macro2::TokenStream;

type Expand = fn(TokenStream, TokenStream) -> syn::Result<TokenStream>;

#[track_caller]
fn assert_error(expand: Expand, arguments: &str, item: &str, location: &str, message: &str) {
    let error = expand(arguments.parse().unwrap(), item.parse().unwrap()).unwrap_err();
    assert_eq!(error.span().source_text().as_deref(), Some(location), "{error}");
    assert!(error.to_string().contains(message), "{error}");
}

#[test]
fn item_must_be_an_async_function_with_a_body() {
    for expand in [expand_main, expand_test, expand_recursive] {
        assert_error(expand, "", "pub fn run() {}", "fn", "expects an `async fn`");
        assert_error(expand, "", "pub struct Job;", "struct", "expects an `async fn`");
        assert_error(expand, "", "async fn run();", ";", "expects a function with a body");
    }
}

#[test]
fn invalid_arguments_are_rejected() {
    let item = "async fn run() {}";
    for expand in [expand_main, expand_test] {
        assert_error(expand, "threads = 2", item, "threads", "expected `parallelism = N`");
        assert_error(expand, "parallelism = 1, parallelism = 2", item, "parallelism", "twice");
        for value in ["0", "32768", "\"2\"", "1.5"] {
            assert_error(expand, &format!("parallelism = {value}"), item, value, "1..=32767");
        }
    }
    assert_error(expand_recursive, "?Send", item, "?Send", "takes no arguments");
}

#[test]
fn entry_points_reject_parameters_and_a_second_test_attribute() {
    assert_error(expand_main, "", "async fn main(n: u8) {}", "n: u8", "cannot have parameters");
    assert_error(expand_test, "", "async fn run(n: u8) {}", "n: u8", "cannot have parameters");
    assert_error(expand_test, "", "#[test] async fn run() {}", "#[test]", "replaces `#[test]`");
}

#[test]
fn frame_is_omitted_only_for_recursion_through_joins() {
    for (body, is_omitted) in [
        ("join(walk(1), async || walk(2).await).await", true),
        ("let (a, b) = tines::try_join!(walk(1), walk(2)).await?; Ok(a + b)", true),
        ("walk(1).await", false),
        ("join(other(1), other(2)).await", false),
        ("other().await; join(walk(1), walk(2)).await", false),
        ("let a = walk(1); join(async || a.await, walk(2)).await", false),
        ("select! { _ = walk(1) => {} } join(walk(1), walk(2)).await", false),
    ] {
        let rewritten = rewrite_join_recursion(&syn::parse_quote!(walk), &body.parse().unwrap());
        assert_eq!(rewritten.is_some(), is_omitted, "{body}");
    }
}
