//! The annotated function, read and checked as a whole.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{
    Attribute, Error, FnArg, Generics, LitStr, Receiver, Result, Safety, Signature, Type,
    ext::IdentExt,
    parse::{ParseStream, Parser},
};

use crate::{
    docs::Docs,
    options::{Kind, Options, text},
    parameter::{Parameter, Source, find},
    uri::Uri,
};

/// A function that can be a handler, as far as its syntax tells.
pub(crate) struct Function {
    pub(crate) kind: Kind,
    pub(crate) options: Options,
    pub(crate) signature: Signature,
    pub(crate) parameters: Vec<Parameter>,
    /// Expressions for the definition's name and description.
    pub(crate) name: TokenStream,
    pub(crate) description: Option<TokenStream>,
    /// Set if it is in the `impl` of a toolset.
    pub(crate) owner: Option<Owner>,
    /// The expression for its `self`, if it takes one. `__this` is an `Arc<Self>`.
    pub(crate) receiver: Option<TokenStream>,
}

/// The `impl` block that a function is in.
#[derive(Clone)]
pub(crate) struct Owner {
    /// `Self`, and the block's parameters.
    names: Vec<String>,
}

impl Owner {
    pub(crate) fn new(generics: &Generics) -> Self {
        let types = generics.type_params().map(|it| &it.ident);
        let parameters = types.chain(generics.const_params().map(|it| &it.ident));
        Self { names: parameters.map(ToString::to_string).chain(["Self".into()]).collect() }
    }

    /// Whether the type has a name that an item inside a method could not use.
    pub(crate) fn is_named_in(&self, ty: &Type) -> bool {
        self.names.iter().any(|name| find(ty.to_token_stream(), name).is_some())
    }
}

impl Function {
    /// Stops at the first mistake, because later ones often follow from it.
    pub(crate) fn read(
        kind: Kind,
        options: TokenStream,
        attributes: &[Attribute],
        signature: &Signature,
        owner: Option<&Owner>,
    ) -> Result<Self> {
        let options = (|input: ParseStream| Options::parse(kind, input)).parse2(options)?;
        let (signature, owner) = (signature.clone(), owner.cloned());
        let receiver = signature.receiver().map(|it| receiver(it, owner.is_some())).transpose()?;
        let parameters = signature.inputs.iter().filter_map(|input| match input {
            FnArg::Typed(input) => Some(Parameter::read(kind, options.uri.as_ref(), input)),
            FnArg::Receiver(_) => None,
        });
        let mut parameters = parameters.collect::<Result<Vec<_>>>()?;
        check_signature(&signature)?;
        check_local(&options, &parameters)?;
        let docs = Docs::read(attributes);
        describe(&mut parameters, &docs)?;
        let name = name(kind, &options, &signature)?;
        Ok(Self {
            kind,
            options,
            signature,
            parameters,
            name,
            description: docs.description(),
            owner,
            receiver,
        })
    }

    pub(crate) fn is_template(&self) -> bool {
        self.options.uri.as_ref().is_some_and(Uri::is_template)
    }
}

fn receiver(receiver: &Receiver, is_in_toolset: bool) -> Result<TokenStream> {
    let has = |token| find(receiver.to_token_stream(), token).is_some();
    let advice = match (has("&"), has("Arc")) {
        _ if !is_in_toolset => {
            "a method is a handler only in a toolset; put `#[toolset]` on its `impl`"
        }
        (true, _) if !has("mut") => return Ok(quote!(&__this)),
        (false, true) => return Ok(quote!(__this)),
        _ => {
            "calls run at the same time, so they share the value; take `&self` or `self: Arc<Self>`, and keep what changes in a `Mutex`"
        }
    };
    Err(Error::new_spanned(receiver, advice))
}

fn check_signature(signature: &Signature) -> Result<()> {
    if !signature.generics.params.is_empty() {
        let advice = "a handler cannot be generic; name the types, or call this function from one \
                      that does";
        return Err(Error::new_spanned(&signature.generics, advice));
    }
    if let Safety::Unsafe(keyword) = &signature.safety {
        let advice = "a handler cannot be `unsafe`, since any client may call it; check its \
                      arguments in a safe function";
        return Err(Error::new_spanned(keyword, advice));
    }
    Ok(())
}

fn check_local(options: &Options, parameters: &[Parameter]) -> Result<()> {
    let mut engines = parameters.iter().filter(|p| matches!(p.source, Source::Engine(_)));
    match (&options.local, engines.next(), engines.next()) {
        (None, Some(engine), _) => {
            let advice = "an `Rc` cannot leave its thread; add the option `local` to take it from a \
                          `Local<T>`, or use `State<T>`";
            Err(Error::new_spanned(&engine.ty, advice))
        }
        (Some(local), None, _) => {
            let advice = "`local` needs to know which `Local<T>` to run on; add a parameter of type \
                          `Rc<T>`";
            Err(Error::new_spanned(local, advice))
        }
        (Some(_), _, Some(second)) => {
            let advice = "a function runs on one engine, so it takes one `Rc`; put both values in \
                          one struct";
            Err(Error::new_spanned(&second.ty, advice))
        }
        _ => Ok(()),
    }
}

fn describe(parameters: &mut [Parameter], docs: &Docs) -> Result<()> {
    for entry in &docs.entries {
        let name = &entry.name;
        let Some(parameter) = parameters.iter_mut().find(|p| p.is_called(name)) else {
            let advice = format!("no parameter is called `{name}`; correct or remove this entry");
            return Err(Error::new(entry.span, advice));
        };
        parameter.describe(entry.text.trim());
    }
    Ok(())
}

fn name(kind: Kind, options: &Options, signature: &Signature) -> Result<TokenStream> {
    let own = LitStr::new(&signature.ident.unraw().to_string(), signature.ident.span());
    let name = match &options.name {
        None => &own,
        Some(expr) => match text(expr) {
            Some(name) => name,
            None => return Ok(expr.to_token_stream()),
        },
    };
    // The specification's rule. Registration warns of names that only some hosts refuse.
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
    let value = name.value();
    if kind == Kind::Tool && !((1..=128).contains(&value.len()) && value.bytes().all(allowed)) {
        let advice = "this is not a valid tool name; set `name` to 1 to 64 ASCII letters, digits, \
                      `_` and `-`";
        return Err(Error::new(name.span(), advice));
    }
    Ok(name.to_token_stream())
}
