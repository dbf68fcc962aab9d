//! `#[toolset]`: the `impl` block as it was written, and a second one that builds its toolset.

use heck::ToSnakeCase;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::{
    Attribute, Error, Ident, ImplItem, ImplItemFn, ItemImpl, Meta, Result, Type, ext::IdentExt,
    spanned::Spanned,
};

use crate::{
    expand::{definition, definition_type, remove_helpers},
    function::{Function, Owner},
    options::Kind,
};

/// After a mistake the block and the two methods are still there, so that their uses raise no
/// further errors.
pub(crate) fn attribute(options: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut block) = syn::parse2::<ItemImpl>(item.clone()) else {
        let advice = "`#[toolset]` goes on an `impl` block; move it to one";
        let error = Error::new(Span::call_site(), advice).into_compile_error();
        return quote!(#error #item);
    };
    let owner = Owner::new(&block.generics);
    let methods = block.items.iter_mut().filter_map(|item| match item {
        ImplItem::Fn(method) => Some(method),
        _ => None,
    });
    let additions: Vec<_> = methods.filter_map(|method| addition(method, &owner)).collect();
    let building = builder(&block, options, &additions).unwrap_or_else(Error::into_compile_error);
    quote!(#block #building)
}

/// What one marked method adds to the toolset.
struct Addition {
    cfgs: Vec<Attribute>,
    /// `tool`, `resource` or `prompt`.
    noun: Ident,
    /// The name of a function that gives the definition. With one for each, an edit to a method has
    /// the compiler check only that one again.
    function: Ident,
    /// That function's return type and body.
    definition: Result<(TokenStream, TokenStream)>,
}

impl Addition {
    fn function(&self, is_shareable: &TokenStream) -> Option<TokenStream> {
        let (Self { cfgs, function, .. }, (ty, body)) = (self, self.definition.as_ref().ok()?);
        Some(quote! {
            #(#cfgs)*
            fn #function(self: &::std::sync::Arc<Self>) -> #ty where #is_shareable {
                let __shared = self;
                #body
            }
        })
    }

    fn statement(&self) -> TokenStream {
        let Self { cfgs, noun, function, definition } = self;
        match definition {
            Ok(_) => quote!(#(#cfgs)* let __toolset = __toolset.#noun(Self::#function(self));),
            Err(error) => error.to_compile_error(),
        }
    }
}

/// `None` if the method has no mark. It takes the marks off the method.
fn addition(method: &mut ImplItemFn, owner: &Owner) -> Option<Addition> {
    let marks: Vec<_> = method.attrs.extract_if(.., |it| kind_of(it).is_some()).collect();
    let (mark, kind) = (marks.first()?, kind_of(marks.first()?)?);
    let function = match (&mark.meta, marks.get(1)) {
        (_, Some(second)) => {
            Err(Error::new_spanned(second, "a method is one definition; remove this attribute"))
        }
        (Meta::NameValue(_), _) => Err(Error::new_spanned(mark, "put the options in parentheses")),
        (Meta::Path(_), _) => Ok(TokenStream::new()),
        (Meta::List(list), _) => Ok(list.tokens.clone()),
    };
    let function = function
        .and_then(|options| Function::read(kind, options, &method.attrs, &method.sig, Some(owner)));
    remove_helpers(&mut method.sig);
    Some(Addition {
        cfgs: method.attrs.iter().filter(|it| it.path().is_ident("cfg")).cloned().collect(),
        noun: format_ident!("{}", kind.noun()),
        function: format_ident!("__define_{}", method.sig.ident.unraw(), span = Span::call_site()),
        definition: function.map(|it| (definition_type(kind, it.is_template()), definition(&it))),
    })
}

fn kind_of(attribute: &Attribute) -> Option<Kind> {
    let name = &attribute.path().segments.last()?.ident;
    [Kind::Tool, Kind::Resource, Kind::Prompt].into_iter().find(|kind| name == kind.noun())
}

fn builder(block: &ItemImpl, options: TokenStream, additions: &[Addition]) -> Result<TokenStream> {
    if let Some((path, ..)) = &block.trait_ {
        let advice =
            "a toolset is made of a type's own methods; move them to an `impl` with no trait";
        return Err(Error::new_spanned(path, advice));
    }
    let own_name: Option<Ident> = syn::parse2(options).map_err(|error| {
        Error::new(error.span(), "`#[toolset]` takes only a name, as in `#[toolset(issues)]`")
    })?;
    let (name, method) = match own_name.as_ref().map(IdentExt::unraw) {
        Some(name) => (name.to_string(), format_ident!("{name}_toolset", span = name.span())),
        None => (type_name(&block.self_ty)?, format_ident!("toolset")),
    };
    let is_empty = additions.is_empty().then(|| {
        let advice =
            "this block defines nothing; mark a method `#[tool]`, `#[resource(..)]` or `#[prompt]`";
        Error::new(Span::call_site(), advice).into_compile_error()
    });
    let (shared, ty) = (format_ident!("shared_{method}", span = method.span()), &block.self_ty);
    let (generics, _, bounds) = block.generics.split_for_impl();
    let is_shareable =
        quote_spanned!(ty.span()=> Self: ::core::marker::Send + ::core::marker::Sync + 'static);
    let functions = additions.iter().filter_map(|it| it.function(&is_shareable));
    let statements = additions.iter().map(Addition::statement);
    let doc = format!("The toolset `{name}`, whose handlers are this value's methods.");
    let shared_doc =
        format!("Like [`{method}`](Self::{method}), for a value that is used elsewhere too.");
    Ok(quote! {
        #is_empty
        #[allow(dead_code, deprecated, unreachable_pub)]
        impl #generics #ty #bounds {
            #[doc = #doc]
            pub fn #method(self) -> ::mcp_server::Toolset where #is_shareable {
                Self::#shared(&::std::sync::Arc::new(self))
            }

            #[doc = #shared_doc]
            pub fn #shared(self: &::std::sync::Arc<Self>) -> ::mcp_server::Toolset where #is_shareable {
                let __toolset = ::mcp_server::Toolset::new(#name).shared_state(::std::sync::Arc::clone(self));
                #(#statements)*
                __toolset
            }

            #(#functions)*
        }
    })
}

/// `PullRequests<T>` gives `pull_requests`.
fn type_name(ty: &Type) -> Result<String> {
    match ty {
        Type::Group(group) => type_name(&group.elem),
        Type::Path(path) if let Some(last) = path.path.segments.last() => {
            Ok(last.ident.unraw().to_string().to_snake_case())
        }
        _ => Err(Error::new_spanned(
            ty.to_token_stream(),
            "name the toolset, as in `#[toolset(issues)]`",
        )),
    }
}
