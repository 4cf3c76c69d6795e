//! Renders chat templates as transformers' `apply_chat_template` does.

mod to_json;

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::ptr;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind, Value};
use regex::Regex;
use tokenizers::Result;

/// Instructions. A template comes with the model, and must not be able to loop for ever.
const FUEL: u64 = 100_000_000;

pub fn render(source: &str, variables: &serde_json::Value) -> Result<String> {
    // The tag `generation` only marks answers for training. A `with` has its scope and white space.
    let source = Regex::new(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})")?
        .replace_all(source, "${1}with${2}");
    let mut jinja = Environment::new();
    jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    jinja.set_fuel(Some(FUEL));
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    jinja.add_filter("tojson", to_json::filter);
    jinja.add_function("raise_exception", |message: String| Err::<Value, _>(failure(message)));
    jinja.add_function("strftime_now", strftime_now);
    Ok(jinja.render_named_str("chat_template", &source, Serde(variables))?)
}

fn failure(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

fn strftime_now(format: &str) -> std::result::Result<String, Error> {
    let format = CString::new(format).map_err(failure)?;
    let mut text = [0u8; 1024];
    let mut local = MaybeUninit::zeroed();
    // SAFETY: Each pointer is to a live value of its type, and `text` has the size that is given.
    let length = unsafe {
        libc::localtime_r(&libc::time(ptr::null_mut()), local.as_mut_ptr());
        libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), local.as_ptr())
    };
    Ok(String::from_utf8_lossy(&text[..length]).into_owned())
}
