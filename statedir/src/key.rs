//! The user's key. A daemon and a client on different hosts each prove that they have it, in TLS 1.3 with raw
//! public keys (RFC 7250). `docs/security.md` has the reasons.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ring::hmac;
use ring::rand::SystemRandom;
use ring::signature::Ed25519KeyPair;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{CryptoProvider, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme,
};

use crate::daemon_id::DaemonId;
use crate::directory::StateDirectory;

const LONGEST_FILE: u64 = 1024;

pub struct Key {
    pub client: Arc<ClientConfig>,
    pub server: Arc<ServerConfig>,
    secret: hmac::Key,
}

impl Key {
    pub fn path(directory: &StateDirectory) -> PathBuf {
        directory.path().join("key")
    }

    /// Reads the key, and first makes one if there is none. An error says what to do.
    pub fn of(directory: &StateDirectory) -> io::Result<Self> {
        let path = Self::path(directory);
        let loaded = match read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => make(directory, &path).and_then(|()| read(&path)),
            other => other,
        };
        let damaged = |_| io::Error::other("it is damaged; remove it, and a new one is made");
        let key = loaded.and_then(|bytes| Self::from_pkcs8(&bytes).map_err(damaged));
        key.map_err(|error| io::Error::other(format!("cannot use the key {}: {error}", path.display())))
    }

    fn from_pkcs8(bytes: &[u8]) -> Result<Self, Error> {
        #[allow(
            deprecated,
            reason = "the ring provider lacks post-quantum key exchange, which would take a large C library"
        )]
        let provider = Arc::new(CryptoProvider {
            // The default, P-384, makes a handshake several times as slow.
            kx_groups: vec![rustls::crypto::ring::kx_group::X25519],
            ..rustls::crypto::ring::default_provider()
        });
        let signer = rustls::crypto::ring::sign::any_eddsa_type(&PrivatePkcs8KeyDer::from(bytes))?;
        let public = CertificateDer::from(signer.public_key().ok_or(CertificateError::BadEncoding)?.to_vec());
        let own = Arc::new(CertifiedKey::new(vec![public.clone()], signer));
        let verifier = Arc::new(SameKey { public, provider: Arc::clone(&provider) });
        let versions = [&rustls::version::TLS13];

        let client = ClientConfig::builder_with_provider(Arc::clone(&provider)).with_protocol_versions(&versions)?;
        let client = client.dangerous().with_custom_certificate_verifier(verifier.clone());
        let mut client =
            client.with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(Arc::clone(&own))));
        client.resumption = Resumption::disabled();
        let server = ServerConfig::builder_with_provider(provider).with_protocol_versions(&versions)?;
        let mut server = server
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(own)));
        server.send_tls13_tickets = 0;
        Ok(Self {
            client: Arc::new(client),
            server: Arc::new(server),
            secret: hmac::Key::new(hmac::HMAC_SHA256, bytes),
        })
    }

    /// What a client must call a daemon in its first message. Whoever lacks the key is not even shown its public
    /// half, and a client is never answered by another daemon that has the same address.
    pub fn name_of(&self, daemon: &DaemonId) -> String {
        let tag = hmac::sign(&self.secret, daemon.path().as_os_str().as_encoded_bytes());
        tag.as_ref()[..16].iter().fold("mpitask-".to_owned(), |name, byte| format!("{name}{byte:02x}"))
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would block.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file; remove it, and a new one is made"));
    }
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    let metadata = file.metadata()?;
    if metadata.uid() != nix::unistd::geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user; set MPITASK_DIR to a directory of your own"));
    } else if metadata.mode() & 0o077 != 0 {
        return Err(io::Error::other("others have access to it; remove it, and a new one is made"));
    }
    file.take(LONGEST_FILE).read_to_end(&mut bytes).map(|_| bytes)
}

