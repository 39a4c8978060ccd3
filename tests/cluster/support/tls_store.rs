//! A second MinIO, with a certificate from a private authority and a key for server-side encryption.

use std::{fs, net::TcpListener, process::ChildStdout};

use tempfile::TempDir;

use super::{Command, cluster::setting, command::Daemon, wait};

const SHA256_OF_NOTHING: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

/// It takes the same keys as the cluster's server.
pub struct TlsStore {
    pub endpoint: String,
    _server: (Daemon, ChildStdout),
    folder: TempDir,
}

impl TlsStore {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let host = setting("HOST");
        issue_certificates(&folder, &host);
        let address = TcpListener::bind((host, 0)).unwrap().local_addr().unwrap();
        let master_key = Command::new("openssl").words("rand -base64 32").run();
        let server = Command::new("minio")
            .words(&format!("server --quiet --address {address} --certs-dir"))
            .arg(folder.path())
            .arg(folder.path().join("data"))
            .env("MINIO_ROOT_USER", &setting("S3_ACCESS_KEY"))
            .env("MINIO_ROOT_PASSWORD", &setting("S3_SECRET_KEY"))
            .env("MINIO_KMS_SECRET_KEY", &format!("test:{}", master_key.trim()))
            .env("MINIO_BROWSER", "off")
            .env("MINIO_UPDATE", "off")
            .start();
        let store = Self { endpoint: format!("https://{address}"), _server: server, folder };
        wait::until("the second MinIO to answer", || store.curl("minio/health/cluster").try_run().is_ok());
        store
    }

    /// The authority's certificate, as PEM.
    pub fn authority(&self) -> String {
        fs::read_to_string(self.folder.path().join("ca.crt")).unwrap()
    }

    /// An object's HTTP headers, in lower case.
    pub fn headers(&self, bucket: &str, key: &str) -> String {
        let signed = self
            .curl(&format!("{bucket}/{key}"))
            .words("--head --aws-sigv4 aws:amz:us-east-1:s3")
            .words(&format!("--user {}:{}", setting("S3_ACCESS_KEY"), setting("S3_SECRET_KEY")))
            .words(&format!("--header x-amz-content-sha256:{SHA256_OF_NOTHING}"));
        signed.run().to_lowercase()
    }

    fn curl(&self, path: &str) -> Command {
        Command::new("curl")
            .words("--silent --show-error --fail --max-time 10 --noproxy * --cacert")
            .arg(self.folder.path().join("ca.crt"))
            .arg(format!("{}/{path}", self.endpoint))
    }
}

/// Writes `ca.crt`, and the server's pair under the names that MinIO looks for.
fn issue_certificates(folder: &TempDir, host: &str) {
    let file = |name| folder.path().join(name);
    let issue = |subject, key, certificate| {
        Command::new("openssl")
            .words("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj")
            .arg(subject)
            .arg("-keyout")
            .arg(file(key))
            .arg("-out")
            .arg(file(certificate))
    };
    issue("/CN=authority", "ca.key", "ca.crt").run();
    issue("/CN=s3", "private.key", "public.crt")
        .words(&format!("-addext subjectAltName=IP:{host} -addext basicConstraints=critical,CA:FALSE"))
        .arg("-CA")
        .arg(file("ca.crt"))
        .arg("-CAkey")
        .arg(file("ca.key"))
        .run();
}
