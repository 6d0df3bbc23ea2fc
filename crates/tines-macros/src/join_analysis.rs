//! Recognizes a function that recurses only through joins.
//!
//! A join keeps each child in a frame, so such a function needs no frame of its own. That saves a
//! third of the time of the benchmark row `macros/fib32`.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::Parser;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, Path, parse_quote};

/// Returns the statements of a body that needs no frame, or `None` if it may need one.
///
/// It needs none if it awaits only joins, and names the function only in their arguments. The name
/// must occur: in a cycle of mutually recursive functions, some function has to take a frame.
pub(crate) fn rewrite_join_recursion(name: &Ident, body: &TokenStream) -> Option<TokenStream> {
    let mut statements = Block::parse_within.parse2(body.clone()).ok()?;
    let mut visitor = JoinVisitor::default();
    statements.iter_mut().for_each(|statement| visitor.visit_stmt_mut(statement));
    let occurs_only_in_joins = |identifier: &str| {
        let count = count_identifier(body.clone(), identifier);
        count > 0 && count == count_identifier(visitor.awaited_joins.clone(), identifier)
    };
    (occurs_only_in_joins(&name.to_string()) && occurs_only_in_joins("await")).then(|| {
        quote! {
            #[allow(unused_imports)]
            use ::tines::__recursive::ForeignJoin as _;
            #(#statements)*
        }
    })
}

/// Collects each `join(..).await`, and guards it against being another crate's `join`.
#[derive(Default)]
struct JoinVisitor {
    awaited_joins: TokenStream,
}

impl VisitMut for JoinVisitor {
    fn visit_expr_mut(&mut self, node: &mut Expr) {
        match node {
            Expr::Await(awaited) if is_join_call(&awaited.base) => {
                awaited.to_tokens(&mut self.awaited_joins);
                let join = &awaited.base;
                *awaited.base =
                    parse_quote!(::tines::__recursive::NamedJoin(#join).ensure_indirection());
            }
            _ => visit_mut::visit_expr_mut(self, node),
        }
    }
}

fn is_join_call(expression: &Expr) -> bool {
    let is_join = |path: &Path| {
        path.segments.last().is_some_and(|last| last.ident == "join" || last.ident == "try_join")
    };
    match expression {
        Expr::Call(call) => matches!(&*call.func, Expr::Path(function) if is_join(&function.path)),
        Expr::Macro(invocation) => is_join(&invocation.mac.path),
        _ => false,
    }
}

/// Counts in tokens, not in the syntax tree, so that the arguments of macros are included.
fn count_identifier(tokens: TokenStream, identifier: &str) -> usize {
    let count_in_token = |token| match token {
        TokenTree::Group(group) => count_identifier(group.stream(), identifier),
        TokenTree::Ident(found) => usize::from(found == identifier),
        _ => 0,
    };
    tokens.into_iter().map(count_in_token).sum()
}
