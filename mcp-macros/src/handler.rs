//! The handler that a definition is built from: it gathers the parameters and calls the function.
//!
//! Its types are spelt so that a type that does not fit is one error, on the author's line.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Ident, ReturnType, Type, spanned::Spanned};

use crate::{
    function::Function,
    options::Kind,
    parameter::{Parameter, Source},
};

pub(crate) struct Handler {
    /// What must come before `value`, such as the types that it uses.
    pub(crate) items: TokenStream,
    /// The name of a function, or in a toolset a closure.
    pub(crate) value: TokenStream,
    /// What it takes from its `Ctx`, where the runtime cannot see that in its signature.
    pub(crate) requires: Option<TokenStream>,
}

/// What the function's parameters come to, in the handler.
#[derive(Default)]
struct Parts {
    aliases: TokenStream,
    /// The fields of the struct of arguments.
    fields: Vec<TokenStream>,
    /// The struct's type parameters, and the type that each stands for. There is one for each field
    /// whose type names `Self` or a parameter of the `impl`.
    generics: Vec<(Ident, Type)>,
    /// Statements that add each field's names on the wire to `__names`.
    naming: Vec<TokenStream>,
    /// A variable and its type, for each value that the server supplies.
    supplied: Vec<(TokenStream, TokenStream)>,
    /// An expression for each parameter.
    values: Vec<TokenStream>,
}

