//! The special tokens around a text or a pair, and the token types of each part.

use tokenizers::pipeline::Template;
use tokenizers::{Encoding, Token};

use super::class::Class;
use super::config::TokenizerConfig;
use crate::{Result, error};

pub(super) struct Frame {
    single: Template,
    pair: Template,
    /// A model that is given no token types takes them for zeros.
    gives_token_types: bool,
}

/// The roles of the special tokens before a text, between two and after the last; and the token
/// type of a second text.
type Layout = (&'static [&'static str], &'static [&'static str], &'static [&'static str], u8);

impl Frame {
    pub(super) fn new(
        tokenizer: &tokenizers::Tokenizer,
        class: Class,
        config: &TokenizerConfig,
    ) -> Result<Frame> {
        let gives_token_types = match &config.model_input_names {
            Some(names) => names.iter().any(|name| name == "token_type_ids"),
            None => class.gives_token_types(),
        };
        let Some((before, between, after, second_type)) = layout(class, config) else {
            let own = tokenizer.get_post_processor();
            let (single, pair) = (own.single().clone(), own.pair().clone());
            return Ok(Frame { single, pair, gives_token_types });
        };
        let run = |roles: &[&str], token_type: u8| -> Result<Box<[(Token, u8)]>> {
            let typed = |role: &&str| {
                let token = config.token(role, class);
                let id = token.and_then(|token| tokenizer.token_to_id(&token.content));
                let id = id.ok_or_else(|| error::invalid(format!("its class needs a {role}")))?;
                Ok((id.into(), token_type))
            };
            roles.iter().map(typed).collect()
        };
        let single =
            Template { prefix: run(before, 0)?, suffix: run(after, 0)?, ..Template::default() };
        let pair = Template {
            infix: [run(after, 0)?, run(between, second_type)?].concat().into(),
            suffix: run(after, second_type)?,
            b_type_id: Some(second_type),
            ..single.clone()
        };
        Ok(Frame { single, pair, gives_token_types })
    }

    fn template(&self, is_pair: bool) -> &Template {
        if is_pair { &self.pair } else { &self.single }
    }

    /// How many special tokens there are.
    pub(super) fn len(&self, is_pair: bool) -> usize {
        self.template(is_pair).n_special()
    }

    pub(super) fn around(&self, first: &[Token], second: Option<&[Token]>) -> Encoding {
        let template = self.template(second.is_some());
        let mut tokens = template.prefix.to_vec();
        tokens.extend(first.iter().map(|&token| (token, template.a_type_id)));
        tokens.extend(&template.infix);
        let second_type = template.b_type_id.unwrap_or(0);
        tokens.extend(second.unwrap_or(&[]).iter().map(|&token| (token, second_type)));
        tokens.extend(&template.suffix);
        let (ids, types) = tokens.into_iter().unzip();
        Encoding::new(ids, self.gives_token_types.then_some(types), None)
    }
}

/// `None` where the class keeps the post-processor of `tokenizer.json`. A pair is framed as the
/// first text alone, then the tokens between, the second text and the closing tokens again.
fn layout(class: Class, config: &TokenizerConfig) -> Option<Layout> {
    use Class::*;
    const BOS: &[&str] = &["bos_token"];
    const EOS: &[&str] = &["eos_token"];
    const CLS: &[&str] = &["cls_token"];
    const SEP: &[&str] = &["sep_token"];
    let (adds_bos, adds_eos) = (config.switch("add_bos_token"), config.switch("add_eos_token"));
    Some(match class {
        Bert | DistilBert | DebertaV2 => (CLS, &[], SEP, 1),
        Deberta | MpNet | Roberta => (CLS, SEP, SEP, 0),
        Camembert | XlmRoberta => (BOS, EOS, EOS, 0),
        T5 => (&[], &[], EOS, 0),
        _ if class == GptNeoX || adds_bos.is_some() || adds_eos.is_some() => {
            let if_added = |adds, roles: &'static [&'static str]| {
                let exists = config.token(roles[0], class).is_some();
                if adds == Some(true) && exists { roles } else { &[] }
            };
            let (bos, eos) = (if_added(adds_bos, BOS), if_added(adds_eos, EOS));
            (bos, bos, eos, 1)
        }
        _ => return None,
    })
}
