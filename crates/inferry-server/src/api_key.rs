//! The key that callers must show.

use axum::http::{HeaderMap, header};
use subtle::ConstantTimeEq;

use crate::Error;
use crate::refusal::{Cause, Result};

pub(crate) struct ApiKey(String);

impl ApiKey {
    pub(crate) fn new(key: String) -> std::result::Result<ApiKey, Error> {
        let fits_a_header = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
        if fits_a_header { Ok(ApiKey(key)) } else { Err(Error::ApiKey) }
    }

    /// The time that this takes does not tell how much of a wrong key is right.
    pub(crate) fn check(&self, headers: &HeaderMap) -> Result<()> {
        let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        match value.and_then(|value| value.split_once(' ')) {
            Some((scheme, key))
                if scheme.eq_ignore_ascii_case("bearer")
                    && key.trim().as_bytes().ct_eq(self.0.as_bytes()).into() =>
            {
                Ok(())
            }
            _ => Err(Cause::Unauthorized
                .because("send this server's API key as \"Authorization: Bearer KEY\"")),
        }
    }
}
