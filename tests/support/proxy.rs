//! A TCP proxy in front of a test's own database, which cuts it at a chosen moment.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// Every connection is closed, and so many new ones after them.
    Outage { refusals: u32 },
    /// The transaction is committed, and its connection closed before the answer.
    LostCommit,
    /// Nothing more passes on this connection, and the server never learns that the client has left.
    Silence,
}

pub struct Proxy {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    cuts: Vec<(&'static str, Cut)>,
    refusals: u32,
    clients: Vec<TcpStream>,
    silenced: Vec<TcpStream>,
}

impl Proxy {
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = Arc::clone(&proxy.state);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut locked = state.lock().unwrap();
                if locked.refusals > 0 {
                    locked.refusals -= 1;
                    continue;
                }
                locked.clients.push(client.try_clone().unwrap());
                let (state, server) = (Arc::clone(&state), TcpStream::connect(server).unwrap());
                thread::spawn(move || relay(client, server, &state));
            }
        });
        proxy
    }

    /// Once, when a client next sends these words.
    pub fn cut_at(&self, words: &'static str, cut: Cut) {
        self.state.lock().unwrap().cuts.push((words, cut));
    }

    /// Closes so many new connections.
    pub fn refuse(&self, refusals: u32) {
        self.state.lock().unwrap().refusals = refusals;
    }

    pub fn cuts_to_come(&self) -> Vec<(&'static str, Cut)> {
        self.state.lock().unwrap().cuts.clone()
    }
}

fn relay(mut client: TcpStream, mut server: TcpStream, state: &Mutex<State>) {
    let is_deaf = Arc::new(AtomicBool::new(false));
    thread::spawn({
        let (server, client, is_deaf) = (server.try_clone().unwrap(), client.try_clone().unwrap(), is_deaf.clone());
        move || relay_answers(server, client, &is_deaf)
    });
    server.set_nodelay(true).ok();
    let (mut buffer, mut loses_commit) = (vec![0; 1 << 16], false);
    while let Ok(length @ 1..) = client.read(&mut buffer) {
        let text = String::from_utf8_lossy(&buffer[..length]);
        let mut locked = state.lock().unwrap();
        let cut = locked.cuts.iter().position(|(words, _)| text.contains(words)).map(|at| locked.cuts.remove(at).1);
        match cut {
            Some(Cut::Outage { refusals }) => {
                locked.refusals = refusals;
                locked.clients.drain(..).for_each(|client| drop(client.shutdown(Shutdown::Both)));
                break;
            }
            Some(Cut::Silence) => {
                is_deaf.store(true, Ordering::SeqCst);
                return locked.silenced.push(server);
            }
            Some(Cut::LostCommit) => loses_commit = true,
            None => is_deaf.store(loses_commit && text.contains("COMMIT"), Ordering::SeqCst),
        }
        drop(locked);
        if server.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    server.shutdown(Shutdown::Both).ok();
}

fn relay_answers(mut server: TcpStream, mut client: TcpStream, is_deaf: &AtomicBool) {
    client.set_nodelay(true).ok();
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = server.read(&mut buffer) {
        if is_deaf.load(Ordering::SeqCst) || client.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    client.shutdown(Shutdown::Both).ok();
}
