//! One parameter of the function, and where its value comes from.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{
    Attribute, Error, GenericArgument, Ident, LitStr, Meta, Pat, PatType, PathArguments, Result,
    Token, Type, ext::IdentExt, parse_quote, punctuated::Punctuated,
};

use crate::{
    options::{Kind, text},
    uri::Uri,
};

pub(crate) struct Parameter {
    /// Every [`Source::Client`] has one.
    pub(crate) name: Option<Ident>,
    pub(crate) ty: Type,
    pub(crate) source: Source,
    pub(crate) cfgs: Vec<Attribute>,
    /// The attributes of its field in the struct of arguments.
    pub(crate) attributes: Vec<Attribute>,
}

pub(crate) enum Source {
    Ctx,
    /// `State<T>`, or any type that is marked `#[from_ctx]`.
    FromCtx,
    /// `Rc<T>`, with its `T`.
    Engine(Box<Type>),
    Uri,
    Client,
}

/// Whether the attribute is for the macro, and so must come off the function's parameter.
pub(crate) fn is_helper(attribute: &Attribute) -> bool {
    ["doc", "serde", "schemars", "header", "from_ctx"]
        .iter()
        .any(|name| attribute.path().is_ident(name))
}

impl Parameter {
    pub(crate) fn read(kind: Kind, uri: Option<&Uri>, input: &PatType) -> Result<Self> {
        let name = match &*input.pat {
            Pat::Ident(pattern) => Some(pattern.ident.clone()),
            _ => None,
        };
        let mark = input.attrs.iter().find(|a| is_from_ctx(a));
        if let Some(mark) = mark.filter(|mark| !matches!(mark.meta, Meta::Path(_))) {
            return Err(Error::new_spanned(mark, "`#[from_ctx]` takes no value; write it alone"));
        }
        let ty = (*input.ty).clone();
        let source = match source(&ty) {
            Source::Client if mark.is_some() => Source::FromCtx,
            source => source,
        };
        if let Some(token) = find(ty.to_token_stream(), "impl") {
            let advice = "`impl Trait` does not say which type to pass; name the type";
            return Err(Error::new(token.span(), advice));
        }
        let cfgs = input.attrs.iter().filter(|a| a.path().is_ident("cfg")).cloned().collect();
        let attributes = input.attrs.iter().filter(|a| is_helper(a));
        let attributes = attributes.map(|a| for_field(kind, a)).collect::<Result<_>>()?;
        let mut parameter = Self { name, ty, source, cfgs, attributes };
        if parameter.is_argument() {
            parameter.check_argument(input)?;
            if let Some(uri) = uri {
                parameter.bind_to(uri)?;
            }
        }
        let mut marks = input
            .attrs
            .iter()
            .filter(|a| is_helper(a) && !is_doc(a) && !is_from_ctx(a))
            .chain(&parameter.cfgs);
        if let Some(mark) = marks.next().filter(|_| !parameter.is_argument()) {
            let advice = "this attribute is for a client's arguments, and the server supplies this \
                          parameter; remove it";
            return Err(Error::new_spanned(mark, advice));
        }
        Ok(parameter)
    }

    pub(crate) fn is_argument(&self) -> bool {
        matches!(self.source, Source::Client)
    }

    /// Whether it is called this, in Rust or on the wire.
    pub(crate) fn is_called(&self, name: &str) -> bool {
        self.name.as_ref().is_some_and(|own| own.unraw() == name)
            || self.wire_name().is_some_and(|own| own == name)
    }

