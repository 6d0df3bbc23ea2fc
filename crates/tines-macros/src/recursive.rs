//! `#[tines::recursive]`.
//!
//! The signature declares the future to be `Send`, which the compiler cannot infer through a
//! cycle. The body moves to a frame on the heap, so that the future does not contain itself, unless
//! the function recurses only through joins, which have frames for their children.

use crate::function::{AsyncFunction, locate_generated_code};
use crate::join_analysis::rewrite_join_recursion;
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use std::mem;
use syn::{Error, FnArg, Pat, PatIdent, parse_quote, parse_quote_spanned};

pub(crate) fn expand_recursive(
    arguments: TokenStream,
    item: TokenStream,
) -> syn::Result<TokenStream> {
    if !arguments.is_empty() {
        return Err(Error::new_spanned(arguments, "`#[tines::recursive]` takes no arguments"));
    }
    let mut function = AsyncFunction::parse(item, "recursive")?;
    let bindings = function.signature.inputs.iter_mut().enumerate().map(move_parameter).collect();
    let start = match rewrite_join_recursion(&function.signature.ident, &function.body) {
        Some(body) => {
            function.body = body;
            quote!(call_inline)
        }
        None => quote!(call_in_frame),
    };
    let closure = function.build_closure(bindings);

    // An error about `Send` points at the function's name.
    let span = locate_generated_code(function.signature.ident.span());
    let output_type = function.get_output_type();
    function.signature.output = parse_quote_spanned! {span=>
        -> impl ::core::future::Future<Output = #output_type> + ::core::marker::Send
    };
    Ok(function.render_with_body(quote_spanned!(span=> ::tines::__recursive::#start(#closure))))
}

/// Returns the statements that move a parameter into the future and bind its pattern there.
///
/// As in a plain `async fn`, the future then owns the whole argument even if the body does not use
/// it, and drops the arguments in reverse order.
fn move_parameter((index, parameter): (usize, &mut FnArg)) -> TokenStream {
    let parameter = match parameter {
        FnArg::Typed(parameter) => parameter,
        FnArg::Receiver(receiver) => {
            let receiver = receiver.self_token;
            return quote!(let _ = &#receiver;);
        }
    };
    let attributes = &parameter.attrs;
    // A simple name stays in the signature, for rustdoc.
    if let Pat::Ident(PatIdent { by_ref: None, subpat: None, mutability, ident, .. }) =
        &mut *parameter.pat
    {
        let mutability = mutability.take();
        return quote!(#(#attributes)* let #mutability #ident = #ident;);
    }
    let name = format_ident!("argument_{index}", span = Span::mixed_site());
    let pattern = mem::replace(&mut *parameter.pat, parse_quote!(#name));
    quote! {
        #(#attributes)* #[allow(unused_mut)] let mut #name = #name;
        #(#attributes)* let #pattern = #name;
    }
}
