//! The attribute macros of `tines`, which re-exports and documents them under its feature `macros`.

#![forbid(unsafe_code)]

mod entry;
mod function;
mod join_analysis;
mod recursive;
#[cfg(test)]
mod tests;

use proc_macro::TokenStream;

/// Runs an `async fn` to completion on the global pool.
#[proc_macro_attribute]
pub fn main(arguments: TokenStream, item: TokenStream) -> TokenStream {
    render_expansion(entry::expand_main(arguments.into(), item.clone().into()), item)
}

/// Runs an `async fn` as a test, on a pool of its own.
#[proc_macro_attribute]
pub fn test(arguments: TokenStream, item: TokenStream) -> TokenStream {
    render_expansion(entry::expand_test(arguments.into(), item.clone().into()), item)
}

/// Lets an `async fn` join itself and await itself.
#[proc_macro_attribute]
pub fn recursive(arguments: TokenStream, item: TokenStream) -> TokenStream {
    render_expansion(recursive::expand_recursive(arguments.into(), item.clone().into()), item)
}

/// After an error, `item` stays as it is, so that its uses cause no further errors.
fn render_expansion(
    expansion: syn::Result<proc_macro2::TokenStream>,
    mut item: TokenStream,
) -> TokenStream {
    expansion.map(TokenStream::from).unwrap_or_else(|error| {
        item.extend(TokenStream::from(error.into_compile_error()));
        item
    })
}
