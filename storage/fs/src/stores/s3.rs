//! A bucket of S3, or of a server that speaks its protocol.

use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::path::Path;
use object_store::{
    ClientOptions, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutPayload, RetryConfig,
    WriteMultipart,
};
use skep_model::{Error, Result, bail, error};

use super::{CONNECT_TIMEOUT, Object, SILENCE, Store, root_cause, variable};
use crate::ByteStream;
use crate::settings::{CredentialSource, S3Settings, SETTINGS_FILE};

/// Keeps a directory that has no files. Tables ignore it, as its name starts with a dot.
const DIRECTORY_MARKER: &str = ".skep-directory";
/// What EMR puts beside a directory.
const EMR_MARKER: &str = "_$folder$";
/// An upload has at most 10,000 parts.
const PART: usize = 16 << 20;
const PARALLEL_PARTS: usize = 3;
const LARGEST_COPY: u64 = 5 << 30;

pub(super) struct Bucket {
    client: AmazonS3,
    secrets: Vec<String>,
}

type Options = Vec<(Key, String)>;

/// The client turns to the metadata service whenever it is given no credentials, so they are
/// chosen here, and it never reads the environment itself.
fn credentials(settings: &S3Settings, variable: fn(&str) -> Option<String>) -> Result<Options> {
    let named = |names: &[(Key, &str)]| -> Options {
        names.iter().filter_map(|&(key, name)| Some((key, variable(name)?))).collect()
    };
    let has = |options: &Options, keys: [Key; 2]| {
        keys.iter().all(|key| options.iter().any(|(given, _)| given == key))
    };
    match settings.credentials {
        Some(CredentialSource::Anonymous) => return Ok(vec![(Key::SkipSignature, "true".into())]),
        Some(CredentialSource::InstanceMetadata) => {
            return Ok(named(&[
                (Key::ContainerCredentialsRelativeUri, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"),
                (Key::ContainerCredentialsFullUri, "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
                (Key::ContainerAuthorizationTokenFile, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
            ]));
        }
        None => {}
    }
    let configured = [
        (Key::AccessKeyId, &settings.access_key),
        (Key::SecretAccessKey, &settings.secret_key),
        (Key::Token, &settings.session_token),
    ];
    let mut keys: Options =
        configured.into_iter().filter_map(|(key, value)| Some((key, value.clone()?.0))).collect();
    if keys.is_empty() {
        keys = named(&[
            (Key::AccessKeyId, "AWS_ACCESS_KEY_ID"),
            (Key::SecretAccessKey, "AWS_SECRET_ACCESS_KEY"),
            (Key::Token, "AWS_SESSION_TOKEN"),
        ]);
    }
    let role = named(&[
        (Key::WebIdentityTokenFile, "AWS_WEB_IDENTITY_TOKEN_FILE"),
        (Key::RoleArn, "AWS_ROLE_ARN"),
    ]);
    // The client panics on text that cannot be put in a header.
    if keys.iter().any(|(_, text)| !text.bytes().all(|byte| byte.is_ascii_graphic())) {
        bail!(Invalid, "an S3 key or token holds a blank, or a character that is not ASCII");
    }
    if has(&keys, [Key::AccessKeyId, Key::SecretAccessKey]) {
        return Ok(keys);
    }
    if keys.is_empty() && has(&role, [Key::WebIdentityTokenFile, Key::RoleArn]) {
        return Ok(role);
    }
    Err(error!(Invalid, "S3 needs an access key and a secret key").with_hint(format!(
        "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or fill in [s3] in {SETTINGS_FILE}"
    )))
}

fn endpoint(settings: &S3Settings) -> Result<Option<String>> {
    let from_environment = || variable("AWS_ENDPOINT_URL_S3").or(variable("AWS_ENDPOINT_URL"));
    let Some(text) = settings.endpoint.clone().map(|it| it.0).or_else(from_environment) else {
        return Ok(None);
    };
    let text = if text.contains("://") { text } else { format!("https://{text}") };
    match reqwest::Url::parse(&text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && !text.contains(['@', '?']) => {
            Ok(Some(url.into()))
        }
        _ => bail!(Invalid, "the S3 endpoint must be an http or https URL with no login"),
    }
}

impl Bucket {
    pub fn open(name: &str, settings: &S3Settings) -> Result<Self> {
        let settings = settings.buckets.get(name).unwrap_or(settings);
        let (credentials, endpoint) = (credentials(settings, variable)?, endpoint(settings)?);
        let is_plain = endpoint.as_ref().is_some_and(|url| url.starts_with("http:"));
        let client = ClientOptions::new().with_allow_http(is_plain).with_timeout(SILENCE);
        let retry = RetryConfig {
            max_retries: 5,
            retry_timeout: Duration::from_secs(15),
            ..RetryConfig::default()
        };
        let region = settings.region.clone().or(variable("AWS_REGION"));
        let place =
            [(Key::Region, region.or(variable("AWS_DEFAULT_REGION"))), (Key::Endpoint, endpoint)];
        let builder = (AmazonS3Builder::new().with_bucket_name(name).with_retry(retry))
            .with_client_options(client.with_connect_timeout(CONNECT_TIMEOUT));
        let options = place.into_iter().filter_map(|(key, value)| Some((key, value?)));
        let builder = (options.chain(credentials.clone()))
            .fold(builder, |builder, (key, value)| builder.with_config(key, value));
        let is_secret = |key| matches!(key, Key::AccessKeyId | Key::SecretAccessKey | Key::Token);
        let secrets = credentials.into_iter().filter(|(key, _)| is_secret(*key));
        Ok(Self { client: builder.build()?, secrets: secrets.map(|(_, text)| text).collect() })
    }

    fn failure(&self, error: object_store::Error) -> Error {
        failure(&error, &self.secrets)
    }

    fn if_found<T>(&self, result: object_store::Result<T>) -> Result<Option<T>> {
        match result {
            Err(e @ object_store::Error::NotFound { .. })
                if !e.to_string().contains("NoSuchBucket") =>
            {
                Ok(None)
            }
            other => other.map(Some).map_err(|e| self.failure(e)),
        }
    }
}

/// S3's answer to a bad signature quotes the request, key and token included, so only its code
/// is kept.
fn failure(error: &object_store::Error, secrets: &[String]) -> Error {
    use object_store::Error::{PermissionDenied, Unauthenticated};
    let text = error.to_string();
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<'));
    let cause = code.map_or_else(|| root_cause(error), |(code, _)| code.to_owned());
    let cause =
        cause.split(['<', '{', '\n']).next().unwrap_or_default().trim_end_matches([' ', ':']);
    let cause = secrets.iter().fold(cause.to_owned(), |cause, secret| cause.replace(secret, "***"));
    match matches!(error, PermissionDenied { .. } | Unauthenticated { .. })
        || text.contains("403 Forbidden")
    {
        true => error!(Permission, "S3 refused access: {cause}"),
        false => error!(Io, "a request to S3 failed: {cause}"),
    }
}

fn key(path: &str) -> Result<Path> {
    Path::parse(path).map_err(|cause| error!(Invalid, "{cause}"))
}

fn name(key: &Path) -> String {
    key.filename().unwrap_or_default().to_owned()
}

fn file(meta: ObjectMeta) -> Object {
    let modified = meta.last_modified.timestamp_millis();
    let tag = meta.e_tag.unwrap_or_default().trim_matches('"').to_owned();
    Object { name: name(&meta.location), size: meta.size, modified, tag, ..Object::default() }
}

fn directory(key: &Path) -> Object {
    Object { name: name(key), is_directory: true, ..Object::default() }
}

#[async_trait]
impl Store for Bucket {
    async fn status(&self, path: &str) -> Result<Option<Object>> {
        let key = key(path)?;
        let head = if path == "/" { None } else { self.if_found(self.client.head(&key).await)? };
        if let Some(meta) = head.clone().filter(|meta| meta.size > 0) {
            return Ok(Some(file(meta)));
        }
        // An empty object may only mark a directory.
        let first = self.client.list(Some(&key)).try_next().await.map_err(|e| self.failure(e))?;
        Ok(if first.is_some() || path == "/" { Some(directory(&key)) } else { head.map(file) })
    }

    async fn list(&self, path: &str) -> Result<Vec<Object>> {
        let key = key(path)?;
        let found = self.client.list_with_delimiter(Some(&key)).await;
        let found = found.map_err(|e| self.failure(e))?;
        let prefixes = std::collections::BTreeSet::from_iter(found.common_prefixes);
        let is_marker = |meta: &ObjectMeta| {
            let name = name(&meta.location);
            let marks = name == DIRECTORY_MARKER || name.ends_with(EMR_MARKER);
            meta.location == key || meta.size == 0 && (marks || prefixes.contains(&meta.location))
        };
        let files = found.objects.into_iter().filter(|meta| !is_marker(meta)).map(file);
        Ok(files.chain(prefixes.iter().map(directory)).collect())
    }

    async fn read(&self, path: &str, range: Range<u64>) -> Result<Option<(Bytes, String)>> {
        let options = GetOptions { range: Some(range.into()), ..GetOptions::default() };
        let answer = self.client.get_opts(&key(path)?, options).await;
        let Some(answer) = self.if_found(answer)? else { return Ok(None) };
        let tag = file(answer.meta.clone()).tag;
        Ok(Some((answer.bytes().await.map_err(|e| self.failure(e))?, tag)))
    }

    async fn write(&self, path: &str, bytes: ByteStream) -> Result<()> {
        let (key, mut bytes, failed) = (key(path)?, bytes.fuse(), |e| self.failure(e));
        let (mut first, mut size) = (Vec::new(), 0);
        while size < PART {
            let Some(piece) = bytes.try_next().await? else {
                let whole = PutPayload::from_iter(first);
                return self.client.put(&key, whole).await.map(drop).map_err(failed);
            };
            size += piece.len();
            first.push(piece);
        }
        let upload = self.client.put_multipart(&key).await.map_err(failed)?;
        let mut upload = WriteMultipart::new_with_chunk_size(upload, PART);
        let mut bytes = stream::iter(first).map(Ok).chain(bytes);
        let send = async {
            while let Some(piece) = bytes.try_next().await? {
                upload.wait_for_capacity(PARALLEL_PARTS).await.map_err(failed)?;
                upload.put(piece);
            }
            Ok(())
        };
        if let Err(error) = send.await {
            _ = upload.abort().await;
            return Err(error);
        }
        upload.finish().await.map(drop).map_err(failed)
    }

    async fn mkdir(&self, directory: &str) -> Result<()> {
        self.write(&format!("{directory}/{DIRECTORY_MARKER}"), stream::empty().boxed()).await
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let (source, failed) = (key(from)?, |e| self.failure(e));
        let size = self.client.head(&source).await.map_err(failed)?.size;
        if size <= LARGEST_COPY {
            self.client.copy(&source, &key(to)?).await.map_err(failed)?;
        } else {
            let (client, secrets) = (self.client.clone(), self.secrets.clone());
            let parts = stream::iter((0..size).step_by(PART)).then(move |start| {
                let (client, source) = (client.clone(), source.clone());
                async move { client.get_range(&source, start..size.min(start + PART as u64)).await }
            });
            self.write(to, parts.map_err(move |e| failure(&e, &secrets)).boxed()).await?;
        }
        self.remove(from).await
    }

    async fn remove(&self, path: &str) -> Result<()> {
        self.if_found(self.client.delete(&key(path)?).await).map(drop)
    }

    async fn remove_directory(&self, directory: &str) -> Result<()> {
        self.remove(&format!("{directory}/{DIRECTORY_MARKER}")).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    fn chosen(settings: &str, variable: fn(&str) -> Option<String>) -> Result<Vec<String>> {
        let options = credentials(&Settings::parse(settings)?.s3, variable)?;
        Ok(options.into_iter().map(|(_, value)| value).collect())
    }

    #[test]
    fn the_metadata_service_is_never_a_default() {
        let container = |name: &str| name.starts_with("AWS_CONTAINER").then(|| "/x".to_owned());
        let half =
            |name: &str| ["AWS_ROLE_ARN", "AWS_SESSION_TOKEN"].contains(&name).then(|| "x".into());
        assert!(chosen("", |_| None).is_err());
        assert!(chosen("", container).is_err());
        assert!(chosen("", half).is_err());
        assert!(chosen("s3.access-key = 'a'", |_| None).is_err());
        assert!(chosen("s3.credentials = 'instance-metadata'", |_| None).unwrap().is_empty());
    }

    #[test]
    fn configured_keys_are_not_mixed_with_the_environments() {
        let all = |name: &str| Some(name.to_owned());
        assert_eq!(chosen("s3 = { access-key = 'a', secret-key = 'b' }", all).unwrap(), ["a", "b"]);
        assert_eq!(chosen("", all).unwrap()[2], "AWS_SESSION_TOKEN");
    }

    #[test]
    fn an_answer_that_quotes_the_request_is_cut_to_its_code() {
        let body = "403 Forbidden: <Error><Code>SignatureDoesNotMatch</Code>\
            <CanonicalRequest>x-amz-security-token:t0ken</CanonicalRequest></Error>";
        let error = object_store::Error::Generic { store: "S3", source: body.into() };
        assert_eq!(failure(&error, &[]).message, "S3 refused access: SignatureDoesNotMatch");
    }
}
