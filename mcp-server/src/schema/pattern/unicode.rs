//! Named sets of characters.
//!
//! JavaScript takes a Unicode property only by its exact name. These are the common ones, each of
//! which Rust's engine has too.

const CATEGORIES: &str = "C Other Cc Control Cf Format Cn Unassigned Co Private_Use L Letter LC \
    Cased_Letter Ll Lowercase_Letter Lm Modifier_Letter Lo Other_Letter Lt Titlecase_Letter Lu \
    Uppercase_Letter M Mark Mc Spacing_Mark Me Enclosing_Mark Mn Nonspacing_Mark N Number Nd \
    Decimal_Number Nl Letter_Number No Other_Number P Punctuation Pc Connector_Punctuation Pd \
    Dash_Punctuation Pe Close_Punctuation Pf Final_Punctuation Pi Initial_Punctuation Po \
    Other_Punctuation Ps Open_Punctuation S Symbol Sc Currency_Symbol Sk Modifier_Symbol Sm \
    Math_Symbol So Other_Symbol Z Separator Zl Line_Separator Zp Paragraph_Separator Zs \
    Space_Separator";

const BINARY_PROPERTIES: &str = "ASCII ASCII_Hex_Digit Alpha Alphabetic Any Assigned Cased Dash \
    Diacritic Emoji Emoji_Component Emoji_Modifier Emoji_Modifier_Base Emoji_Presentation \
    Extended_Pictographic Hex_Digit ID_Continue ID_Start Ideographic Lower Lowercase Math \
    Quotation_Mark Regional_Indicator Unified_Ideograph Upper Uppercase White_Space XID_Continue \
    XID_Start";

const SCRIPTS: &str = "Arabic Armenian Bengali Bopomofo Common Cyrillic Devanagari Ethiopic \
    Georgian Greek Gujarati Gurmukhi Han Hangul Hebrew Hiragana Inherited Kannada Katakana Khmer \
    Lao Latin Malayalam Mongolian Myanmar Oriya Sinhala Tamil Telugu Thai Tibetan";

const POSIX_CLASSES: [(&str, &str); 14] = [
    ("[:alnum:]", "0-9A-Za-z"),
    ("[:alpha:]", "A-Za-z"),
    ("[:ascii:]", r"\x00-\x7f"),
    ("[:blank:]", r" \t"),
    ("[:cntrl:]", r"\x00-\x1f\x7f"),
    ("[:digit:]", "0-9"),
    ("[:graph:]", "!-~"),
    ("[:lower:]", "a-z"),
    ("[:print:]", " -~"),
    ("[:punct:]", r"!-/:-@\[-`{-~"),
    ("[:space:]", r" \t-\r"),
    ("[:upper:]", "A-Z"),
    ("[:word:]", r"\w"),
    ("[:xdigit:]", "0-9A-Fa-f"),
];

/// JavaScript's name for what stands in `\p{..}`. Rust names a script alone, and Java puts `Is`
/// before a name.
pub(super) fn property(written: &str) -> Option<String> {
    let lists = |names: &str, name: &str| names.split(' ').any(|listed| listed == name);
    let name = written.strip_prefix("Is").unwrap_or(written);
    match written.split_once('=') {
        Some(("gc" | "General_Category", name)) => lists(CATEGORIES, name).then(|| written.into()),
        Some(("sc" | "Script" | "scx" | "Script_Extensions", name)) => {
            lists(SCRIPTS, name).then(|| written.into())
        }
        _ if lists(SCRIPTS, name) => Some(format!("Script={name}")),
        _ => (lists(CATEGORIES, name) || lists(BINARY_PROPERTIES, name)).then(|| name.into()),
    }
}

/// The members of the POSIX class that `text` begins with, and the text after it.
pub(super) fn posix_class(text: &str) -> Option<(&'static str, &str)> {
    POSIX_CLASSES.iter().find_map(|(name, members)| Some((*members, text.strip_prefix(name)?)))
}
