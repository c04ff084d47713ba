//! Missing coherence bits, fence scopes and instruction-cache invalidation.

use wavehost_device::ReportKind;
use wavehost_engine::Progress;
use wavehost_kfd::uapi::{self, AllocFlags, queue_type};

use crate::client::{
    CACHED_GTT, COHERENT_GTT, Client, GTT, PUBLIC_VRAM, VRAM, impatient, read, strict, write,
};
use crate::rings::{AGENT_SCOPES, BARRIER, Packet, SAFE, SYSTEM_ACQUIRE};
use crate::sdma::{copy, write_back};

const AGENT: u16 = BARRIER | AGENT_SCOPES;

#[test]
fn a_signal_must_bypass_its_familys_cache() {
    let coherent_vram = PUBLIC_VRAM | AllocFlags::COHERENT;
    for (gpu, flags, bypasses) in [
        ("gfx906", CACHED_GTT, false),
        ("gfx906", coherent_vram, true),
        ("gfx908", coherent_vram, false),
        ("gfx90a", COHERENT_GTT, true),
        ("gfx90a", coherent_vram, false),
        ("gfx942", CACHED_GTT, true),
        ("gfx942", coherent_vram, false),
        ("gfx950", COHERENT_GTT, false),
        ("gfx950", CACHED_GTT | AllocFlags::EXT_COHERENT, true),
        ("gfx1030", COHERENT_GTT, true),
        ("gfx1100", CACHED_GTT, false),
        ("gfx1201", COHERENT_GTT, false),
        ("gfx1201", GTT, true),
        ("gfx1250", COHERENT_GTT, false),
    ] {
        let client = Client::new(strict(gpu));
        let (queue, signal) = (client.aql_queue(), client.signal_in(flags));
        queue.ring(queue.append(Packet::of_type(3, SAFE).with_pair(14, signal.handle)));
        if bypasses {
            signal.completes()
        } else {
            client.is_reset("allocate it coherent and uncached")
        }
    }
}

#[test]
fn a_host_write_to_cached_memory_needs_a_system_scope_acquire() {
    // Coherent memory is still cached on gfx12, which matters for a kernel's arguments.
    for (gpu, flags, bits, is_stale) in [
        ("gfx1100", CACHED_GTT, AGENT, true),
        ("gfx1100", CACHED_GTT, BARRIER | SYSTEM_ACQUIRE, false),
        ("gfx1100", COHERENT_GTT, AGENT, false),
        ("gfx1201", COHERENT_GTT, AGENT, true),
    ] {
        let client = Client::new(strict(gpu));
        let (queue, input) = (client.aql_queue(), client.page(flags));
        let packet = Packet::dispatch(client.copying_kernel(input, client.page(GTT)), bits)
            .with_pair(10, input);
        queue.submit(packet).completes();
        queue.submit(packet).completes();
        write(input, 1u32);
        let signal = queue.submit(packet);
        if is_stale {
            client.is_reset(&format!("stale data at {input:#x}"))
        } else {
            signal.completes()
        }
    }
}

#[test]
fn a_kernel_that_was_killed_hides_no_stale_read() {
    let client = Client::new(strict("gfx1100"));
    let (doomed, queue, input) = (client.aql_queue(), client.aql_queue(), client.page(CACHED_GTT));
    doomed.submit(Packet::dispatch(client.kernel(|_| Ok(Progress::Polling)), SAFE)).stays_pending();
    client.must(uapi::DestroyQueue { queue_id: doomed.args.queue_id, pad: 0 });
    let packet = Packet::dispatch(client.copying_kernel(input, client.page(GTT)), AGENT);
    queue.submit(packet).completes();
    write(input, 1u32);
    queue.submit(packet);
    client.is_reset("stale data");
}

#[test]
fn kernels_see_each_others_writes_at_agent_scope() {
    let client = Client::new(strict("gfx1100"));
    let (queue, counter, result) = (client.aql_queue(), client.page(VRAM), client.page(GTT));
    let increment = client.kernel(move |wave| wave.store(counter, wave.load(counter)? + 1));
    for kernel in [client.copying_kernel(counter, result), increment].repeat(3) {
        queue.submit(Packet::dispatch(kernel, AGENT)).completes();
    }
    assert_eq!(read::<u32>(result), 2);
}

#[test]
fn results_for_the_host_need_a_system_scope_release() {
    let client = Client::new(impatient("gfx1100"));
    let output = client.page(CACHED_GTT);
    client.store_one(output, AGENT);
    client.is_told(ReportKind::Warning, &["no system-scope release", &format!("{output:#x}")]);
}

#[test]
fn sdma_does_not_see_what_is_only_in_the_cache() {
    for flushes in [true, false] {
        let client = Client::new(strict("gfx1100"));
        let (sdma, output, host) =
            (client.queue(queue_type::SDMA), client.page(VRAM), client.page(GTT));
        client.store_one(output, AGENT).completes();
        if flushes {
            sdma.submit_sdma(&write_back());
        }
        sdma.submit_sdma(&copy(output, host, 4));
        if flushes {
            crate::client::eventually(|| read::<u32>(host) == 1)
        } else {
            client.is_reset("still in the L2")
        }
    }
}

#[test]
fn new_code_at_an_old_address_needs_acquire_mem_in_its_familys_form() {
    let gfx9: &[u32] = &[0xc005_5800, 0x2884_0000, u32::MAX, 0xff, 0, 0, 0];
    let gfx10: &[u32] = &[0xc006_5800, 0, u32::MAX, 0xff, 0, 0, 0, 0x4381];
    let wrong_range: &[u32] = &[0xc006_5800, 0, 16, 0, 0x100, 0, 0, 0x4381];
    let data_only: &[u32] = &[0xc006_5800, 0, u32::MAX, 0xff, 0, 0, 0, 0x4380];
    let nothing: &[u32] = &[0xffff_1000];
    for (gpu, commands, is_enough) in [
        ("gfx942", gfx9, true),
        ("gfx1201", gfx10, true),
        ("gfx1100", nothing, false),
        ("gfx1100", wrong_range, false),
        ("gfx1100", data_only, false),
    ] {
        let client = Client::new(strict(gpu));
        let (queue, kernel, output) = (client.aql_queue(), client.empty_kernel(), client.page(GTT));
        queue.submit(Packet::dispatch(kernel, SAFE)).completes();
        client.replace_code(kernel, move |wave| wave.store(output, 1));
        queue.submit(Packet::pm4(&client, commands)).completes();
        let signal = queue.submit(Packet::dispatch(kernel, SAFE));
        if is_enough { signal.completes() } else { client.is_reset("the old code would run") }
    }
    let client = Client::new(strict("gfx1100"));
    client.aql_queue().submit(Packet::pm4(&client, gfx9));
    client.is_told(ReportKind::Fault, &["not gfx1100's form"]);
}