    /// Describes it, unless it has a doc comment of its own.
    pub(crate) fn describe(&mut self, text: &str) {
        if !self.attributes.iter().any(is_doc) {
            self.attributes.push(parse_quote!(#[doc = #text]));
        }
    }

    /// Whether its type needs both `Deserialize` and `JsonSchema`, as no attribute stands in.
    pub(crate) fn decodes_itself(&self) -> bool {
        let keys = ["with", "deserialize_with", "schema_with", "skip", "skip_deserializing"];
        self.setting(&keys).is_none()
    }

    pub(crate) fn is_flattened(&self) -> bool {
        self.setting(&["flatten"]).is_some()
    }

    fn check_argument(&self, input: &PatType) -> Result<()> {
        if find(self.ty.to_token_stream(), "&").is_some() {
            let advice = "a parameter cannot borrow; take it by value, with `String` for `&str` and \
                          `Vec<T>` for `&[T]`";
            return Err(Error::new_spanned(&self.ty, advice));
        }
        if self.name.is_none() {
            let advice = "clients send an argument by name; name this one, and take it apart in the \
                          function's body";
            return Err(Error::new_spanned(&input.pat, advice));
        }
        Ok(())
    }

    fn bind_to(&mut self, uri: &Uri) -> Result<()> {
        match self.wire_name().filter(|name| !uri.has(name)).as_deref() {
            None => {}
            Some("uri") => self.source = Source::Uri,
            Some(name) => {
                let variables: Vec<_> = uri.variables.iter().map(|v| format!("`{v}`")).collect();
                let otherwise = match variables.join(", ") {
                    none if none.is_empty() => "remove the parameter".to_owned(),
                    some => format!("name the parameter after one that it has: {some}"),
                };
                let advice =
                    format!("the URI has no `{{{name}}}`; add that variable, or {otherwise}");
                return Err(Error::new_spanned(&self.name, advice));
            }
        }
        Ok(())
    }

    /// `None` where only serde can tell, which leaves any check to registration.
    pub(crate) fn wire_name(&self) -> Option<String> {
        match self.setting(&["rename", "flatten", "skip", "skip_deserializing"]) {
            None => Some(self.name.as_ref()?.unraw().to_string()),
            Some(Meta::NameValue(rename)) => text(&rename.value).map(LitStr::value),
            Some(_) => None,
        }
    }

    /// The first of these keys in its `#[serde(..)]` and `#[schemars(..)]`.
    fn setting(&self, keys: &[&str]) -> Option<Meta> {
        let lists = self.attributes.iter().filter_map(|attribute| {
            attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated).ok()
        });
        lists.flatten().find(|meta| keys.iter().any(|key| meta.path().is_ident(key)))
    }
}

fn is_doc(attribute: &Attribute) -> bool {
    attribute.path().is_ident("doc")
}

fn is_from_ctx(attribute: &Attribute) -> bool {
    attribute.path().is_ident("from_ctx")
}

fn for_field(kind: Kind, attribute: &Attribute) -> Result<Attribute> {
    if !attribute.path().is_ident("header") {
        return Ok(attribute.clone());
    }
    let advice = match attribute.parse_args::<LitStr>() {
        _ if kind != Kind::Tool => "only a tool's arguments go in headers; remove this attribute",
        Ok(name) => return Ok(parse_quote!(#[schemars(extend("x-mcp-header" = #name))])),
        Err(_) => r#"name the header, as in `#[header("Region")]`"#,
    };
    Err(Error::new_spanned(attribute, advice))
}

/// A macro sees names and not types. `State` counts only with a type argument, so that an author's
/// own enum of that name is an argument.
fn source(ty: &Type) -> Source {
    let last = match ty {
        Type::Group(group) => return source(&group.elem),
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    };
    let Some(last) = last else { return Source::Client };
    let inner = match &last.arguments {
        PathArguments::AngleBracketed(list) => list.args.first(),
        _ => None,
    };
    match (last.ident.to_string().as_str(), inner) {
        ("Ctx", None) => Source::Ctx,
        ("State", Some(_)) => Source::FromCtx,
        ("Rc", Some(GenericArgument::Type(inner))) => Source::Engine(Box::new(inner.clone())),
        _ => Source::Client,
    }
}

/// Finds a token at any depth.
pub(crate) fn find(tokens: TokenStream, wanted: &str) -> Option<TokenTree> {
    tokens.into_iter().find_map(|token| match token {
        TokenTree::Group(group) => find(group.stream(), wanted),
        token => (token.to_string() == wanted).then_some(token),
    })
}
