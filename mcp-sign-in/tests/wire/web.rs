//! A client's own HTTPS server on loopback, and the key that it signs assertions with.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use mcp_sign_in::SignInBuilder;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};
use tokio_rustls::{TlsAcceptor, rustls};

use crate::{host::Host, site::ORIGIN};

/// It sends each response as it is given, and then keeps the connection open.
#[derive(Clone)]
pub(crate) struct Web {
    pub(crate) port: u16,
    certificate: String,
    responses: Arc<Mutex<HashMap<String, String>>>,
    connections: Arc<Mutex<usize>>,
}

impl Web {
    pub(crate) async fn start() -> Self {
        let names = ["localhost".into(), "127.0.0.1".into()];
        let rcgen::CertifiedKey { cert, signing_key } =
            rcgen::generate_simple_self_signed(names).unwrap();
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let settings = rustls::ServerConfig::builder_with_provider(provider.into());
        let settings =
            settings.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let settings = settings.with_single_cert(vec![cert.der().clone()], signing_key.into());
        let acceptor = TlsAcceptor::from(Arc::new(settings.unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, (responses, connections)) =
            (listener.local_addr().unwrap().port(), Default::default());
        let web = Self { port, certificate: cert.pem(), responses, connections };
        let serving = web.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                *serving.connections.lock() += 1;
                let (acceptor, responses) = (acceptor.clone(), serving.responses.clone());
                tokio::spawn(async move {
                    let (mut stream, mut line) =
                        (BufReader::new(acceptor.accept(socket).await?), String::new());
                    stream.read_line(&mut line).await?;
                    let response = responses.lock().get(line.split(' ').nth(1).unwrap()).cloned();
                    stream
                        .write_all(
                            response.unwrap_or(response_with("404 Not Found", "")).as_bytes(),
                        )
                        .await?;
                    stream.flush().await?;
                    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
                });
            }
        });
        web
    }

    pub(crate) fn trust_certificate(&self, builder: SignInBuilder) -> SignInBuilder {
        builder.document_certificate_authority(&*self.certificate)
    }

    pub(crate) fn trust(&self, builder: SignInBuilder) -> SignInBuilder {
        self.trust_certificate(builder).private_document_host("localhost")
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("https://localhost:{}{path}", self.port)
    }

    /// Gives the URL.
    pub(crate) fn serve(&self, path: &str, response: String) -> String {
        self.responses.lock().insert(path.into(), response);
        self.url(path)
    }

    pub(crate) fn connections(&self) -> usize {
        *self.connections.lock()
    }
}

/// `head` is the status, and then any headers.
pub(crate) fn response_with(head: &str, body: impl ToString) -> String {
    let body = body.to_string();
    format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

pub(crate) struct Signer(EncodingKey);

impl Signer {
    pub(crate) fn new() -> Self {
        Self(EncodingKey::from_ec_der(
            &rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_der(),
        ))
    }

    pub(crate) fn keys(&self) -> Value {
        let key = Jwk::from_encoding_key(&self.0, Algorithm::ES256).unwrap();
        json!({"keys": [{"kty": "unknown"}, key]})
    }

    /// The host with a new assertion, in whose claims `changes` replace the valid ones.
    pub(crate) fn assert(&self, id: &str, changes: Value) -> Host {
        let jti = format!("{:?}", SystemTime::now());
        let mut claims =
            json!({"iss": id, "sub": id, "aud": ORIGIN, "exp": now() + 300, "jti": jti});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        with_assertion(
            id,
            &jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &self.0).unwrap(),
        )
    }
}

pub(crate) fn with_assertion(id: &str, jwt: &str) -> Host {
    let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
    Host::new(id).with("client_assertion_type", kind).with("client_assertion", jwt)
}

pub(crate) fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}
