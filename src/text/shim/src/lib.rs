//! The functions that `src/text/shim.h` declares, and whose contracts it gives.

mod schema;
mod template;
mod tokenizer;

use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::{ptr, slice};

use schema::Constraint;
use tokenizer::Tokenizer;
use tokenizers::Result;

#[repr(C)]
struct Slice<T> {
    data: *const T,
    size: usize,
}

impl<T> Slice<T> {
    fn get(&self) -> &[T] {
        // SAFETY: The caller keeps the elements alive during its call.
        if self.size == 0 { &[] } else { unsafe { slice::from_raw_parts(self.data, self.size) } }
    }
}

impl Slice<u8> {
    fn text(&self) -> Result<&str> {
        str::from_utf8(self.get())
            .map_err(|error| format!("byte {} is not UTF-8", error.valid_up_to() + 1).into())
    }
}

#[repr(C)]
struct Reply {
    data: *mut u8,
    size: usize,
    is_error: bool,
}

impl Drop for Reply {
    fn drop(&mut self) {
        // SAFETY: Only `reply` makes one, from a box.
        drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(self.data, self.size)) });
    }
}

/// The work's bytes, or the message of its error or panic.
fn reply(work: impl FnOnce() -> Result<Vec<u8>>) -> Reply {
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| panic::set_hook(Box::new(|_| {})));
    let result = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        Err(owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic").into())
    });
    let is_error = result.is_err();
    let bytes = result.unwrap_or_else(|error| error.to_string().into_bytes());
    let bytes = Box::into_raw(bytes.into_boxed_slice());
    Reply { data: bytes.cast(), size: bytes.len(), is_error }
}

fn bytes_of(tokens: Vec<u32>) -> Vec<u8> {
    tokens.into_iter().flat_map(u32::to_ne_bytes).collect()
}

extern "C" fn free<T>(_: T) {}

extern "C" fn decode_file(bytes: Slice<u8>) -> Reply {
    reply(|| match encoding_rs::UTF_8.decode(bytes.get()) {
        (text, _, false) => Ok(text.into_owned().into_bytes()),
        (_, encoding, true) => Err(format!("it is not text in {}", encoding.name()).into()),
    })
}

extern "C" fn new_tokenizer(json: Slice<u8>, made: &mut Option<Box<Tokenizer>>) -> Reply {
    reply(|| {
        *made = Some(Box::new(Tokenizer::new(json.text()?)?));
        Ok(Vec::new())
    })
}

extern "C" fn encode(tokenizer: &Tokenizer, text: Slice<u8>) -> Reply {
    reply(|| tokenizer.encode(text.text()?).map(bytes_of))
}

extern "C" fn encode_chat(tokenizer: &Tokenizer, source: Slice<u8>, variables: Slice<u8>) -> Reply {
    reply(|| {
        let mut variables: serde_json::Value = serde_json::from_str(variables.text()?)?;
        tokenizer.guard(&mut variables["messages"]);
        tokenizer.encode_guarded(&template::render(source.text()?, &variables)?).map(bytes_of)
    })
}

extern "C" fn decode(tokenizer: &Tokenizer, tokens: Slice<u32>) -> Reply {
    reply(|| tokenizer.decode(tokens.get()).map(String::into_bytes))
}

extern "C" fn has_token(tokenizer: &Tokenizer, token: u32) -> bool {
    tokenizer.has_token(token)
}

extern "C" fn new_constraint(
    tokenizer: &Tokenizer,
    schema: Slice<u8>,
    end_tokens: Slice<u32>,
    made: &mut Option<Box<Constraint>>,
) -> Reply {
    reply(|| {
        *made = Some(Box::new(tokenizer.grammars()?.constraint(schema.text()?, end_tokens.get())?));
        Ok(Vec::new())
    })
}

unsafe extern "C" fn mask(constraint: &mut Constraint, logits: *mut f32, count: usize) -> Reply {
    // SAFETY: The caller lends these logits, of which there is at least one.
    let logits = unsafe { slice::from_raw_parts_mut(logits, count) };
    reply(|| constraint.mask(logits).map(|()| Vec::new()))
}

extern "C" fn advance(constraint: &mut Constraint, token: u32, is_complete: &mut bool) -> Reply {
    reply(|| {
        *is_complete = constraint.advance(token)?;
        Ok(Vec::new())
    })
}

type Out<'a, T> = &'a mut Option<Box<T>>;

#[repr(C)]
struct Functions {
    free_reply: extern "C" fn(Reply),
    decode_file: extern "C" fn(Slice<u8>) -> Reply,
    new_tokenizer: extern "C" fn(Slice<u8>, Out<Tokenizer>) -> Reply,
    free_tokenizer: extern "C" fn(Box<Tokenizer>),
    encode: extern "C" fn(&Tokenizer, Slice<u8>) -> Reply,
    encode_chat: extern "C" fn(&Tokenizer, Slice<u8>, Slice<u8>) -> Reply,
    decode: extern "C" fn(&Tokenizer, Slice<u32>) -> Reply,
    has_token: extern "C" fn(&Tokenizer, u32) -> bool,
    new_constraint: extern "C" fn(&Tokenizer, Slice<u8>, Slice<u32>, Out<Constraint>) -> Reply,
    free_constraint: extern "C" fn(Box<Constraint>),
    mask: unsafe extern "C" fn(&mut Constraint, *mut f32, usize) -> Reply,
    advance: extern "C" fn(&mut Constraint, u32, &mut bool) -> Reply,
}

#[unsafe(export_name = "text_shim_functions")]
static FUNCTIONS: Functions = Functions {
    free_reply: free,
    decode_file,
    new_tokenizer,
    free_tokenizer: free,
    encode,
    encode_chat,
    decode,
    has_token,
    new_constraint,
    free_constraint: free,
    mask,
    advance,
};
