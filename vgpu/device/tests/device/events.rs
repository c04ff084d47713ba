//! Events, and the ways to lose a wake-up.

use std::time::Duration;

use libc::{EINVAL, EIO, ENOSPC};
use wavehost_device::ReportKind;
use wavehost_kfd::Errno;
use wavehost_kfd::uapi::{self, queue_type};

use crate::client::{Client, GTT, read, settle, strict, write};
use crate::rings::{Packet, SAFE};

const BRIEF: Duration = Duration::from_millis(10);

fn set(client: &Client, event_id: u32) {
    client.must(uapi::SetEvent { event_id, pad: 0 });
}

#[test]
fn there_are_4095_signal_events_and_ids_are_reused() {
    let client = Client::new(strict("gfx1100"));
    assert!((1..4096).all(|id| client.event() == Ok(id)));
    assert_eq!(client.event(), Err(Errno(ENOSPC)));
    client.must(uapi::DestroyEvent { event_id: 77, pad: 0 });
    client.is_refused(client.wait(77, 0, BRIEF), EINVAL, "no event 77");
    assert_eq!(client.event(), Ok(77));
}

#[test]
fn only_an_age_saves_the_second_waiter() {
    let client = Client::new(strict("gfx1100"));
    let event = client.event().unwrap();
    assert_eq!(client.wait(event, 1, BRIEF), Ok(None));
    set(&client, event);
    assert!(client.wait(event, 0, BRIEF).unwrap().is_some());
    assert_eq!(client.wait(event, 0, BRIEF), Ok(None));
    assert_eq!(client.wait(event, 1, BRIEF).unwrap().unwrap().payload[0], 2);
    assert_eq!(client.wait(event, 2, BRIEF), Ok(None));
}

#[test]
fn a_wait_can_be_for_all_of_its_events() {
    let client = Client::new(strict("gfx1100"));
    let mut events = [(); 2].map(|()| uapi::EventData {
        event_id: client.event().unwrap(),
        payload: [1, 0, 0, 0],
        ..Default::default()
    });
    let mut wait = || {
        let args = uapi::WaitEvents {
            events_ptr: events.as_mut_ptr() as u64,
            num_events: 2,
            wait_for_all: 1,
            ..Default::default()
        };
        client.must(args).wait_result
    };
    set(&client, 1);
    assert_eq!(wait(), uapi::wait_result::TIMEOUT);
    set(&client, 2);
    assert_eq!(wait(), uapi::wait_result::COMPLETE);
}

#[test]
#[expect(clippy::disallowed_methods, reason = "the thread is a client's")]
fn destroying_an_event_fails_its_waiters() {
    let client = Client::new(strict("gfx1100"));
    let event_id = client.event().unwrap();
    let result = std::thread::scope(|scope| {
        let waiter = scope.spawn(|| client.wait(event_id, 1, Duration::from_secs(30)));
        settle();
        client.must(uapi::DestroyEvent { event_id, pad: 0 });
        waiter.join().unwrap()
    });
    if result != Err(Errno(EIO)) {
        // The thread was so slow that the event had already gone.
        client.is_refused(result, EINVAL, "no event");
    }
}

#[test]
fn completion_goes_through_the_mailbox() {
    let client = Client::new(strict("gfx1100"));
    let signal = client.aql_queue().submit(Packet::of_type(3, SAFE));
    client.wait_for(signal.event);
    assert_eq!(signal.value(), 0);
    assert_eq!(read::<u64>(client.event_page + 8 * u64::from(signal.event)), u64::MAX);
}

#[test]
fn a_mailbox_outside_the_event_page_is_caught() {
    let client = Client::new(strict("gfx1100"));
    let (queue, signal) = (client.aql_queue(), client.signal());
    write(signal.handle + 16, client.page(GTT));
    queue.ring(queue.append(Packet::of_type(3, SAFE).with_pair(14, signal.handle)));
    client.is_reset("would wake nobody");
}

#[test]
fn an_interrupt_without_a_mailbox_store_wakes_nobody() {
    let client = Client::new(strict("gfx1100"));
    let event = client.event().unwrap();
    client.queue(queue_type::SDMA).submit_sdma(&[6, event]);
    client.is_told(ReportKind::Warning, &["no fence has written its mailbox"]);
    assert_eq!(client.wait(event, 1, BRIEF), Ok(None));
}
