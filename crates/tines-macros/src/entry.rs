//! `#[tines::main]` and `#[tines::test]`.

use crate::function::AsyncFunction;
use proc_macro2::TokenStream;
use quote::quote;
use syn::parse::Parser;
use syn::{Error, Expr, ExprLit, Lit};

/// The largest value that `Builder::parallelism` accepts.
const MAX_PARALLELISM: usize = 32767;

pub(crate) fn expand_main(arguments: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let function = AsyncFunction::parse(item, "main")?;
    let signature = &function.signature;
    if signature.ident == "main" && !signature.inputs.is_empty() {
        return Err(Error::new_spanned(&signature.inputs, "`main` cannot have parameters"));
    }
    // Without a setting, the global pool starts on first use and the function can be called again.
    let start_pool = parse_parallelism(arguments)?.map(|parallelism| {
        quote! {
            if let ::core::result::Result::Err(error) =
                ::tines::Pool::builder().parallelism(#parallelism).build_global()
            {
                ::core::panic!("`#[tines::main]` cannot build the global pool: {}", error);
            }
        }
    });
    let closure = function.build_closure(TokenStream::new());
    Ok(function.render_with_body(quote! {
        #start_pool
        ::tines::Handle::global().block_on((#closure)())
    }))
}

pub(crate) fn expand_test(arguments: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let function = AsyncFunction::parse(item, "test")?;
    if let Some(attribute) = function.find_attribute("test") {
        return Err(Error::new_spanned(attribute, "`#[tines::test]` replaces `#[test]`"));
    }
    let inputs = &function.signature.inputs;
    if !inputs.is_empty() {
        return Err(Error::new_spanned(inputs, "a test cannot have parameters"));
    }
    let parallelism = parse_parallelism(arguments)?.into_iter();
    let closure = function.build_closure(TokenStream::new());
    let function = function.render_with_body(quote! {
        ::tines::Pool::builder()
            #(.parallelism(#parallelism))*
            .build()
            .unwrap_or_else(|error| ::core::panic!("`#[tines::test]` cannot build a pool: {}", error))
            .block_on((#closure)())
    });
    Ok(quote!(#[::core::prelude::v1::test] #function))
}

/// Parses `parallelism = EXPRESSION`, or nothing.
fn parse_parallelism(arguments: TokenStream) -> syn::Result<Option<Expr>> {
    let mut parallelism = None;
    let parser = syn::meta::parser(|argument| {
        if !argument.path.is_ident("parallelism") {
            return Err(argument.error("unknown argument; expected `parallelism = N`"));
        }
        if parallelism.is_some() {
            return Err(argument.error("`parallelism` is set twice"));
        }
        let value = argument.value()?.parse()?;
        if let Expr::Lit(ExprLit { lit, .. }) = &value
            && !matches!(lit, Lit::Int(count) if matches!(count.base10_parse(), Ok(1..=MAX_PARALLELISM)))
        {
            let message = format!("`parallelism` must be an integer in 1..={MAX_PARALLELISM}");
            return Err(Error::new_spanned(lit, message));
        }
        parallelism = Some(value);
        Ok(())
    });
    parser.parse2(arguments)?;
    Ok(parallelism)
}
