//! A real S3 server and a real HDFS, on free loopback ports.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::{shared_folder, signal, skep, skip};

pub const ACCESS_KEY: &str = "access-4711";
pub const SECRET_KEY: &str = "secret-0815";
/// Those of SeaweedFS, each of which takes two ports.
const PARTS: [&str; 4] = ["s3", "master", "volume", "filer"];

fn free_ports<const N: usize>() -> [u16; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().port())
}

/// Dropping it ends the process and removes its files.
struct Daemon {
    process: Child,
    stop_signal: &'static str,
    folder: TempDir,
}

impl Daemon {
    fn start(command: &mut Command, stop_signal: &'static str, folder: TempDir) -> Self {
        let log = File::create(folder.path().join("log")).unwrap();
        command.current_dir(&folder).stdin(Stdio::null()).stdout(log.try_clone().unwrap());
        Self { process: command.stderr(log).spawn().unwrap(), stop_signal, folder }
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    /// Waits until it takes a file. Fails if it ends first, as when another took one of its ports.
    fn takes_files(
        &mut self,
        url: &str,
        environment: &[(&str, String)],
        prepare: impl Fn(),
    ) -> bool {
        let started = Instant::now();
        for attempt in 0.. {
            if self.process.try_wait().unwrap().is_some() {
                break;
            }
            prepare();
            let mut probe = skep();
            probe.args(["volume", "add", &format!("{url}/probe/{attempt}"), "--data"]);
            probe.arg(self.folder.path().join("probe")).envs(environment.to_vec());
            let output = probe.output().unwrap();
            if output.status.success() {
                return true;
            }
            let is_late = started.elapsed() > Duration::from_secs(600);
            assert!(!is_late, "{}{}", String::from_utf8_lossy(&output.stderr), self.log());
            std::thread::sleep(Duration::from_millis(500));
        }
        eprintln!("{}", self.log());
        false
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.process.try_wait().unwrap().is_none() {
            signal(self.stop_signal, self.process.id());
            _ = self.process.wait();
        }
    }
}

fn retrying<T>(start: impl Fn() -> Option<T>) -> T {
    (0..3).find_map(|_| start()).expect("the server starts")
}

/// SeaweedFS, with a bucket called `bucket`.
pub struct S3 {
    /// The standard variables that lead to it.
    pub environment: Vec<(&'static str, String)>,
    ports: [u16; 8],
    _daemon: Daemon,
}

impl Drop for S3 {
    /// It leaves a socket in `/tmp` for most of its ports.
    fn drop(&mut self) {
        for (part, ports) in PARTS.iter().zip(self.ports.chunks(2)) {
            _ = fs::remove_file(format!("/tmp/seaweedfs-{part}-{}.sock", ports[0]));
            _ = fs::remove_file(format!("/tmp/seaweedfs-{part}-grpc-{}.sock", ports[1]));
        }
    }
}

impl S3 {
    /// Needs `weed` on the path, or in `$SKEP_WEED`.
    pub fn start(test: &str) -> Option<Self> {
        let weed = std::env::var_os("SKEP_WEED").map_or("weed".into(), PathBuf::from);
        if Command::new(&weed).arg("version").output().is_err() {
            skip(test, "SeaweedFS's weed is not on the path, and there is no SKEP_WEED");
            return None;
        }
        Some(retrying(|| Self::try_start(&weed)))
    }

    fn try_start(weed: &Path) -> Option<Self> {
        let folder = TempDir::with_prefix("skep-s3-").unwrap();
        let login = serde_json::json!({"identities": [{
            "name": "test",
            "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
            "actions": ["Admin", "Read", "Write", "List"],
        }]});
        fs::write(folder.path().join("s3.json"), login.to_string()).unwrap();
        let mut command = Command::new(weed);
        command.args(["server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false"]);
        command.args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]).env_clear();
        command.args(["-volume.max=0", "-master.volumeSizeLimitMB=64"]);
        command.args(["-master.raftHashicorp", "-master.electionTimeout=1s"]);
        let ports = free_ports::<8>();
        for (part, ports) in PARTS.iter().zip(ports.chunks(2)) {
            command.arg(format!("-{part}.port={}", ports[0]));
            command.arg(format!("-{part}.port.grpc={}", ports[1]));
        }
        let environment = vec![
            ("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", ports[0])),
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.into()),
            ("NO_PROXY", "127.0.0.1".into()),
        ];
        let mut daemon = Daemon::start(&mut command, "KILL", folder);
        // A bucket is a directory of the filer's.
        let make_bucket = || {
            if let Ok(mut filer) = TcpStream::connect(("127.0.0.1", ports[6])) {
                _ = filer.write_all(b"POST /buckets/bucket/ HTTP/1.0\r\n\r\n");
                _ = filer.set_read_timeout(Some(Duration::from_secs(5)));
                _ = filer.read_to_end(&mut Vec::new());
            }
        };
        daemon.takes_files("s3a://bucket", &environment, make_bucket).then_some(Self {
            environment,
            ports,
            _daemon: daemon,
        })
    }
}

/// The shared folder's name node and data node.
pub struct Hdfs {
    /// `hdfs://host:port`
    pub url: String,
    /// `webhdfs://host:port`
    pub web_url: String,
    pub environment: Vec<(&'static str, String)>,
    _daemon: Daemon,
}

impl Hdfs {
    pub fn start(test: &str) -> Option<Self> {
        let reference = shared_folder(test)?.join("tools/reference").canonicalize().unwrap();
        Some(retrying(|| Self::try_start(&reference)))
    }

    fn try_start(reference: &Path) -> Option<Self> {
        let ([port], folder) = (free_ports(), TempDir::with_prefix("skep-hdfs-").unwrap());
        let environment = vec![("HADOOP_USER_NAME", "admin".to_owned())];
        let mut command = Command::new(reference);
        command.args(["webhdfs", &port.to_string()]).envs(environment.clone());
        let mut daemon = Daemon::start(&mut command, "TERM", folder);
        let web_url = format!("webhdfs://127.0.0.1:{port}");
        daemon.takes_files(&web_url, &environment, || {}).then_some(())?;
        let address = regex::Regex::new(r"hdfs://127\.0\.0\.1:\d+").unwrap();
        let url = address.find(&daemon.log()).expect("the log has the address").as_str().into();
        Some(Self { url, web_url, environment, _daemon: daemon })
    }
}
