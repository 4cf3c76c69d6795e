//! Keeps an answer to a JSON schema, with llguidance.

use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory, token_bytes_from_tokenizer_json};
use serde_json::{Value, json};
use tokenizers::Result;

/// What all the schemas for one tokenizer share.
pub struct Grammars(ParserFactory);

impl Grammars {
    pub fn new(tokenizer: &tokenizers::Tokenizer) -> Result<Self> {
        let added = tokenizer.get_added_tokens_decoder().into_iter().map(
            |(id, token)| json!({"id": id, "content": token.content, "special": token.special}),
        );
        let mut bytes = token_bytes_from_tokenizer_json(&json!({
            "decoder": tokenizer.get_decoder(),
            "added_tokens": Value::from_iter(added),
            "model": {"vocab": tokenizer.get_vocab(false)},
        }))
        .map_err(|error| format!("the tokenizer must be one that works on bytes ({error})"))?;
        // A model may have any number of end tokens, so llguidance gets a made-up one.
        let end = u32::try_from(bytes.len())?;
        bytes.push([&[TokTrie::SPECIAL_TOKEN_MARKER], b"<end>".as_slice()].concat());
        let trie = TokTrie::from(&TokRxInfo::new(end + 1, end), &bytes);
        let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut factory = ParserFactory::new_simple(&tokens)?;
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Self(factory))
    }

    pub fn constraint(&self, schema: &str, end_tokens: &[u32]) -> Result<Constraint> {
        let mut schema = match serde_json::from_str(schema)? {
            Value::Object(fields) => fields,
            Value::Bool(true) => serde_json::Map::new(),
            _ => return Err("it must be a JSON object".into()),
        };
        // Where a small model may put any white space, it often never stops.
        schema.entry("x-guidance").or_insert(
            json!({"whitespace_flexible": false, "item_separator": ", ", "key_separator": ": "}),
        );
        let parser = self.0.create_parser(TopLevelGrammar::from_json_schema(schema.into()))?;
        Ok(Constraint {
            matcher: Matcher::new(Ok(parser)),
            made_up_end: self.0.tok_env().tok_trie().eos_token() as usize,
            end_tokens: end_tokens.to_vec(),
        })
    }
}

/// Follows one answer.
pub struct Constraint {
    matcher: Matcher,
    /// It follows the tokenizer's last token, where a model may have logits for padding.
    made_up_end: usize,
    end_tokens: Vec<u32>,
}

impl Constraint {
    pub fn mask(&mut self, logits: &mut [f32]) -> Result<()> {
        let mut allowed = self.matcher.compute_mask_or_eos()?;
        let may_end = allowed.get(self.made_up_end);
        allowed.set(self.made_up_end, false);
        allowed.resize(logits.len().max(allowed.len()));
        for &token in self.end_tokens.iter().filter(|&&token| (token as usize) < logits.len()) {
            allowed.set(token as usize, may_end);
        }
        for (logits, word) in logits.chunks_mut(32).zip(allowed.as_slice()) {
            for (bit, logit) in logits.iter_mut().enumerate() {
                *logit = if (word >> bit) & 1 == 1 { *logit } else { f32::NEG_INFINITY };
            }
        }
        Ok(())
    }

    /// Whether the answer is complete with this token.
    pub fn advance(&mut self, token: u32) -> Result<bool> {
        if self.end_tokens.contains(&token) {
            return Ok(true);
        }
        self.matcher.consume_token(token)?;
        Ok(self.matcher.is_stopped())
    }
}
