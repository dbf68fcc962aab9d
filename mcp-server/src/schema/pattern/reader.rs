//! Reads the structure of a pattern: its groups, repetitions and backreferences.

use super::Objection;

/// JavaScript's word boundaries know only ASCII letters, where Rust's know all.
pub(super) const BOUNDARY: &str = r"(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))";
pub(super) const NO_BOUNDARY: &str = r"(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))";

const UNRELIABLE_REFERENCE: Objection = "engines differ on this backreference";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Syntax {
    /// What `u` mode takes in Node 22.
    Strict,
    /// Also what other engines take, where it has one meaning that `u` mode can spell.
    Lenient,
}

/// A pattern, or a part of one, spelt for each of its two readers.
#[derive(Default)]
pub(super) struct Spelling {
    pub(super) for_clients: String,
    pub(super) for_validator: String,
}

impl Spelling {
    pub(super) fn new(for_clients: impl Into<String>, for_validator: impl Into<String>) -> Self {
        Self { for_clients: for_clients.into(), for_validator: for_validator.into() }
    }

    pub(super) fn same(text: &str) -> Self {
        Self::new(text, text)
    }

    pub(super) fn push(&mut self, part: &Self) {
        self.for_clients += &part.for_clients;
        self.for_validator += &part.for_validator;
    }
}

pub(super) struct Reader<'a> {
    /// What has not been read yet.
    pub(super) rest: &'a str,
    pub(super) syntax: Syntax,
    open_groups: Vec<Group>,
    captures: Vec<Capture<'a>>,
    /// Set after what can be repeated: the index of the first capture in it.
    repeatable: Option<usize>,
}

struct Group {
    kind: GroupKind,
    /// The index of its own capture, or else of the first one inside it.
    first_capture: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum GroupKind {
    Plain,
    Capturing,
    Lookahead,
    Lookbehind,
}

struct Capture<'a> {
    name: Option<&'a str>,
    /// Whether a backreference from here means the same in every engine. It does not before the
    /// group closes, nor after a repetition or a lookaround that holds the group.
    is_reliable: bool,
    is_referred_to: bool,
}

impl<'a> Reader<'a> {
    pub(super) fn spell(pattern: &'a str, syntax: Syntax) -> Result<Spelling, Objection> {
        let (open_groups, captures, mut spelling) = <(_, _, Spelling)>::default();
        let mut reader = Self { rest: pattern, syntax, open_groups, captures, repeatable: None };
        while !reader.rest.is_empty() {
            spelling.push(&reader.part()?);
        }
        if reader.open_groups.is_empty() { Ok(spelling) } else { Err("a group is not closed") }
    }

