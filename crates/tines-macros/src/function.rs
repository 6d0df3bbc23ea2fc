//! The input that all three attributes accept.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Error, ReturnType, Signature, Token, Type, Visibility, braced, parse_quote};

/// An `async fn` or async method, without its `async` keyword.
pub(crate) struct AsyncFunction {
    attributes: Vec<Attribute>,
    visibility: Visibility,
    pub(crate) signature: Signature,
    /// The statements. They are not parsed, so that the compiler reports their syntax errors.
    pub(crate) body: TokenStream,
}

impl AsyncFunction {
    /// Errors name the attribute `#[tines::{macro_name}]`.
    pub(crate) fn parse(item: TokenStream, macro_name: &str) -> syn::Result<Self> {
        let parse_item = |input: ParseStream<'_>| {
            let create_error = |span, expected| {
                Error::new(span, format!("`#[tines::{macro_name}]` expects {expected}"))
            };
            let mut attributes = input.call(Attribute::parse_outer)?;
            let visibility = input.parse()?;
            let start = input.span();
            let mut signature: Signature =
                input.parse().map_err(|_| create_error(start, "an `async fn`"))?;
            if signature.asyncness.take().is_none() {
                return Err(create_error(signature.fn_token.span, "an `async fn`"));
            }
            if input.peek(Token![;]) {
                return Err(create_error(input.span(), "a function with a body"));
            }
            let statements;
            braced!(statements in input);
            for mut attribute in statements.call(Attribute::parse_inner)? {
                attribute.style = syn::AttrStyle::Outer;
                attributes.push(attribute);
            }
            Ok(Self { attributes, visibility, signature, body: statements.parse()? })
        };
        parse_item.parse2(item)
    }

    pub(crate) fn find_attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.path().is_ident(name))
    }

    /// The declared return type, or `()`.
    pub(crate) fn get_output_type(&self) -> Type {
        match &self.signature.output {
            ReturnType::Default => parse_quote!(()),
            ReturnType::Type(_, output_type) => (**output_type).clone(),
        }
    }

    /// An async closure that runs `prelude` and the body. Unlike an async block it has a return
    /// type, which `?` and coercions in the body need.
    pub(crate) fn build_closure(&self, prelude: TokenStream) -> TokenStream {
        let mut output_type = self.get_output_type();
        ImplTraitEraser.visit_type_mut(&mut output_type);
        let body = &self.body;
        quote!(async move || -> #output_type { #prelude { #body } })
    }

    /// The function with `body` in place of its own.
    pub(crate) fn render_with_body(&self, body: impl ToTokens) -> TokenStream {
        let Self { attributes, visibility, signature, .. } = self;
        quote!(#(#attributes)* #visibility #signature { #body })
    }
}

/// A span that points at `location` in errors, and has the macro's edition and hygiene.
pub(crate) fn locate_generated_code(location: Span) -> Span {
    Span::call_site().located_at(location)
}

/// Replaces each `impl Trait` with `_`, since a closure's return type cannot contain one.
struct ImplTraitEraser;

impl VisitMut for ImplTraitEraser {
    fn visit_type_mut(&mut self, node: &mut Type) {
        match node {
            Type::ImplTrait(_) => *node = parse_quote!(_),
            _ => visit_mut::visit_type_mut(self, node),
        }
    }
}
