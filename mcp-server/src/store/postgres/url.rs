//! Splits a connection string, in either of libpq's two forms, into its parameters. tokio-postgres
//! has a parser too, but it fails on any parameter that it does not know.

use percent_encoding::percent_decode_str;

pub(super) type Parameters = Vec<(String, String)>;

/// Gives a URL without its query, which is empty for the `key=value` form, and the parameters.
/// An error quotes nothing, since any part could be a password.
pub(super) fn split(text: &str) -> Result<(&str, Parameters), &'static str> {
    let after_scheme = text.strip_prefix("postgres://").or(text.strip_prefix("postgresql://"));
    let (head, parameters) = match after_scheme {
        Some(rest) => {
            // A password may have a bare `?`, and a query a bare `@`.
            let user = rest.split_once('@').map(|(user, _)| user);
            let user = user.filter(|user| !(user.contains('/') && user.contains('?')));
            let query = rest[user.map_or(0, str::len)..].split_once('?');
            let head = query.map_or(text, |(_, query)| &text[..text.len() - query.len() - 1]);
            (head, of_query(query.map_or("", |(_, query)| query)))
        }
        None => ("", of_keywords(text)),
    };
    let is_name =
        |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || c == '_');
    let parameters = parameters.filter(|all| all.iter().all(|(key, _)| is_name(key)));
    let malformed = "expected `postgres://user:password@host/database?key=value`, or `key=value` \
        pairs with spaces between them";
    Ok((head, parameters.ok_or(malformed)?))
}

fn of_query(query: &str) -> Option<Parameters> {
    let decode = |text| Some(percent_decode_str(text).decode_utf8().ok()?.into_owned());
    let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
    pairs.map(|pair| Some((decode(pair?.0)?, decode(pair?.1)?))).collect()
}

fn of_keywords(mut rest: &str) -> Option<Parameters> {
    let mut parameters = Vec::new();
    while !rest.trim().is_empty() {
        let (key, after) = rest.split_once('=')?;
        let quoted = after.trim_start().strip_prefix('\'');
        let (mut characters, mut value) =
            (quoted.unwrap_or(after.trim_start()).chars(), String::new());
        loop {
            match (characters.next(), quoted) {
                (Some('\\'), _) => value.extend(characters.next()),
                (Some('\''), Some(_)) | (None, None) => break,
                (Some(space), None) if space.is_whitespace() => break,
                (Some(character), _) => value.push(character),
                (None, Some(_)) => return None,
            }
        }
        parameters.push((key.trim().to_owned(), value));
        rest = characters.as_str();
    }
    Some(parameters)
}

/// A parameter in the `key=value` form.
pub(super) fn keyword(key: &str, value: &str) -> String {
    format!("{key}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"))
}
