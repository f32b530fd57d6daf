//! The text form of a signature.

use std::str::FromStr;

use inferry_tensor::DType;

use super::{Arity, AttrDefault, AttrSpec, Param, Signature};
use crate::error::invalid;
use crate::{Attr, AttrKind, IrError};

type Result<T> = std::result::Result<T, IrError>;

impl FromStr for Signature {
    type Err = IrError;

    fn from_str(text: &str) -> Result<Signature> {
        let mut parser = Parser { rest: text };
        let name = parser.word()?.to_owned();
        let inputs = parser.list("(", ")", Parser::param)?;
        parser.expect("->")?;
        let outputs = parser.list("(", ")", Parser::param)?;
        let attrs =
            if parser.at_end() { Vec::new() } else { parser.list("{", "}", Parser::attr)? };
        parser.finish(Signature { name, inputs, outputs, attrs })
    }
}

impl Attr {
    /// Reads a value of type `kind`, written as a default is in a [`Signature`].
    pub fn parse(kind: AttrKind, text: &str) -> Result<Attr> {
        let mut parser = Parser { rest: text };
        let value = parser.value(kind)?;
        parser.finish(value)
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn param(&mut self) -> Result<Param> {
        let name = self.word()?.to_owned();
        let arity = if self.eat("...") {
            self.word().map_or(Arity::Variadic, |attr| Arity::Counted(attr.into()))
        } else if self.eat("?") {
            Arity::Optional
        } else {
            Arity::One
        };
        Ok(Param { name, arity })
    }

    fn attr(&mut self) -> Result<AttrSpec> {
        let name = self.word()?.to_owned();
        self.expect(":")?;
        let kind = self.token("an attribute type", |word| {
            AttrKind::ALL.iter().copied().find(|kind| kind.name() == word)
        })?;
        let optional = self.eat("?");
        let implied = self.eat("implied");
        let default = if self.eat("=") {
            AttrDefault::Value(self.value(kind)?)
        } else if optional || implied {
            AttrDefault::Absent
        } else {
            AttrDefault::Required
        };
        Ok(AttrSpec { name, kind, default, implied })
    }

    fn value(&mut self, kind: AttrKind) -> Result<Attr> {
        Ok(match kind {
            AttrKind::Int => self.int()?.into(),
            AttrKind::Float => self.float()?.into(),
            AttrKind::String => self.string()?.into(),
            AttrKind::Type => self.dtype()?.into(),
            AttrKind::Ints => self.list("[", "]", Parser::int)?.into(),
            AttrKind::Floats => self.list("[", "]", Parser::float)?.into(),
            AttrKind::Strings => self.list("[", "]", Parser::string)?.into(),
            AttrKind::Types => self.list("[", "]", Parser::dtype)?.into(),
            _ => return Err(invalid!("a value of type {kind} cannot be written as text")),
        })
    }

    fn int(&mut self) -> Result<i64> {
        self.token("an integer", |word| {
            word.parse().or_else(|_| word.parse::<bool>().map(i64::from)).ok()
        })
    }

    fn float(&mut self) -> Result<f32> {
        self.token("a number", |word| word.parse().ok())
    }

    fn dtype(&mut self) -> Result<DType> {
        self.token("an element type", DType::from_name)
    }

    fn string(&mut self) -> Result<Vec<u8>> {
        self.expect("\"")?;
        let mut bytes = Vec::new();
        loop {
            let end =
                self.rest.find(['"', '\\']).ok_or_else(|| self.expected("a closing quote"))?;
            bytes.extend_from_slice(&self.rest.as_bytes()[..end]);
            self.rest = &self.rest[end..];
            let (byte, len) = match self.rest.as_bytes() {
                [b'"', ..] => return self.expect("\"").map(|()| bytes),
                [_, byte @ (b'"' | b'\\'), ..] => (Some(*byte), 2),
                [_, b'x', ..] => {
                    (self.rest.get(2..4).and_then(|hex| u8::from_str_radix(hex, 16).ok()), 4)
                }
                _ => (None, 0),
            };
            bytes.push(byte.ok_or_else(|| self.expected(r#"\", \\ or \xNN"#))?);
            self.rest = &self.rest[len..];
        }
    }

    fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        item: fn(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn word(&mut self) -> Result<&'a str> {
        self.span(
            "a name",
            |c| c.is_alphanumeric() || c == '_',
            |word| (!word.is_empty()).then_some(word),
        )
    }

    fn token<T>(&mut self, what: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        self.span(what, |c| c.is_alphanumeric() || "+-._".contains(c), read)
    }

    fn span<T>(
        &mut self,
        what: &str,
        belongs: fn(char) -> bool,
        read: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T> {
        let text = self.rest.trim_start();
        let (span, rest) = text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()));
        let value = read(span).ok_or_else(|| self.expected(what))?;
        self.rest = rest;
        Ok(value)
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.trim_start().strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, prefix: &str) -> Result<()> {
        if self.eat(prefix) { Ok(()) } else { Err(self.expected(&format!("`{prefix}`"))) }
    }

    fn at_end(&self) -> bool {
        self.rest.trim_start().is_empty()
    }

    fn finish<T>(&self, value: T) -> Result<T> {
        if self.at_end() { Ok(value) } else { Err(self.expected("nothing more")) }
    }

    fn expected(&self, what: &str) -> IrError {
        invalid!("expected {what} at {:?}", self.rest.trim_start())
    }
}
