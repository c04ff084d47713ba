//! A breach of the order ends the process, so each is made in a child.
#![cfg(debug_assertions)]

use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use wavehost_host::call_program;
use wavehost_host::sync::{Condvar, Mutex, ReentrantMutex, RwLock, parking};

mod upper {
    wavehost_host::ranks! { Top: Outer, Peer(several) }
}

mod lower {
    wavehost_host::ranks! { Runtime: Inner }
}

#[derive(Default)]
struct Locks {
    reentrant: ReentrantMutex<()>,
    outer: parking::Mutex<(), upper::Outer>,
    peers: [Mutex<(), upper::Peer>; 2],
    inner: RwLock<(), lower::Inner>,
    leaves: [Mutex<()>; 2],
}

/// What a child prints that runs `body`, if that aborts it.
fn complaint(body: impl FnOnce(&Locks)) -> Option<String> {
    let (mut reader, writer) = io::pipe().unwrap();
    let (mut text, mut status) = (String::new(), 0);
    // SAFETY: the child leaves by `_exit`, and `status` is a place for the result.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::dup2(writer.as_raw_fd(), libc::STDERR_FILENO);
            libc::_exit(catch_unwind(AssertUnwindSafe(|| body(&Locks::default()))).is_err().into());
        }
        drop(writer);
        reader.read_to_string(&mut text).unwrap();
        libc::waitpid(child, &mut status, 0);
    }
    assert!(status == 0 || libc::WTERMSIG(status) == libc::SIGABRT, "{text}");
    text.lines().next().map(str::to_owned)
}

fn is_refused(wanted: &str, held: &str, body: impl FnOnce(&Locks)) {
    let complaint = complaint(body).expect("a complaint");
    let names = [format!("{wanted} is wanted"), format!("{held} taken")];
    assert!(names.iter().all(|name| complaint.contains(name)), "{complaint}");
}

#[test]
fn locks_go_from_the_top_down() {
    let in_order = |it: &Locks| {
        let _reentrant = (it.reentrant.lock(), call_program(|| it.reentrant.lock()));
        let (mut outer, first, second) = (it.outer.lock(), it.peers[0].lock(), it.peers[1].lock());
        let rest = (it.inner.read(), it.leaves[0].lock(), it.leaves[1].try_lock().unwrap());
        drop((first, rest, second));
        parking::MutexGuard::unlocked(&mut outer, || drop(it.outer.lock()));
        parking::Condvar::new().wait_for(&mut outer, Duration::ZERO);
        drop(outer);
        drop(it.outer.lock());
    };
    assert_eq!(complaint(in_order), None);

    is_refused("Outer", "Peer", |it| drop((it.peers[0].lock(), it.outer.lock())));
    is_refused("Peer", "Inner", |it| drop((it.inner.write(), it.peers[0].lock())));
    is_refused("Inner", "Inner", |it| drop((it.inner.read(), it.inner.read())));
    is_refused("leaf", "leaf", |it| drop((it.leaves[0].try_lock(), it.leaves[1].lock())));
    is_refused("program", "Outer", |it| drop((it.outer.lock(), call_program(|| ()))));
    is_refused("Outer", "Peer", |it| {
        let [first, _second] = it.peers.each_ref().map(|peer| peer.lock());
        drop(first);
        drop(it.outer.lock());
    });
    is_refused("Peer", "leaf", |it| {
        let (peer, _leaf) = (it.peers[0].lock(), it.leaves[0].lock());
        drop(Condvar::new().wait_while(peer, Some(Instant::now()), |()| true));
    });
}
