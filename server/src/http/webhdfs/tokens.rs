//! The operations on delegation tokens.

use axum::response::IntoResponse;
use serde_json::json;
use skep_model::error;

use super::{Answer, Call, reply};
use crate::auth::Authenticator;

impl Call {
    /// A token must not be able to outlive itself.
    fn authenticator(&self) -> Answer<&Authenticator> {
        if self.text("delegation").is_some() {
            return Err(error!(
                Permission,
                "A delegation token cannot get, renew or cancel tokens"
            )
            .into());
        }
        Ok(&self.service.authenticator)
    }

    pub async fn issue_token(&self) -> Answer {
        let kind = if self.is_encrypted { "SWEBHDFS delegation" } else { "WEBHDFS delegation" };
        let renewer = self.text("renewer").unwrap_or(&self.user);
        let token = self.authenticator()?.issue_token(&self.user, renewer, kind).await?;
        reply(json!({"Token": {"urlString": token}}))
    }

    pub async fn renew_token(&self) -> Answer {
        let expires =
            self.authenticator()?.renew_token(&self.user, self.required("token")?).await?;
        reply(json!({"long": expires}))
    }

    pub async fn cancel_token(&self) -> Answer {
        let cancelled = self.authenticator()?.cancel_token(&self.user, self.required("token")?);
        Ok(cancelled.await?.into_response())
    }
}
