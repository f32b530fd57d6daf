//! From RE2's syntax to that of the `regex` crate.
//!
//! Every literal is written as a code point, so nothing that only `regex` treats as special survives.

type Result<T> = std::result::Result<T, String>;

const MOST_REPEATS: u32 = 1000;

const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct",
    "space", "upper", "word", "xdigit",
];

pub(super) fn translate(pattern: &str) -> Result<String> {
    let mut translator = Translator { rest: pattern, out: String::new(), depth: 0 };
    let mut repeated = false;
    while !translator.rest.is_empty() {
        let repeats = translator.repetition()?;
        if repeats && repeated {
            return Err("a repetition is repeated; put the first in parentheses".into());
        } else if !repeats {
            translator.atom()?;
        }
        repeated = repeats;
    }
    if translator.depth > 0 { Err("a `(` is missing its `)`".into()) } else { Ok(translator.out) }
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
    /// The number of open groups.
    depth: usize,
}

impl<'a> Translator<'a> {
    /// Copies a repetition operator, if one comes next.
    fn repetition(&mut self) -> Result<bool> {
        let len = match self.rest.as_bytes()[0] {
            b'*' | b'+' | b'?' => 1,
            b'{' => match counted_repetition(self.rest) {
                Some((len, ..=MOST_REPEATS)) => len,
                Some(_) => return Err(format!("a repetition count is over {MOST_REPEATS}")),
                None => return Ok(false),
            },
            _ => return Ok(false),
        };
        let (operator, rest) =
            self.rest.split_at(len + usize::from(self.rest[len..].starts_with('?')));
        self.out += operator;
        self.rest = rest;
        Ok(true)
    }

    fn atom(&mut self) -> Result<()> {
        const ESCAPES: [(&str, &str); 5] = [
            (r"\b", r"(?-u:\b)"),
            (r"\B", r"(?-u:\B)"),
            (r"\A", r"\A"),
            (r"\z", r"\z"),
            (r"\C", "(?s-u:.)"),
        ];
        if let Some((_, meaning)) = ESCAPES.iter().find(|(escape, _)| self.eat(escape)) {
            self.out += meaning;
        } else if self.eat(r"\Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            quoted.chars().for_each(|c| self.literal(c.into()));
            self.rest = rest;
        } else if self.eat("(") {
            self.group()?;
        } else if self.eat(")") {
            self.depth = self.depth.checked_sub(1).ok_or("a `)` has no `(`")?;
            self.out += ")";
        } else if self.eat("[") {
            self.brackets()?;
        } else if let Some(operator) =
            ["|", "^", "$", "."].iter().find(|operator| self.eat(operator))
        {
            self.out += operator;
        } else if !self.named_class()? {
            let code = self.character()?;
            self.literal(code);
        }
        Ok(())
    }

