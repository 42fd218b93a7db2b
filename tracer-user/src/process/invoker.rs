//! The user behind `sudo`, who owns the trace and as whom a launched command runs.

use std::ffi::CString;
use std::io;
use std::process::Command;

use nix::unistd::{self, Gid, Uid, User};

pub struct Invoker {
    pub uid: Uid,
    pub gid: Gid,
}

impl Invoker {
    /// `None` unless sudo made some other user root.
    pub fn from_sudo() -> Option<Self> {
        let id = |name| std::env::var(name).ok()?.parse().ok();
        let invoker = Self {
            uid: Uid::from_raw(id("SUDO_UID")?),
            gid: Gid::from_raw(id("SUDO_GID")?),
        };
        (unistd::geteuid().is_root() && !invoker.uid.is_root()).then_some(invoker)
    }

    /// Makes this process the user for good, and gives `command` back what sudo changed.
    pub fn assume(&self, command: &mut Command) -> io::Result<()> {
        match User::from_uid(self.uid)? {
            Some(user) => {
                unistd::initgroups(&CString::new(&*user.name)?, self.gid)?;
                command.env("USER", &user.name).env("LOGNAME", &user.name);
                // `sudo -E` keeps the user's own values, which may differ from the account's.
                let root = User::from_uid(Uid::from_raw(0))?;
                let is_roots = |name, value| {
                    std::env::var_os(name).is_none_or(|set| Some(set.into()) == value)
                };
                if is_roots("HOME", root.map(|root| root.dir)) {
                    command.env("HOME", user.dir);
                }
            }
            None => unistd::setgroups(&[self.gid])?,
        }
        for name in ["UID", "GID", "USER", "HOME", "COMMAND"] {
            command.env_remove(format!("SUDO_{name}"));
        }
        unistd::setresgid(self.gid, self.gid, self.gid)?;
        Ok(unistd::setresuid(self.uid, self.uid, self.uid)?)
    }
}