/// All daemons of a job may make a key at once. One wins, and its file appears whole.
fn make(directory: &StateDirectory, path: &Path) -> io::Result<()> {
    let pair = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new())
        .map_err(|_| io::Error::other("there are no random numbers"))?;
    let mut file = tempfile::NamedTempFile::new_in(directory.make("")?)?;
    file.write_all(pair.as_ref())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Err(lost.error),
        _ => Ok(()),
    }
}

/// Accepts only a peer that has our own key.
#[derive(Debug)]
struct SameKey {
    public: CertificateDer<'static>,
    provider: Arc<CryptoProvider>,
}

type Verified = Result<HandshakeSignatureValid, Error>;

impl SameKey {
    fn check(&self, presented: &CertificateDer) -> Result<(), Error> {
        if *presented == self.public { Ok(()) } else { Err(CertificateError::UnknownIssuer.into()) }
    }
}

/// What rustls asks alike of both verifiers.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer, _: &DigitallySignedStruct) -> Verified {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _: &CertificateDer,
            signed: &DigitallySignedStruct,
        ) -> Verified {
            let algorithms = &self.provider.signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(message, &self.public.as_ref().into(), signed, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for SameKey {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(presented).map(|()| ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for SameKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(presented).map(|()| ClientCertVerified::assertion())
    }

    signature_checks!();
}

#[cfg(test)]
mod tests {
    use rustls::{ClientConnection, Connection, ServerConnection};

    use super::*;

    fn new_key() -> Key {
        Key::of(&StateDirectory::at(tempfile::tempdir().unwrap().path()).unwrap()).unwrap()
    }

    fn shake_hands(client: Arc<ClientConfig>, server: &Key) -> Result<(), Error> {
        let client = ClientConnection::new(client, "daemon".try_into().unwrap())?;
        let mut ends: [Connection; 2] = [client.into(), ServerConnection::new(Arc::clone(&server.server))?.into()];
        while ends.iter().any(|end| end.is_handshaking()) {
            let mut bytes = Vec::new();
            ends[0].write_tls(&mut bytes).unwrap();
            ends[1].read_tls(&mut &bytes[..]).unwrap();
            ends[1].process_new_packets()?;
            ends.reverse();
        }
        Ok(())
    }

    #[test]
    fn each_end_must_have_the_key() {
        let (ours, theirs) = (new_key(), new_key());
        assert_eq!(shake_hands(Arc::clone(&ours.client), &ours), Ok(()));
        assert!(shake_hands(Arc::clone(&ours.client), &theirs).is_err());

        // These clients accept the daemon, and offer another key, or our public key without the private one.
        let offered =
            |key: &Key| key.client.client_auth_cert_resolver.resolve(&[], &[SignatureScheme::ED25519]).unwrap();
        for public in [&offered(&theirs).cert, &offered(&ours).cert] {
            let forged = CertifiedKey::new(public.clone(), Arc::clone(&offered(&theirs).key));
            let mut client = (*ours.client).clone();
            client.client_auth_cert_resolver = Arc::new(AlwaysResolvesClientRawPublicKeys::new(Arc::new(forged)));
            assert!(matches!(shake_hands(Arc::new(client), &ours), Err(Error::InvalidCertificate(_))));
        }
    }

    #[test]
    fn many_makers_agree_on_one_private_file() {
        let scratch = tempfile::tempdir().unwrap();
        let directory = StateDirectory::at(&scratch.path().join("new")).unwrap();
        let daemon = DaemonId::here(mpitask_protocol::ids::JobId(1), mpitask_protocol::wire::DaemonKey(1)).unwrap();
        let name = || Key::of(&directory).unwrap().name_of(&daemon);
        let names = std::thread::scope(|scope| [(); 8].map(|()| scope.spawn(name)).map(|maker| maker.join().unwrap()));
        assert!(names.iter().all(|name| *name == names[0]));
        assert_eq!(crate::directory::names(directory.path()).unwrap(), ["key"]);
        assert_eq!(Key::path(&directory).metadata().unwrap().mode() & 0o777, 0o600);
    }
}
