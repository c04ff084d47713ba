//! The scratch handshake, and each family's scratch registers.

use wavehost_device::{ReportKind, Strictness};

use crate::client::{Client, GTT, Signal, VRAM, eventually, read, strict, stricter, write};
use crate::rings::{Packet, Queue, SAFE, high, low};

/// What AMD's runtime wrote for 100 private bytes, and what that comes to.
#[derive(Clone, Copy)]
struct Geometry {
    gpu: &'static str,
    request: u64,
    waves: u32,
    granules: u32,
    bytes_per_wave: u32,
    slots: u32,
    word_1: u32,
    word_3: u32,
}

const GFX90A: Geometry = Geometry {
    gpu: "gfx90a",
    request: 1,
    waves: 3328,
    granules: 7,
    bytes_per_wave: 7168,
    slots: 3328,
    word_1: 1 << 31,
    word_3: 0x00ea_4fac,
};
const GFX942: Geometry = Geometry { gpu: "gfx942", waves: 1280, slots: 10_240, ..GFX90A };
const GFX1032: Geometry = Geometry {
    gpu: "gfx1032",
    request: 0x400,
    waves: 1024,
    granules: 4,
    bytes_per_wave: 4096,
    slots: 1024,
    word_3: 0x2181_4fac,
    ..GFX90A
};
const GFX1100: Geometry = Geometry {
    gpu: "gfx1100",
    request: 0x400,
    waves: 512,
    granules: 13,
    bytes_per_wave: 3328,
    slots: 3072,
    word_1: 1 << 30,
    word_3: 0x2081_4fac,
};

/// A dispatch that has stalled for scratch. Its kernel records the slots that it is given.
struct Stalled<'a> {
    client: &'a Client,
    queue: Queue<'a>,
    inactive: Signal,
    completion: Signal,
    kernel: u64,
    record: u64,
}

impl<'a> Stalled<'a> {
    fn new(client: &'a Client, request: u64) -> Self {
        let (queue, inactive, record) = (client.aql_queue(), client.signal(), client.page(GTT));
        inactive.set(0);
        write(queue.field(192), inactive.handle);
        let kernel = client.kernel(move |wave| {
            let scratch = wave.dispatch.scratch;
            wave.store(scratch.base + u64::from(scratch.slots * scratch.bytes_per_wave) - 4, 0)?;
            wave.store(record, scratch.slots)?;
            wave.store(record + 4, scratch.bytes_per_wave)
        });
        write(kernel + 52, 1u32);
        let completion = client.signal();
        queue.append(Packet::of_type(3, SAFE));
        queue.ring(
            queue.append(
                Packet::dispatch(kernel, SAFE).with(6, 100).with_pair(14, completion.handle),
            ),
        );
        client.wait_for(inactive.event);
        assert_eq!((inactive.value(), completion.value()), (request, 1));
        Self { client, queue, inactive, completion, kernel, record }
    }

    fn provide(&self, geometry: Geometry) {
        let size = geometry.slots * geometry.bytes_per_wave;
        let base = self.client.buffer(size.into(), VRAM).address;
        let xccs = self.client.property("1", "num_xcc").unwrap() as u32;
        write(self.queue.field(140), geometry.waves | geometry.granules << 12);
        write(
            self.queue.field(144),
            [low(base), high(base) | geometry.word_1, size / xccs, geometry.word_3],
        );
        write(self.queue.field(160), base);
        write(self.queue.field(176), geometry.bytes_per_wave / 64);
        self.inactive.set(0);
    }
}

#[test]
fn each_family_decodes_what_amds_runtime_writes() {
    for geometry in [GFX90A, GFX942, GFX1032, GFX1100] {
        let client = Client::new(strict(geometry.gpu));
        let stalled = Stalled::new(&client, geometry.request);
        assert_eq!(stalled.queue.read_pointer(), 1);
        stalled.provide(geometry);
        stalled.completion.completes();
        assert_eq!(read::<[u32; 2]>(stalled.record), [geometry.slots, geometry.bytes_per_wave]);
    }
}

#[test]
fn wrong_geometry_is_caught() {
    for (geometry, reason) in [
        (Geometry { slots: 512, ..GFX1100 }, "it counts the slots of one shader engine"),
        (Geometry { slots: 1280, ..GFX942 }, "10240 scratch slots"),
        (Geometry { word_1: 1 << 31, ..GFX1100 }, "the scratch descriptor is"),
        (Geometry { word_3: GFX1100.word_3, ..GFX1032 }, "the scratch descriptor is"),
        (Geometry { bytes_per_wave: 2 * 3328, ..GFX1100 }, "for each of 64 lanes"),
    ] {
        let client = Client::new(strict(geometry.gpu));
        Stalled::new(&client, geometry.request).provide(geometry);
        client.is_reset(reason);
    }
}

#[test]
fn too_little_is_asked_for_again() {
    let client = Client::new(strict("gfx1100"));
    let stalled = Stalled::new(&client, 0x400);
    stalled.provide(Geometry { granules: 4, ..GFX1100 });
    client.is_told(ReportKind::Warning, &["3200 bytes a wave", "slots of 1024"]);
    eventually(|| stalled.inactive.value() == 0x400);
    stalled.provide(GFX1100);
    stalled.completion.completes();
}

#[test]
fn scratch_for_one_dispatch_is_handed_back() {
    let client = Client::new(strict("gfx1100"));
    let stalled = Stalled::new(&client, 0x400);
    write(stalled.queue.field(180), 1u32 << 4);
    stalled.provide(GFX1100);
    eventually(|| stalled.inactive.value() == 512);
    assert_eq!(stalled.completion.value(), 0);
    let next = stalled.queue.submit(Packet::of_type(3, SAFE));
    stalled.inactive.set(0);
    next.stays_pending();
    write(stalled.queue.field(180), 0u32);
    next.completes();
}

#[test]
fn scratch_that_the_runtime_takes_back_is_asked_for_again() {
    let (capabilities, last_allowed, last_used) = (40, 184, 256);
    let client = Client::new(strict("gfx942"));
    let stalled = Stalled::new(&client, 1);
    let queue = &stalled.queue;
    write(queue.field(capabilities), 2u32);
    write(queue.field(last_allowed), 1u64);
    stalled.provide(GFX942);
    stalled.completion.completes();
    assert_eq!(read::<u32>(queue.field(capabilities)), 3);
    assert_eq!(read::<[[u64; 2]; 8]>(queue.field(last_used)), [[1, 0]; 8]);

    let next = queue.submit(Packet::dispatch(stalled.kernel, SAFE).with(6, 100));
    eventually(|| stalled.inactive.value() == 1);
    next.stays_pending();
    write(queue.field(last_allowed), u64::MAX);
    stalled.inactive.set(0);
    next.completes();
}

#[test]
fn a_lagging_read_index_is_not_at_the_stalled_packet() {
    let client = Client::new(stricter("gfx1100", Strictness::LAG));
    let stalled = Stalled::new(&client, 0x400);
    stalled.completion.stays_pending();
    assert_eq!(stalled.queue.read_pointer(), 0);
    stalled.provide(GFX1100);
    eventually(|| stalled.queue.read_pointer() == 2);
}
