//! A real slurmdbd on a MariaDB of its own.
//!
//! ```ignore
//! let mut accounting = Accounting::new();
//! let lab = Lab::builder().conf(&accounting.conf("@DIR@")).create();
//! accounting.start(&lab);
//! lab.root().run("sacctmgr -i add cluster sandbox").succeeds();
//! lab.start_controller();
//! ```

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use super::{Lab, Process, Ran, spare_port};

const SLURMDBD_CONF: &str = "\
AuthType=auth/munge
AuthInfo=socket=@DIR@/run/munge
DbdHost=localhost
DbdAddr=127.0.0.1
SlurmUser=root
PidFile=@DIR@/run/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=root
MessageTimeout=60
";

/// A small database that need not outlive a crash.
const MARIADB: &str = "--no-defaults --user=root --innodb-use-native-aio=0 --debug-no-sync \
                       --innodb-flush-log-at-trx-commit=0 --innodb-file-per-table=0 \
                       --innodb-log-file-size=8M --innodb-buffer-pool-size=32M";

pub struct Accounting {
    port: u16,
    slurmdbd: Option<Process>,
    mariadb: Option<Process>,
}

impl Accounting {
    pub fn new() -> Self {
        Self { port: spare_port(), slurmdbd: None, mariadb: None }
    }

    /// The lines for slurm.conf. `home` is the directory of the lab given to [`Self::start`]: `@DIR@` for
    /// that lab itself. Other clusters share its munged.
    pub fn conf(&self, home: &str) -> String {
        format!(
            "AccountingStorageType=accounting_storage/slurmdbd\n\
             AccountingStorageHost=127.0.0.1\n\
             AccountingStoragePort={}\n\
             AccountingStoragePass=socket={home}/run/munge\n\
             AuthInfo=socket={home}/run/munge",
            self.port
        )
    }

    /// Returns once slurmdbd listens.
    pub fn start(&mut self, lab: &Lab) {
        let (data, socket) = (lab.path("database"), lab.path("database/socket"));
        let mariadb = |program| {
            let mut command = lab.root().command(program);
            command.args(MARIADB.split_whitespace()).arg(format!("--datadir={}", data.display()));
            command.env("TMPDIR", lab.path("work"));
            command
        };
        Ran::of(mariadb("mariadb-install-db").args(["--force", "--skip-test-db"])).succeeds();
        // With some versions of MariaDB's library, slurmdbd dies if it has to create its database.
        fs::create_dir(data.join("slurm_acct_db")).unwrap();
        let mut command = mariadb("mariadbd");
        command.args(["--skip-grant-tables", "--skip-networking", "--socket"]).arg(&socket);
        let mariadb = self.mariadb.insert(Process::start(lab, "mariadb", &mut command));
        mariadb.wait_until("MariaDB", || UnixStream::connect(&socket).is_ok());

        lab.write("slurmdbd.conf", &format!("{SLURMDBD_CONF}DbdPort={}\n", self.port));
        fs::set_permissions(lab.path("slurmdbd.conf"), fs::Permissions::from_mode(0o600)).unwrap();
        let mut command = lab.root().command("slurmdbd");
        command.arg("-D").env("MYSQL_UNIX_PORT", &socket);
        self.slurmdbd.insert(Process::start(lab, "slurmdbd", &mut command)).wait_port(self.port);
    }

    /// Leaves the controllers to what they have in memory.
    pub fn kill_slurmdbd(&mut self) {
        self.slurmdbd = None;
    }
}
