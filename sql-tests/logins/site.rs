//! What a site has around a server: a certificate, an LDAP directory and a Kerberos realm.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::support::{HiveClients, Server, skip, stdout_of};

/// The lines of a configuration file that turn TLS on.
pub const TLS: &str = "tls-cert = 'cert.pem'\ntls-key = 'key.pem'\n";
pub const REALM: &str = "SKEP.TEST";

/// Each person's password is their name and `-secret`.
const ENTRIES: &str = "\
dn: dc=test\nobjectClass: domain\ndc: test\n
dn: cn=search,dc=test\nobjectClass: person\ncn: search\nsn: s\nuserPassword: search-secret\n
dn: uid=ann,dc=test\nobjectClass: inetOrgPerson\nuid: ann\ncn: a\nsn: a\nuserPassword: ann-secret\n
dn: uid=bob,dc=test\nobjectClass: inetOrgPerson\nuid: bob\ncn: b\nsn: b\nuserPassword: bob-secret\n
dn: uid=admin,dc=test\nobjectClass: inetOrgPerson\nuid: admin\ncn: c\nsn: c\nuserPassword: admin-secret\n
dn: cn=analysts,dc=test\nobjectClass: groupOfNames\ncn: analysts\nmember: uid=ann,dc=test\n
dn: cn=night,dc=test\nobjectClass: posixGroup\ncn: night\ngidNumber: 1\nmemberUid: bob\n";

/// Dropping it stops its daemons and removes its files.
pub struct Site {
    folder: TempDir,
    daemons: Vec<Child>,
}

/// Debian's daemons are in a folder that only root has on its PATH.
fn daemon(name: &str) -> PathBuf {
    PathBuf::from("/usr/sbin").join(name)
}

fn has(test: &str, name: &str) -> Option<()> {
    daemon(name).exists().then_some(()).or_else(|| {
        skip(test, &format!("{name} is not installed"));
        None
    })
}

impl Site {
    /// Has `cert.pem` and `key.pem`, for `localhost`.
    pub fn new() -> Self {
        let site =
            Self { folder: TempDir::with_prefix("skep-site-").unwrap(), daemons: Vec::new() };
        let made = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        site.write("cert.pem", &made.cert.pem());
        site.write("key.pem", &made.signing_key.serialize_pem());
        site
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// A server with this configuration file, whose paths start in the site's folder.
    pub fn serve(&self, configuration: &str) -> Server {
        self.write("skep.toml", configuration);
        Server::start_with(|serve| {
            _ = self.within(serve).arg("--config").arg(self.path("skep.toml"))
        })
    }

    /// Makes a command use the site's realm, and none of the machine's.
    pub fn within<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let krb5 = self.path("krb5.conf");
        // Without Hadoop's configuration, only this makes Java look for tickets.
        let java = "-Djavax.security.auth.useSubjectCredsOnly=false";
        command
            .env("JAVA_TOOL_OPTIONS", format!("{java} -Djava.security.krb5.conf={krb5}"))
            .envs([("KRB5_CONFIG", &krb5), ("KRB5_KDC_PROFILE", &krb5)])
            .envs([("KRB5CCNAME", self.path("tickets")), ("KRB5RCACHEDIR", self.path(""))])
    }

    fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        self.within(&mut command).current_dir(&self.folder);
        command
    }

    /// Starts a daemon on a free port, and again if another process takes the port first.
    fn listen(&mut self, command: impl Fn(&Self, u16) -> Command) -> u16 {
        for _ in 0..5 {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            self.daemons.push(command(self, port).stderr(Stdio::null()).spawn().unwrap());
            while self.daemons.last_mut().unwrap().try_wait().unwrap().is_none() {
                if TcpStream::connect(("127.0.0.1", port)).is_ok() {
                    return port;
                }
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        panic!("{:?} does not start", command(self, 0));
    }

    /// Starts slapd, which takes passwords over TLS only. Gives the start of an `[ldap]` table.
    pub fn start_directory(&mut self, test: &str) -> Option<String> {
        has(test, "slapd")?;
        let schemas = ["core", "cosine", "inetorgperson", "nis"];
        let schemas = schemas.map(|name| format!("include /etc/ldap/schema/{name}.schema\n"));
        let rest = "TLSCertificateFile cert.pem\nTLSCertificateKeyFile key.pem\n\
            security simple_bind=1\nallow bind_anon_dn\ndatabase ldif\nsuffix dc=test\n\
            directory entries\naccess to * by users read by anonymous auth\n";
        self.write("slapd.conf", &(schemas.concat() + rest));
        self.write("entries.ldif", ENTRIES);
        self.write("search-password", "search-secret\r\n");
        fs::create_dir(self.path("entries")).unwrap();
        stdout_of(self.command(daemon("slapadd")).args(["-f", "slapd.conf", "-l", "entries.ldif"]));
        let port = self.listen(|site, port| {
            let mut slapd = site.command(daemon("slapd"));
            slapd.args(["-d0", "-f", "slapd.conf", "-h", &format!("ldap://127.0.0.1:{port}")]);
            slapd
        });
        Some(format!(
            "[ldap]\nurl = 'ldap://localhost:{port}'\nca-file = 'cert.pem'\nbase-dn = 'dc=test'\n"
        ))
    }

    /// Starts a KDC that knows `ann` and `admin`. Gives the start of a `[kerberos]` table.
    pub fn start_realm(&mut self, test: &str) -> Option<&'static str> {
        has(test, "krb5kdc").and(has(test, "kadmin.local"))?;
        let configure = |site: &Self, port: u16| {
            let text = format!(
                "[libdefaults]\ndefault_realm = {REALM}\nudp_preference_limit = 1\nrdns = false\n\
                 dns_canonicalize_hostname = false\ndns_lookup_kdc = false\nqualify_shortname = \"\"\n\
                 [realms]\n{REALM} = {{\nkdc = 127.0.0.1:{port}\nkdc_listen = \"\"\n\
                 kdc_tcp_listen = 127.0.0.1:{port}\ndatabase_name = {}\nkey_stash_file = {}\n}}\n\
                 [logging]\ndefault = STDERR\n",
                site.path("principals"),
                site.path("stash"),
            );
            site.write("krb5.conf", &text);
        };
        configure(self, 1);
        stdout_of(self.command(daemon("kdb5_util")).args(["create", "-s", "-P", "master"]));
        let services = ["hive/localhost", "HTTP/localhost", "postgres/localhost"];
        for (keytab, principals) in [("skep.keytab", &services[..]), ("users", &["ann", "admin"])] {
            for principal in principals {
                let admin = || self.command(daemon("kadmin.local"));
                stdout_of(admin().args(["addprinc", "-randkey", principal]));
                stdout_of(admin().args(["ktadd", "-k", keytab, principal]));
            }
        }
        self.listen(|site, port| {
            configure(site, port);
            let mut kdc = site.command(daemon("krb5kdc"));
            kdc.arg("-n");
            kdc
        });
        Some("[kerberos]\nkeytab = 'skep.keytab'\n")
    }

    pub fn kinit(&self, user: &str) {
        stdout_of(self.command("kinit".into()).args(["-k", "-t", "users", user]));
    }

    pub fn stop_daemons(&mut self) {
        for mut daemon in self.daemons.drain(..) {
            _ = daemon.kill();
            _ = daemon.wait();
        }
    }

    /// The JDBC URLs of HiveServer2's two transports, over TLS.
    pub fn jdbc_urls(&self, clients: &HiveClients, server: &Server) -> [String; 2] {
        let store = self.path("trusted.jks");
        let mut import = clients.tool("keytool");
        import.args(["-importcert", "-noprompt", "-storepass", "public", "-keystore", &store]);
        stdout_of(import.args(["-file", &self.path("cert.pem")]));
        let tls = format!("ssl=true;sslTrustStore={store};trustStorePassword=public");
        let http = "transportMode=http;httpPath=cliservice";
        [
            format!("jdbc:hive2://localhost:{}/;{tls}", server.addresses.hs2.port()),
            format!("jdbc:hive2://localhost:{}/;{tls};{http}", server.addresses.http.port()),
        ]
    }

    /// psql, which checks the certificate and prints the user that it has become.
    pub fn psql(&self, server: &Server, user: &str) -> Command {
        let mut psql = self.command("psql".into());
        psql.args(["-XAtw", "-h", "localhost", "-U", user, "-c", "SELECT current_user()"])
            .arg(format!("--port={}", server.addresses.pg.port()))
            .envs([("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", "cert.pem")]);
        psql
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.stop_daemons();
    }
}
