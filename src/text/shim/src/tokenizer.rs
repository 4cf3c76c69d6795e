//! Hugging Face's tokenizer, and a way to keep what users type from becoming control tokens.

use std::sync::OnceLock;

use serde_json::Value;
use tokenizers::models::bpe::BPE;
use tokenizers::{
    DecoderWrapper, Model, NormalizerWrapper, OffsetType, PostProcessorWrapper, PreTokenizer,
    PreTokenizerWrapper, Result, TokenizerImpl,
};

use crate::schema::Grammars;

/// A noncharacter, which Unicode keeps for such uses. Put into the name of a special token, it
/// stops that from matching. It is taken out again before the text is split into words.
const GUARD: char = '\u{fdd0}';

type BpeTokenizer = TokenizerImpl<
    BPE,
    NormalizerWrapper,
    PreTokenizerWrapper,
    PostProcessorWrapper,
    DecoderWrapper,
>;

pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    grammars: OnceLock<std::result::Result<Grammars, String>>,
}

impl Tokenizer {
    pub fn new(json: &str) -> Result<Self> {
        // The general reader makes two trees of the whole vocabulary, just to learn its kind.
        let mut inner: tokenizers::Tokenizer = match serde_json::from_str::<BpeTokenizer>(json) {
            Ok(bpe) => bpe.into(),
            Err(_) => json.parse()?,
        };
        inner.with_padding(None).with_truncation(None)?;
        Ok(Self { inner, grammars: OnceLock::new() })
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.inner.encode_fast(text, true)?.get_ids().to_vec())
    }

    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.inner.decode(tokens, true)
    }

    pub fn has_token(&self, token: u32) -> bool {
        self.inner.id_to_token(token).is_some()
    }

    /// Has `encode_guarded` take all the strings in a value as plain text.
    pub fn guard(&self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.guard(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.guard(field)),
            Value::String(text) => {
                let added = self.inner.get_added_vocabulary().get_added_tokens_decoder();
                for name in added.values().filter(|token| token.special).map(|token| &token.content)
                {
                    if let Some((second, _)) = name.char_indices().nth(1)
                        && text.contains(name)
                    {
                        let (first, rest) = name.split_at(second);
                        *text = text.replace(name, &format!("{first}{GUARD}{rest}"));
                    }
                }
            }
            _ => {}
        }
    }

    /// The tokenizer's own steps, without adding special tokens, and with the guards removed once
    /// the special tokens have been found.
    pub fn encode_guarded(&self, text: &str) -> Result<Vec<u32>> {
        let added = self.inner.get_added_vocabulary();
        let mut pieces = added.extract_and_normalize(self.inner.get_normalizer(), text);
        pieces.normalize(|piece| {
            if piece.get().contains(GUARD) {
                piece.filter(|character| character != GUARD);
            }
            Ok(())
        })?;
        if let Some(splitter) = self.inner.get_pre_tokenizer() {
            splitter.pre_tokenize(&mut pieces)?;
        }
        pieces.tokenize(|word| self.inner.get_model().tokenize(word.get()))?;
        Ok(pieces.into_encoding(None, 0, OffsetType::None)?.get_ids().to_vec())
    }

    /// Their trie of all tokens is slow to build, so it waits for the first schema.
    pub fn grammars(&self) -> Result<&Grammars> {
        let build = || Grammars::new(&self.inner).map_err(|error| error.to_string());
        Ok(self.grammars.get_or_init(build).as_ref().map_err(String::as_str)?)
    }
}
