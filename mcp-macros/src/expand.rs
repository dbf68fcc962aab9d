//! The items that an attribute leaves behind: the function, and the struct that gives its
//! definition.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::{Error, FnArg, ItemFn, Signature, ext::IdentExt};

use crate::{
    function::Function,
    handler::{self, Handler},
    options::Kind,
    parameter::is_helper,
};

/// After a mistake the function and the struct are still there, so that their uses raise no
/// further errors.
pub(crate) fn attribute(kind: Kind, options: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut item_fn) = syn::parse2::<ItemFn>(item.clone()) else {
        let advice = format!("`#[{}]` goes on a function with a body; move it to one", kind.noun());
        let error = Error::new(Span::call_site(), advice).into_compile_error();
        return quote!(#error #item);
    };
    let companion = match Function::read(kind, options.clone(), &item_fn.attrs, &item_fn.sig, None)
    {
        Ok(function) => {
            let ty = definition_type(kind, function.is_template());
            companion(kind, &item_fn, &ty, &definition(&function))
        }
        // A method is in an `impl`, where no struct can go.
        Err(error) if item_fn.sig.receiver().is_some() => error.into_compile_error(),
        Err(error) => {
            let ty = definition_type(kind, options.to_string().contains('{'));
            companion(kind, &item_fn, &ty, &error.into_compile_error())
        }
    };
    remove_helpers(&mut item_fn.sig);
    quote!(#item_fn #companion)
}

pub(crate) fn remove_helpers(signature: &mut Signature) {
    for input in &mut signature.inputs {
        if let FnArg::Typed(input) = input {
            input.attrs.retain(|attribute| !is_helper(attribute));
        }
    }
}

pub(crate) fn definition_type(kind: Kind, is_template: bool) -> TokenStream {
    match kind {
        Kind::Tool => quote!(::mcp_server::Tool),
        Kind::Resource if is_template => quote!(::mcp_server::ResourceTemplate),
        Kind::Resource => quote!(::mcp_server::Resource),
        Kind::Prompt => quote!(::mcp_server::Prompt),
    }
}

/// The struct is braced because a unit struct would take the function's name as a value too.
///
/// It needs no `#[cfg]`: the compiler settles those on the function before it expands the macro.
fn companion(kind: Kind, item: &ItemFn, ty: &TokenStream, body: &TokenStream) -> TokenStream {
    let (visibility, noun) = (&item.vis, kind.noun());
    let (name, method) = (handler::generated(&item.sig.ident), format_ident!("{noun}"));
    let struct_doc = format!("The function `{}` as a {noun}.", name.unraw());
    let method_doc = format!("Builds the {noun}, to be given to a server or a catalog.");
    quote! {
        #[doc = #struct_doc]
        #[derive(::core::fmt::Debug)]
        #[allow(non_camel_case_types)]
        #visibility struct #name {}

        #[allow(deprecated)]
        impl #name {
            #[doc = #method_doc]
            #[must_use]
            #visibility fn #method() -> #ty {
                #body
            }
        }
    }
}

/// Statements that end with the definition as their value.
pub(crate) fn definition(function: &Function) -> TokenStream {
    let ty = definition_type(function.kind, function.is_template());
    let Handler { items, value: handler, requires } = Handler::new(function);
    let uri = function.options.uri.iter().map(|uri| &uri.text);
    let (name, setters) = (&function.name, &function.options.setters);
    let (description, requires) = (function.description.iter(), requires.iter());
    let import = function.options.has_app.then(|| {
        quote!(
            use ::mcp_server::apps::AppTool as _;
        )
    });
    let mut definition = quote! {
        #ty::new(#(#uri,)* #name, #handler)
            #(.requires::<#requires>())*
            #(.description(#description))*
            #(.#setters)*
    };
    if let Some(change) = &function.options.with {
        definition = quote!(::mcp_server::macro_support::with(#definition, #change));
    }
    quote!(#import #items #definition)
}
