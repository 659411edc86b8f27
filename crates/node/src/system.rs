//! The runtime, signals and the keyboard.

use std::{
    fmt,
    io::{self, IsTerminal},
    thread,
};

use anyhow::{Context, Result};
use futures::{Stream, channel::mpsc};
use protocol::Secrets;

/// The user stopped a run before its end. That has been said already, and only sets the exit status.
#[derive(Debug)]
pub struct Interrupted;

impl fmt::Display for Interrupted {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("interrupted")
    }
}

impl std::error::Error for Interrupted {}

/// Runs a command, and does not wait for work that it leaves behind.
pub fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new().context("cannot start threads")?;
    let result = runtime.block_on(command);
    runtime.shutdown_background();
    result
}

pub fn secrets() -> Result<Secrets> {
    Secrets::from_system().map_err(|error| anyhow::anyhow!("the system gives no random numbers: {error}"))
}

/// Resolves at Ctrl-C, or when a service manager asks the process to stop. It listens from this call on.
pub fn interruption() -> Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let (mut first, mut second) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut first, mut second) = (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_close()?);
    Ok(async move {
        tokio::select! {
            _ = first.recv() => {}
            _ = second.recv() => {}
        }
    })
}

/// Whether somebody can type an answer.
pub fn has_keyboard() -> bool {
    can_type_at(io::stdin())
}

#[cfg(unix)]
pub fn can_type_at(terminal: impl IsTerminal + std::os::fd::AsFd) -> bool {
    // The system suspends a background job that reads its terminal.
    let behind = rustix::termios::tcgetpgrp(&terminal).is_ok_and(|front| front != rustix::process::getpgrp());
    !behind && terminal.is_terminal()
}

#[cfg(not(unix))]
pub fn can_type_at(terminal: impl IsTerminal) -> bool {
    terminal.is_terminal()
}

/// Whether somebody is watching, and can type.
pub fn at_terminal() -> bool {
    has_keyboard() && io::stdout().is_terminal()
}

/// The lines typed from now on.
pub fn typed_lines() -> impl Stream<Item = String> + Unpin {
    let (sender, lines) = mpsc::unbounded();
    thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.unbounded_send(line))
    });
    lines
}

/// Each volunteer takes a socket, and the usual limit of 256 or 1,024 is below what a node can hold.
pub fn allow_many_sockets() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        let wanted = limit.maximum.unwrap_or(u64::MAX).min(20_480);
        if limit.current.is_some_and(|current| current < wanted)
            && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit })
        {
            tracing::debug!("the limit on open files stays as it is: {error}");
        }
    }
}
