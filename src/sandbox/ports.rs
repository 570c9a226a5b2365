//! Free ports for a sandbox's daemons.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;
use std::{fs, io};

/// Below the ports that the kernel lends to outgoing connections, and far from Slurm's own.
const RANGE: Range<u16> = 20_000..32_000;

/// How many nodes can each have a slurmd.
const MAX_NODE_PORTS: usize = 32;

pub(super) struct Ports {
    pub controller: u16,
    /// The port of the nodes that have none of their own.
    pub any_node: u16,
    /// Every sandbox holds the UDP twin of each of its TCP ports, so that no other takes a port
    /// while its daemon is down.
    claims: Vec<UdpSocket>,
    given_to_nodes: usize,
}

impl Ports {
    pub fn reserve() -> io::Result<Self> {
        let mut ports = Self { controller: 0, any_node: 0, claims: Vec::new(), given_to_nodes: 0 };
        ports.controller = ports.claim()?;
        ports.any_node = ports.claim()?;
        Ok(ports)
    }

    /// A port for each of `count` nodes, unless they are too many.
    pub fn for_nodes(&mut self, count: usize) -> io::Result<Option<Vec<u16>>> {
        if self.given_to_nodes + count > MAX_NODE_PORTS {
            return Ok(None);
        }
        self.given_to_nodes += count;
        (0..count).map(|_| self.claim().map(Some)).collect()
    }

    pub fn controller_listens(&self) -> bool {
        // Connecting and saying nothing would put an error in slurmctld's log, and binding could take its port.
        let entry = format!(":{:04X} 00000000:0000 0A", self.controller);
        fs::read_to_string("/proc/net/tcp").map_or(true, |sockets| sockets.contains(&entry))
    }

    fn claim(&mut self) -> io::Result<u16> {
        let start = RandomState::new().hash_one(0) as usize % RANGE.len();
        let mut refusal = io::ErrorKind::AddrInUse.into();
        for port in RANGE.cycle().skip(start).take(RANGE.len()) {
            let address = (Ipv4Addr::LOCALHOST, port);
            match UdpSocket::bind(address).and_then(|claim| TcpListener::bind(address).map(|_| claim)) {
                Ok(claim) => {
                    self.claims.push(claim);
                    return Ok(port);
                }
                Err(error) => refusal = error,
            }
        }
        Err(io::Error::other(format!("no port is free on 127.0.0.1: {refusal}")))
    }
}
