//! Just enough of an HTTP server for the witness and the proxy: one request for each connection.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use super::cluster;

pub struct Request {
    pub method: String,
    pub target: String,
    /// The names are in lower case.
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    fn read(stream: &TcpStream) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines();
        let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
        let [method, target, _] = first.split(' ').collect::<Vec<_>>()[..] else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let mut request =
            Self { method: method.into(), target: target.into(), headers: vec![], body: vec![] };
        for line in lines {
            let line = line?;
            let Some((name, value)) = line.split_once(':') else { break };
            request.headers.push((name.to_lowercase(), value.trim().into()));
        }
        let length = request.header("content-length").map_or(Ok(0), str::parse).map_err(io::Error::other)?;
        request.body.resize(length, 0);
        reader.read_exact(&mut request.body)?;
        Ok(request)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(found, _)| found == name).map(|(_, value)| value.as_str())
    }

    pub fn remove_header(&mut self, name: &str) {
        self.headers.retain(|(found, _)| found != name);
    }

    /// Sends the request to `server`, and its reply to `client`.
    pub fn forward(mut self, server: &str, client: &mut TcpStream) -> io::Result<()> {
        self.remove_header("connection");
        let headers: Vec<_> =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!(
            "{} {} HTTP/1.1\r\n{}connection: close\r\n\r\n",
            self.method,
            self.target,
            headers.concat()
        );
        let mut server = TcpStream::connect(server)?;
        server.write_all(&[head.as_bytes(), &self.body].concat())?;
        io::copy(&mut server, client).map(drop)
    }
}

pub fn reply(client: &mut TcpStream, status: &str, body: &str) -> io::Result<()> {
    let reply =
        format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}", body.len());
    client.write_all(reply.as_bytes())
}

/// Listens where pods can reach it, until it is dropped.
pub struct Server {
    address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

impl Server {
    pub fn start(handle: impl Fn(Request, &mut TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((cluster::setting("HOST"), 0)).unwrap();
        let server = Self { address: listener.local_addr().unwrap(), stopped: Arc::default() };
        let (stopped, handle) = (server.stopped.clone(), Arc::new(handle));
        thread::spawn(move || {
            for mut client in listener.incoming().take_while(|_| !stopped.load(Ordering::SeqCst)).flatten() {
                let handle = handle.clone();
                // Clients are killed in the middle of requests, so an error here is no news.
                thread::spawn(move || handle(Request::read(&client)?, &mut client));
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}
