//! The `with!` macro. Include it with `#[macro_use]`.

/// Evaluates an expression, usually a `move` closure or block, with clones of the named variables.
macro_rules! with {
    ($($name:ident),+ => $body:expr) => {{
        $(let $name = $name.clone();)+
        $body
    }};
}
