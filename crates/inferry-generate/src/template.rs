//! Chat templates, rendered as transformers renders them.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io;

use inferry_source::{Store, TokenizerConfig, error};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, ErrorKind, Value};
use serde::Serialize;
use serde_json::ser::{Formatter, PrettyFormatter, Serializer};

use crate::{Message, Result};

const FILE: &str = "chat_template.jinja";
const NAME: &str = "chat template";

/// The longest template, in bytes. Published ones have under 20,000.
const LONGEST: usize = 1 << 20;

/// The instructions that a template may take, and how many more for each message and each byte of one.
const FUEL: u64 = 1_000_000;
const FUEL_PER_MESSAGE: u64 = 10_000;
const FUEL_PER_BYTE: u64 = 16;

/// The bytes that it may write, and how many more for each byte of the messages.
const ROOM: usize = 1 << 20;
const ROOM_PER_BYTE: usize = 8;

pub(crate) struct Template {
    jinja: Environment<'static>,
    /// Such as `bos_token`.
    special_tokens: BTreeMap<String, String>,
}

impl Template {
    /// The model's template, if it has one.
    pub(crate) fn read(store: &Store, config: &TokenizerConfig) -> Result<Option<Template>> {
        let text = match store.shows(FILE)? {
            true => store.text(FILE)?,
            false => config.chat_template().map(String::from),
        };
        let template = text.map(|text| Template::new(&text, config.named_tokens()));
        template.transpose().map_err(|error| error.within(store))
    }

    fn new(text: &str, special_tokens: BTreeMap<String, String>) -> Result<Template> {
        if text.len() > LONGEST {
            return Err(error::invalid(format!("the {NAME} has over {LONGEST} bytes")));
        }
        let mut jinja = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
        jinja.set_syntax(syntax.expect("the delimiters are the usual ones"));
        jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        jinja.add_filter("tojson", to_json);
        jinja.add_function("strftime_now", strftime_now);
        jinja.add_function("raise_exception", |message: String| Err::<(), _>(fault(message)));
        // Jinja reads every line ending as a line feed.
        let text = without_generation_tags(&text.replace("\r\n", "\n").replace('\r', "\n"));
        jinja.add_template_owned(NAME, text).map_err(|why| error::invalid(why.to_string()))?;
        Ok(Template { jinja, special_tokens })
    }

    /// The text that has the model answer as the assistant.
    pub(crate) fn render(&self, messages: &[Message]) -> Result<String> {
        let bytes: usize = messages.iter().map(|it| it.role.len() + it.content.len() + 64).sum();
        let mut jinja = self.jinja.clone();
        jinja.set_fuel(Some(
            FUEL + FUEL_PER_MESSAGE * messages.len() as u64 + FUEL_PER_BYTE * bytes as u64,
        ));
        let tokens = self.special_tokens.iter().map(|(role, text)| (&**role, Value::from(&**text)));
        let context = Value::from_pairs(tokens.chain([
            ("messages", Value::from(Serde(messages))),
            ("add_generation_prompt", true.into()),
            ("tools", ().into()),
            ("documents", ().into()),
        ]));
        let mut out = Limited { bytes: Vec::new(), room: ROOM + ROOM_PER_BYTE * bytes };
        let template = jinja.get_template(NAME).expect("it was added");
        match template.render_captured_to(context, &mut out) {
            Ok(_) => Ok(String::from_utf8(out.bytes).expect("a template writes text")),
            Err(why) => Err(error::bad_input(match why.kind() {
                ErrorKind::OutOfFuel => format!("the {NAME} takes too many steps"),
                ErrorKind::WriteFailure => format!("the {NAME} writes over {} bytes", out.room),
                _ => format!("the {NAME} refuses these messages: {why}"),
            })),
        }
    }
}

