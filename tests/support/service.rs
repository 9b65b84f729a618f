//! A long-running `grappy` process.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// All that a world's processes printed.
pub type Log = Arc<Mutex<String>>;

/// A `grappy` that listens, killed when it is dropped.
pub struct Server {
    child: Child,
    lines: mpsc::Receiver<String>,
    log: Log,
    pub url: String,
}

impl Server {
    /// Returns once `grappy serve` listens.
    pub fn start(serve: Command, log: &Log) -> Self {
        Self::announcing(serve, log, "listening on ")
    }

    /// Returns once it has printed `words`, and its address on the same line.
    pub fn announcing(mut command: Command, log: &Log, words: &str) -> Self {
        let (output, input) = std::io::pipe().unwrap();
        command.env("GRAPPY_LISTEN", "127.0.0.1:0").stdout(input.try_clone().unwrap()).stderr(input);
        let child = command.spawn().unwrap();
        drop(command);
        let (copy, (sender, lines)) = (Arc::clone(log), mpsc::channel());
        std::thread::spawn(move || {
            for line in BufReader::new(output).lines().map_while(Result::ok) {
                copy.lock().unwrap().push_str(&format!("{line}\n"));
                sender.send(line).ok();
            }
        });
        let mut server = Self { child, lines, log: Arc::clone(log), url: String::new() };
        let line = server.wait_for(words);
        server.url = line.split([' ', '"']).find(|word| word.starts_with("http://")).unwrap_or_default().to_owned();
        server
    }

    /// The next line that it prints with these words.
    pub fn wait_for(&self, words: &str) -> String {
        let mut lines = std::iter::from_fn(|| self.lines.recv_timeout(Duration::from_secs(300)).ok());
        let line = lines.find(|line| line.contains(words));
        line.unwrap_or_else(|| panic!("`{words}` never came:\n{}", self.log.lock().unwrap().clone()))
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn terminate(self) -> ExitStatus {
        kill(Pid::from_raw(self.child.id() as i32), Signal::SIGTERM).unwrap();
        self.wait()
    }

    pub fn wait(mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