    fn group(&mut self) -> Result<()> {
        if ["?=", "?!", "?<=", "?<!"].iter().any(|opening| self.rest.starts_with(opening)) {
            return Err("RE2 has no look-ahead or look-behind".into());
        }
        if self.eat("?P<") || self.eat("?<") {
            let name = self.until(">").ok_or("a group's name is missing its `>`")?;
            if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
                return Err(format!("{name:?} is not a name for a group"));
            }
        } else if self.eat("?") {
            return self.flags();
        }
        self.depth += 1;
        self.out += "(";
        Ok(())
    }

    /// The rest of `(?i-s)` or `(?i-s:`. RE2 lets a flag come twice.
    fn flags(&mut self) -> Result<()> {
        const FLAGS: &str = "imsU";
        let end = self.rest.find([':', ')']).ok_or("a `(` is missing its `)`")?;
        let (flags, rest) = self.rest.split_at(end);
        let (on, off) = flags.split_once('-').unwrap_or((flags, ""));
        if flags.ends_with('-') || !on.chars().chain(off.chars()).all(|flag| FLAGS.contains(flag)) {
            return Err(format!("{flags:?} are not flags; RE2 has i, m, s and U"));
        }
        let on: String =
            FLAGS.chars().filter(|&flag| on.contains(flag) && !off.contains(flag)).collect();
        let off: String = FLAGS.chars().filter(|&flag| off.contains(flag)).collect();
        let minus = if off.is_empty() { "" } else { "-" };
        // Unicode mode is on already; naming it keeps the list from being empty.
        self.out += &format!("(?u{on}{minus}{off}{}", &rest[..1]);
        self.depth += usize::from(rest.starts_with(':'));
        self.rest = &rest[1..];
        Ok(())
    }

    fn brackets(&mut self) -> Result<()> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out += opening;
        // A `]` that comes first is a member.
        loop {
            if self.rest.is_empty() {
                return Err("a `[` is missing its `]`".into());
            }
            if !self.posix_class()? && !self.named_class()? {
                let low = self.character()?;
                self.literal(low);
                if self.rest != "-" && !self.rest.starts_with("-]") && self.eat("-") {
                    let high = self.character()?;
                    self.out += "-";
                    self.literal(high);
                }
            }
            if self.eat("]") {
                self.out += "]";
                return Ok(());
            }
        }
    }

    /// Translates `[:alpha:]` or the like, if it comes next.
    fn posix_class(&mut self) -> Result<bool> {
        let found = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]"));
        let Some((name, rest)) = found else { return Ok(false) };
        if !POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)) {
            return Err(format!("there is no class [:{name}:]"));
        }
        self.out += &format!("[[:{name}:]]");
        self.rest = rest;
        Ok(true)
    }

    /// Translates `\d`, `\pL` or the like, if it comes next.
    fn named_class(&mut self) -> Result<bool> {
        let &[b'\\', letter, ..] = self.rest.as_bytes() else { return Ok(false) };
        if !b"dswpDSWP".contains(&letter) {
            return Ok(false);
        }
        self.rest = &self.rest[2..];
        let (members, negated) = match letter.to_ascii_lowercase() {
            b'd' => ("0-9".into(), false),
            b's' => (r"\t\n\f\r ".into(), false),
            b'w' => ("0-9A-Za-z_".into(), false),
            _ => self.unicode_class()?,
        };
        let caret = if negated != letter.is_ascii_uppercase() { "^" } else { "" };
        self.out += &format!("[{caret}{members}]");
        Ok(true)
    }

    /// The members of the class whose name follows `\p`, and whether the name negates it.
    fn unicode_class(&mut self) -> Result<(String, bool)> {
        let given = match self.next().ok_or(r"a `\p` is missing its name")? {
            '{' => self.until("}").ok_or(r"a `\p{` is missing its `}`")?.to_owned(),
            letter => letter.to_string(),
        };
        let name = given.strip_prefix('^').unwrap_or(&given);
        let members = match name {
            "Any" => r"\p{Any}".into(),
            // RE2 leaves out the unassigned code points, and no UTF-8 holds a surrogate.
            "C" => r"\p{Cc}\p{Cf}\p{Co}".into(),
            "Cs" => r"\P{Any}".into(),
            _ if !name.chars().all(|c| c.is_ascii_alphabetic() || c == '_') => {
                return Err(format!("{name:?} is neither a Unicode category nor a script"));
            }
            _ if name.len() <= 2 && name != "Yi" => format!(r"\p{{gc={name}}}"),
            _ => format!(r"\p{{sc={name}}}"),
        };
        Ok((members, given.starts_with('^')))
    }

    /// The code point of a plain or escaped character.
    fn character(&mut self) -> Result<u32> {
        let escaped = self.eat("\\");
        let start = self.rest;
        let c = self.next().ok_or("it ends in the middle of an escape")?;
        let octal_digits =
            start.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        let code = match c {
            _ if !escaped || (c.is_ascii() && !c.is_ascii_alphanumeric()) => Some(c.into()),
            // One digit other than 0 would be a back-reference.
            _ if c == '0' || octal_digits > 1 => {
                self.rest = &start[octal_digits..];
                number(&start[..octal_digits], 8)
            }
            'x' if self.eat("{") => self.until("}").and_then(|digits| number(digits, 16)),
            'x' => self.rest.split_at_checked(2).and_then(|(digits, rest)| {
                self.rest = rest;
                number(digits, 16)
            }),
            // These are the control characters from 7 on.
            _ => "a_tnvfr".find(c).map(|position| 7 + position as u32),
        };
        code.ok_or_else(|| format!(r"the escape `\{c}` is unknown or malformed"))
    }

    fn literal(&mut self, code: u32) {
        self.out += &format!(r"\x{{{code:x}}}");
    }

    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(before)
    }
}

/// The length and the largest count of a leading `{n}`, `{n,}` or `{n,m}`. Other braces are plain text.
fn counted_repetition(text: &str) -> Option<(usize, u32)> {
    let end = text[1..].find(|c: char| !c.is_ascii_digit() && c != ',')? + 1;
    let count =
        |digits: &str| number(digits, 10).filter(|_| digits == "0" || !digits.starts_with('0'));
    let most = match text[1..end].split_once(',') {
        None => count(&text[1..end])?,
        Some((least, "")) => count(least)?,
        Some((least, most)) => count(least)?.max(count(most)?),
    };
    text[end..].starts_with('}').then_some((end + 1, most))
}

fn number(digits: &str, radix: u32) -> Option<u32> {
    u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}