/// `{% generation %}` only marks the assistant's text for training, so it becomes a block that does nothing.
fn without_generation_tags(text: &str) -> String {
    let plain = text.split("{%").enumerate().map(|(index, part)| {
        let tag = part.split_once("%}").filter(|_| index > 0);
        match tag.map(|(tag, _)| tag.trim_matches(['-', '+']).trim()) {
            Some("generation") => part.replacen("generation", "if true", 1),
            Some("endgeneration") => part.replacen("endgeneration", "endif", 1),
            _ => part.into(),
        }
    });
    Vec::from_iter(plain).join("{%")
}

fn fault(message: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, message.to_string())
}

fn strftime_now(format: &str) -> std::result::Result<String, minijinja::Error> {
    let mut text = String::new();
    let written = write!(text, "{}", chrono::Local::now().format(format));
    written.map(|()| text).map_err(|_| fault(format!("{format:?} is not a format for a time")))
}

/// Python's `json.dumps`, which escapes nothing for HTML.
fn to_json(value: &Value, arguments: Kwargs) -> std::result::Result<String, minijinja::Error> {
    let indent = arguments.get::<Option<u8>>("indent")?.map(|width| vec![b' '; width.into()]);
    if arguments.get::<Option<bool>>("ensure_ascii")? == Some(true) {
        return Err(fault("tojson cannot apply ensure_ascii"));
    }
    arguments.assert_all_used()?;
    let mut out = Limited { bytes: Vec::new(), room: 64 * ROOM };
    let written = match &indent {
        Some(indent) => value.serialize(&mut Serializer::with_formatter(
            &mut out,
            PrettyFormatter::with_indent(indent),
        )),
        None => value.serialize(&mut Serializer::with_formatter(&mut out, Spaced)),
    };
    written.map_err(fault)?;
    String::from_utf8(out.bytes).map_err(fault)
}

/// JSON on one line, with a space after each comma and colon.
struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}

struct Limited {
    bytes: Vec<u8>,
    room: usize,
}

impl io::Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > self.room {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(template: &str, content: &str) -> Result<String> {
        let tokens = [("bos_token".into(), "<s>".into())].into();
        Template::new(template, tokens)?.render(&[Message::user(content)])
    }

    #[test]
    fn templates_give_what_jinja_gives() -> Result<()> {
        let cases = [
            ("{{ bos_token }}{{ eos_token }}{{ tools is none }}", "<s>True"),
            (
                "  {% for m in messages %}\r\n{{ m.role.title() }}\r\n  {% break %}{% endfor %}\n",
                "User\n",
            ),
            (
                "{% generation %}\n{{ messages[0]['content'].strip() }}{%- endgeneration -%} !",
                "<é>!",
            ),
            ("{{ messages | tojson }}", r#"[{"role": "user", "content": " <é> "}]"#),
            ("{{ [1, {'a': 2}] | tojson(indent=1) }}", "[\n 1,\n {\n  \"a\": 2\n }\n]"),
            ("{{ strftime_now('%Y') | length }}{{ messages[::-1][0].role[:2] }}", "4us"),
        ];
        for (template, expected) in cases {
            assert_eq!(render(template, " <é> ")?, expected, "{template}");
        }
        Ok(())
    }

    #[test]
    fn a_message_stays_text() -> Result<()> {
        let content = "{{ bos_token }}{% for x in range(9) %}{{ raise_exception('no') }}";
        assert_eq!(render("{{ messages[0].content }}", content)?, content);
        Ok(())
    }

    #[test]
    fn a_template_that_runs_away_is_stopped() {
        let cases = [
            (
                "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
                "steps",
            ),
            ("{% set x = 'a' * 9999 %}{% for a in range(9999) %}{{ x }}{% endfor %}", NAME),
            (
                "{% set n = namespace(x='ab') %}{% for a in range(28) %}{% set n.x = n.x ~ n.x %}{% endfor %}",
                NAME,
            ),
            ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
            ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ];
        for (template, cause) in cases {
            let message = render(template, "").expect_err(template).to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