    /// Passes `text` if it comes next.
    pub(super) fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).inspect(|rest| self.rest = rest).is_some()
    }

    /// Passes `end`, and gives what came before it.
    pub(super) fn until(&mut self, end: char) -> Result<&'a str, Objection> {
        let text;
        (text, self.rest) = self.rest.split_once(end).ok_or("a name or number is not closed")?;
        Ok(text)
    }

    /// For what only other engines take.
    pub(super) fn tolerate(&self, objection: Objection) -> Result<(), Objection> {
        if self.syntax == Syntax::Lenient { Ok(()) } else { Err(objection) }
    }

    fn part(&mut self) -> Result<Spelling, Objection> {
        let repeatable = self.repeatable.take();
        if let Some((quantifier, most)) = self.quantifier()? {
            let first_capture = repeatable.ok_or("a repetition follows nothing to repeat")?;
            // JavaScript alone empties the captures in a group each time that it repeats.
            for capture in self.captures[first_capture..].iter_mut().filter(|_| most > 1) {
                if capture.is_referred_to {
                    return Err(UNRELIABLE_REFERENCE);
                }
                capture.is_reliable = false;
            }
            return Ok(Spelling::same(&(quantifier + if self.eat("?") { "?" } else { "" })));
        }
        if let Some(spelling) = self.assertion()? {
            return Ok(spelling);
        }
        if self.eat(")") {
            return self.close_group();
        }
        let atom = match self.backreference()? {
            Some(reference) => reference,
            None if self.eat("(") => return self.open_group(),
            None => self.one_character()?,
        };
        self.repeatable = Some(self.captures.len());
        Ok(atom)
    }

    /// The text of a quantifier, and the most times that it repeats.
    fn quantifier(&mut self) -> Result<Option<(String, u32)>, Objection> {
        for (sign, most) in [("*", u32::MAX), ("+", u32::MAX), ("?", 1)] {
            if self.eat(sign) {
                return Ok(Some((sign.to_owned(), most)));
            }
        }
        let Some(inner) = self.rest.strip_prefix('{') else { return Ok(None) };
        let rest = inner.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',' || c == ' ');
        let written = &inner[..inner.len() - rest.len()];
        let number = |text: &str, blank: u32| match text.trim() {
            "" => Some(blank),
            digits => digits.parse().ok(),
        };
        let (least, most) = written.split_once(',').unwrap_or((written, written));
        let is_closed = rest.starts_with('}') && written.contains(|c: char| c.is_ascii_digit());
        let (true, Some(least), Some(most)) = (is_closed, number(least, 0), number(most, u32::MAX))
        else {
            return Ok(None);
        };
        if least > most {
            return Err("the numbers of a repetition are out of order");
        }
        let mut plain = written.replace(' ', "");
        if plain.starts_with(',') {
            plain.insert(0, '0');
        }
        if plain != written {
            self.tolerate("a repetition has a space, or lacks its first number")?;
        }
        self.rest = &rest[1..];
        Ok(Some((format!("{{{plain}}}"), most)))
    }

    /// What matches no character, and cannot be repeated.
    fn assertion(&mut self) -> Result<Option<Spelling>, Objection> {
        for (text, for_validator) in
            [("^", "^"), ("$", "$"), ("|", "|"), (r"\b", BOUNDARY), (r"\B", NO_BOUNDARY)]
        {
            if self.eat(text) {
                return Ok(Some(Spelling::new(text, for_validator)));
            }
        }
        for (text, meant) in [(r"\A", "^"), (r"\z", "$"), (r"\Z", "$")] {
            if self.eat(text) {
                self.tolerate(r"JavaScript writes `^` and `$` for `\A` and `\z`")?;
                return Ok(Some(Spelling::same(meant)));
            }
        }
        Ok(None)
    }

    fn open_group(&mut self) -> Result<Spelling, Objection> {
        use GroupKind::{Capturing, Lookahead, Lookbehind, Plain};
        let first_capture = self.captures.len();
        for (mark, kind) in [
            ("?:", Plain),
            ("?=", Lookahead),
            ("?!", Lookahead),
            ("?<=", Lookbehind),
            ("?<!", Lookbehind),
        ] {
            if self.eat(mark) {
                self.open_groups.push(Group { kind, first_capture });
                return Ok(Spelling::same(&format!("({mark}")));
            }
        }
        let is_python = self.eat("?P<");
        if is_python {
            self.tolerate("JavaScript writes `(?<name>` for `(?P<name>`")?;
        }
        let name = if is_python || self.eat("?<") { Some(self.until('>')?) } else { None };
        if name.is_none() && self.rest.starts_with('?') {
            return Err("a group has flags, or is of a kind that JavaScript lacks");
        }
        let usable_name = name.filter(|name| is_identifier(name) && self.named(name).is_none());
        if usable_name != name {
            self.tolerate("a group's name is used twice, or is not plain")?;
        }
        self.captures.push(Capture { name, is_reliable: false, is_referred_to: false });
        self.open_groups.push(Group { kind: Capturing, first_capture });
        Ok(Spelling::new(usable_name.map_or("(".into(), |name| format!("(?<{name}>")), "("))
    }

    fn close_group(&mut self) -> Result<Spelling, Objection> {
        let Group { kind, first_capture } = self.open_groups.pop().ok_or("it has a lone `)`")?;
        let captures = &mut self.captures[first_capture..];
        match kind {
            GroupKind::Plain => self.repeatable = Some(first_capture),
            GroupKind::Capturing => {
                captures[0].is_reliable = true;
                self.repeatable = Some(first_capture);
            }
            GroupKind::Lookahead | GroupKind::Lookbehind => {
                captures.iter_mut().for_each(|capture| capture.is_reliable = false);
            }
        }
        Ok(Spelling::same(")"))
    }

    fn backreference(&mut self) -> Result<Option<Spelling>, Objection> {
        let index = if self.eat(r"\k<") {
            let name = self.until('>')?;
            self.named(name)
        } else if self.eat("(?P=") {
            self.tolerate(r"JavaScript writes `\k<name>` for `(?P=name)`")?;
            let name = self.until(')')?;
            self.named(name)
        } else if let [b'\\', b'1'..=b'9', ..] = self.rest.as_bytes() {
            let digits = &self.rest[1..];
            self.rest = digits.trim_start_matches(|c: char| c.is_ascii_digit());
            digits[..digits.len() - self.rest.len()].parse().ok().map(|number: usize| number - 1)
        } else {
            return Ok(None);
        };
        let index = index.filter(|index| *index < self.captures.len());
        let index = index.ok_or("a backreference names no group before it")?;
        // JavaScript alone matches a lookbehind from right to left.
        let is_behind = self.open_groups.iter().any(|group| group.kind == GroupKind::Lookbehind);
        let name = self.captures[index].name;
        let is_ambiguous =
            self.captures[index + 1..].iter().any(|c| name.is_some() && c.name == name);
        if is_behind || is_ambiguous || !self.captures[index].is_reliable {
            return Err(UNRELIABLE_REFERENCE);
        }
        self.captures[index].is_referred_to = true;
        // In a group, so that no digit after it joins its number.
        Ok(Some(Spelling::same(&format!(r"(?:\{})", index + 1))))
    }

    fn named(&self, name: &str) -> Option<usize> {
        self.captures.iter().position(|capture| capture.name == Some(name))
    }
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '$')
}