impl Handler {
    pub(crate) fn new(function: &Function) -> Self {
        let mut parts = Parts::default();
        for (index, parameter) in function.parameters.iter().enumerate() {
            parts.add(index, parameter, function);
        }
        let mut body = call(function, &parts.values);
        // `FromCtx` is implemented for short tuples, which nest.
        let supplied = (parts.supplied.into_iter())
            .reduce(|(names, types), (name, ty)| (quote!((#names, #name)), quote!((#types, #ty))));

        let is_template = function.is_template();
        let mut inputs = Vec::new();
        let mut requires = None;
        if function.kind == Kind::Tool {
            inputs.extend(supplied.map(|(names, types)| quote!(#names: #types)));
        } else {
            inputs.push(quote!(__ctx: ::mcp_server::Ctx));
            if let Some((names, types)) = supplied {
                body = quote!(let #names: #types = ::mcp_server::FromCtx::from_ctx(&__ctx)?; #body);
                requires = Some(types);
            }
        }
        if is_template {
            inputs.push(quote!(__uri: ::std::string::String));
        } else if let Some(uri) = function.options.uri.as_ref().map(|uri| &uri.text)
            && function.parameters.iter().any(|p| matches!(p.source, Source::Uri))
        {
            body = quote!(let __uri = ::std::string::String::from(#uri); #body);
        }
        let mut items = parts.aliases;
        if is_template || function.kind == Kind::Prompt || !parts.fields.is_empty() {
            let (names, types): (Vec<_>, Vec<_>) = parts.generics.into_iter().unzip();
            inputs.push(quote!(__arguments: __Arguments<#(#types),*>));
            let flattens = function.parameters.iter().any(Parameter::is_flattened);
            items.extend(arguments(&names, &parts.fields, flattens.then_some(&parts.naming)));
        }

        let span = at(&function.signature.ident);
        if function.owner.is_some() {
            // Unlike a function, a closure can name `Self` and hold its value.
            let future =
                format_ident!("{}_future", function.kind.noun(), span = result_span(function));
            let share = |from: TokenStream| {
                function
                    .receiver
                    .as_ref()
                    .map(|_| quote!(let __this = ::std::sync::Arc::clone(#from);))
            };
            items.extend(share(quote!(__shared)));
            let for_call = share(quote!(&__this));
            let value = quote_spanned! {span=>
                move |#(#inputs),*| {
                    #for_call
                    ::mcp_server::macro_support::#future(async move { #body })
                }
            };
            return Self { items, value, requires };
        }
        let (name, output) = (format_ident!("__handler"), output(function));
        items.extend(quote_spanned! {span=>
            fn #name(#(#inputs),*) -> impl ::core::future::Future<Output = #output> + ::core::marker::Send {
                async move { #body }
            }
        });
        Self { items, value: quote!(#name), requires }
    }
}

impl Parts {
    fn add(&mut self, index: usize, parameter: &Parameter, function: &Function) {
        let Parameter { name, ty, source, cfgs, attributes } = parameter;
        let (span, is_local) = (at(ty), function.options.local.is_some());
        let is_generic = function.owner.as_ref().is_some_and(|owner| owner.is_named_in(ty));
        let variable = format_ident!("__value{index}", span = span);
        let value = match source {
            Source::Ctx if is_local => quote_spanned!(span=> __engine_ctx.clone()),
            Source::Ctx | Source::FromCtx => {
                let ty = if is_generic {
                    quote!(#ty)
                } else {
                    self.checked(index, parameter, quote_spanned!(span=> supplied))
                };
                self.supplied.push((quote!(#variable), ty));
                quote!(#variable)
            }
            Source::Engine(state) => {
                let local = quote!(::mcp_server::State<::mcp_server::Local<#state>>);
                self.supplied.push((quote!(__local), local));
                self.supplied.push((quote!(__local_ctx), quote!(::mcp_server::Ctx)));
                quote_spanned!(span=> __engine)
            }
            Source::Uri => quote_spanned!(span=> __uri),
            Source::Client => {
                let name = name.as_ref().map(generated);
                let ty = if is_generic {
                    let generic = format_ident!("__Type{index}", span = span);
                    self.generics.push((generic.clone(), ty.clone()));
                    quote!(#generic)
                } else if parameter.decodes_itself() {
                    self.checked(index, parameter, quote_spanned!(span=> argument))
                } else {
                    quote!(#ty)
                };
                if let Some(wire_name) = parameter.wire_name() {
                    self.naming.push(quote!(#(#cfgs)* __names.push(#wire_name.into());));
                } else if parameter.is_flattened() && parameter.decodes_itself() && !is_generic {
                    let names = quote!(::mcp_server::macro_support::field_names::<#ty>());
                    self.naming.push(quote!(#(#cfgs)* __names.extend(#names);));
                }
                self.fields.push(quote!(#(#cfgs)* #(#attributes)* #name: #ty));
                quote_spanned!(span=> #(#cfgs)* __arguments.#name)
            }
        };
        self.values.push(value);
    }

    /// An alias of the parameter's type that holds only if `check` accepts it. If not, the compiler
    /// reports that once and then keeps quiet about the alias, where the type itself would fail at
    /// each of its uses in the derived code.
    fn checked(&mut self, index: usize, parameter: &Parameter, check: TokenStream) -> TokenStream {
        let Parameter { ty, cfgs, .. } = parameter;
        let alias = format_ident!("__Type{index}", span = at(ty));
        self.aliases.extend(quote_spanned! {at(ty)=>
            #(#cfgs)*
            type #alias = <[#ty; ::mcp_server::macro_support::#check::<#ty>()] as ::core::iter::IntoIterator>::Item;
        });
        quote!(#alias)
    }
}

/// `naming` is given if a field is flattened.
fn arguments(
    generics: &[Ident],
    fields: &[TokenStream],
    naming: Option<&[TokenStream]>,
) -> TokenStream {
    let transform = naming.map(|_| quote!(#[schemars(transform = __correct_flattened)]));
    let correction = naming.map(|naming| {
        quote! {
            fn __correct_flattened(__schema: &mut ::mcp_server::macro_support::schemars::Schema) {
                let mut __names = ::std::vec::Vec::<::std::string::String>::new();
                #(#naming)*
                ::mcp_server::macro_support::correct_flattened(__schema, __names);
            }
        }
    });
    quote! {
        #correction
        #[derive(
            ::mcp_server::macro_support::serde::Deserialize,
            ::mcp_server::macro_support::schemars::JsonSchema,
        )]
        #[serde(crate = "::mcp_server::macro_support::serde")]
        #[schemars(crate = "::mcp_server::macro_support::schemars")]
        #transform
        struct __Arguments<#(#generics),*> {
            #(#fields,)*
        }
    }
}

/// Calls the function where it should run, and gives a `Result<_, ToolError>`.
fn call(function: &Function, values: &[TokenStream]) -> TokenStream {
    let (name, span) = (generated(&function.signature.ident), result_span(function));
    let wait = function.signature.asyncness.map(|_| quote_spanned!(span=> .await));
    let (owner, receiver) =
        (function.owner.as_ref().map(|_| quote!(Self::)), function.receiver.iter());
    let lifted = quote_spanned! {span=>
        ::mcp_server::macro_support::Returned(#owner #name(#(#receiver,)* #(#values),*) #wait).lift()
    };
    let running = if function.options.local.is_some() {
        quote_spanned! {span=>
            __local.run(&__local_ctx, move |__engine, __engine_ctx| async move { #lifted }).await
        }
    } else if wait.is_none() {
        quote_spanned!(span=> ::mcp_server::blocking(move || #lifted).await)
    } else {
        lifted
    };
    quote! {
        use ::mcp_server::macro_support::Plain as _;
        #running
    }
}

/// The handler's result. Being opaque, it is checked here and never again by the definition.
fn output(function: &Function) -> TokenStream {
    let span = result_span(function);
    let bound = match function.kind {
        Kind::Tool => quote_spanned!(span=> IntoToolResult),
        Kind::Resource => quote_spanned!(span=> IntoResourceResult),
        Kind::Prompt => quote_spanned!(span=> IntoPromptResult),
    };
    quote_spanned!(span=> ::core::result::Result<impl ::mcp_server::#bound, ::mcp_server::ToolError>)
}

fn result_span(function: &Function) -> Span {
    match &function.signature.output {
        ReturnType::Type(_, ty) => at(ty),
        ReturnType::Default => at(&function.signature.ident),
    }
}

/// A span at the author's tokens for errors to point to, which lints know to be generated.
fn at(tokens: &impl Spanned) -> Span {
    Span::call_site().located_at(tokens.span())
}

/// The author's name for something, to be used again without its lints being raised again.
pub(crate) fn generated(name: &Ident) -> Ident {
    let mut name = name.clone();
    name.set_span(at(&name));
    name
}
