//! Protobuf's text format.

use inferry_proto::Message;
use prost_reflect::text_format::FormatOptions;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};

use crate::Result;
use crate::error::invalid;

/// The parser recurses without a limit of its own. This is the binary decoder's.
const MAX_DEPTH: usize = 100;

/// The names and types of one message's fields.
pub(crate) struct Schema(MessageDescriptor);

impl Schema {
    /// The message called `name` in a generated `FileDescriptorSet`.
    pub(crate) fn new(descriptors: &[u8], name: &str) -> Schema {
        let pool = DescriptorPool::decode(descriptors).expect("the generated schema decodes");
        Schema(pool.get_message_by_name(name).expect("the schema has the message"))
    }

    /// Parses UTF-8 text. An error gives the line on which its outermost message starts.
    pub(crate) fn parse<M: Message + Default>(&self, bytes: &[u8]) -> Result<M> {
        let text = str::from_utf8(bytes).map_err(|error| invalid!("{error}"))?;
        let text = text.trim_start_matches('\u{feff}');
        let Outline { depth, blocks } = Outline::of(text.as_bytes());
        if depth > MAX_DEPTH {
            return Err(invalid!("its messages are nested more than {MAX_DEPTH} deep"));
        }
        let parse = |text| DynamicMessage::parse_text_format(self.0.clone(), text);
        let message = parse(text).map_err(|error| {
            // The parser's error has no position, so find the longest start that is sound.
            let sound = blocks.partition_point(|block| parse(&text[..block.end]).is_ok());
            match blocks.get(sound) {
                Some(block) => invalid!("entry {} at line {}: {error}", sound + 1, block.line),
                None => invalid!("{error}"),
            }
        })?;
        message.transcode_to().map_err(|error| invalid!("{error}"))
    }

    /// Writes a message with a field on each line.
    pub(crate) fn print(&self, message: &impl Message) -> String {
        self.reflect(message).to_text_format_with_options(&FormatOptions::new().pretty(true))
    }

    /// A message whose fields can be listed.
    pub(crate) fn reflect(&self, message: &impl Message) -> DynamicMessage {
        let mut dynamic = DynamicMessage::new(self.0.clone());
        dynamic.transcode_from(message).expect("the schema describes the message");
        dynamic
    }
}

/// What the brackets of a text show, outside its strings and comments.
pub(crate) struct Outline {
    depth: usize,
    /// The outermost messages.
    pub(crate) blocks: Vec<Block>,
}

pub(crate) struct Block {
    /// Where it opens, counted from 1.
    pub(crate) line: usize,
    /// Where the name of its field starts.
    pub(crate) field: usize,
    end: usize,
}

impl Outline {
    pub(crate) fn of(text: &[u8]) -> Outline {
        let mut outline = Outline { depth: 0, blocks: Vec::new() };
        let (mut depth, mut lists, mut line, mut field) = (0_usize, 0_usize, 1, 0);
        let mut bytes = text.iter().copied().enumerate();
        while let Some((at, byte)) = bytes.next() {
            match byte {
                b'\n' => line += 1,
                b'{' | b'<' => {
                    if depth == 0 {
                        outline.blocks.push(Block { line, field, end: text.len() });
                    }
                    depth += 1;
                }
                b'}' | b'>' if depth > 0 => {
                    depth -= 1;
                    if let (0, Some(block)) = (depth, outline.blocks.last_mut()) {
                        block.end = at + 1;
                    }
                }
                b'[' => lists += 1,
                b']' => lists = lists.saturating_sub(1),
                b'#' => line += bytes.find(|&(_, next)| next == b'\n').iter().len(),
                b'"' | b'\'' => {
                    while let Some((_, next)) = bytes.next().filter(|&(_, next)| next != byte) {
                        if next == b'\\' {
                            bytes.next();
                        }
                    }
                }
                b'a'..=b'z'
                    if depth == 0 && !text[..at].last().is_some_and(u8::is_ascii_lowercase) =>
                {
                    field = at;
                }
                _ => {}
            }
            outline.depth = outline.depth.max(depth + lists);
        }
        outline
    }
}
