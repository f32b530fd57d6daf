//! Answers and refusals as each family of clients expects them.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::json;

use crate::refusal::{Cause, Refusal, Result};

#[derive(Clone, Copy)]
pub(super) enum Dialect {
    Protocol,
    OpenAi,
    Tei,
}

pub(super) fn json(value: &impl Serialize) -> Response {
    let text = serde_json::to_vec(value).expect("answers have only strings as keys");
    ([(header::CONTENT_TYPE, "application/json")], text).into_response()
}

/// JSON would turn these into `null`.
pub(super) fn check_finite(values: impl IntoIterator<Item = f32>) -> Result<()> {
    match values.into_iter().find(|value| !value.is_finite()) {
        Some(value) => Err(Cause::Internal.because(format_args!("the model gave {value}"))),
        None => Ok(()),
    }
}

impl Dialect {
    pub(super) fn refuse(self, refusal: &Refusal) -> Response {
        let status = match (refusal.cause, self) {
            (Cause::BadRequest, Dialect::Tei) => StatusCode::UNPROCESSABLE_ENTITY,
            (Cause::BadRequest, _) => StatusCode::BAD_REQUEST,
            (Cause::NotFound, _) => StatusCode::NOT_FOUND,
            (Cause::Unauthorized, _) => StatusCode::UNAUTHORIZED,
            (Cause::Stalled | Cause::Abandoned, _) => StatusCode::REQUEST_TIMEOUT,
            (Cause::TooLarge | Cause::OutOfMemory, _) => StatusCode::PAYLOAD_TOO_LARGE,
            (Cause::Overloaded, Dialect::Protocol) => StatusCode::SERVICE_UNAVAILABLE,
            (Cause::Overloaded, _) => StatusCode::TOO_MANY_REQUESTS,
            (Cause::TimedOut, _) => StatusCode::GATEWAY_TIMEOUT,
            (Cause::Internal, _) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let challenge = (refusal.cause == Cause::Unauthorized)
            .then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status, challenge, json(&self.error(refusal))).into_response()
    }

    pub(super) fn error(self, Refusal { cause, message, .. }: &Refusal) -> serde_json::Value {
        let (openai_type, tei_type) = match cause {
            Cause::Overloaded => ("rate_limit_error", "Overloaded"),
            Cause::TimedOut | Cause::Internal => ("server_error", "Backend"),
            _ => ("invalid_request_error", "Validation"),
        };
        match self {
            Dialect::Protocol => json!({ "error": message }),
            Dialect::Tei => json!({ "error": message, "error_type": tei_type }),
            Dialect::OpenAi => json!({
                "error": { "message": message, "type": openai_type, "param": null, "code": cause.label() }
            }),
        }
    }
}
