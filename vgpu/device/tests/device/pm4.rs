//! PM4 commands that use registers.

use wavehost_device::ReportKind;

use crate::client::{Client, FAMILIES, GTT, read, strict};
use crate::rings::{Packet, high, low};

/// Starts three workgroups of 32, each with two granules of LDS.
fn dispatch(client: &Client, descriptor: u64, user_data: &[u32]) -> Packet {
    let (code, count) = ((descriptor + read::<u64>(descriptor + 16)) >> 8, user_data.len() as u32);
    let commands: [&[u32]; 6] = [
        &[0xc003_7600, 0x207, 32, 1, 1],
        &[0xc002_7600, 0x20c, low(code), high(code)],
        &[0xc002_7600, 0x212, 0, count << 1 | 2 << 15],
        &[0xc000_7600 | count << 16, 0x240],
        user_data,
        &[0xc003_1500, 3, 1, 1, 1],
    ];
    Packet::pm4(client, &commands.concat())
}

#[test]
fn commands_start_a_kernel_from_registers() {
    let client = Client::new(strict("gfx1100"));
    let output = client.page(GTT);
    let kernel = client.kernel(|wave| {
        let (data, dispatch) = (wave.dispatch.user_data.as_ref().unwrap(), wave.dispatch);
        let output = u64::from(data[1]) << 32 | u64::from(data[0]);
        wave.store(output, dispatch.grid[0] + dispatch.lds_size)
    });
    client.aql_queue().submit(dispatch(&client, kernel, &[low(output), high(output)])).completes();
    assert_eq!(read::<u32>(output), 3 * 32 + 1024);
}

#[test]
fn a_kernel_may_have_every_user_register_and_no_more() {
    for gpu in FAMILIES {
        let client = Client::new(strict(gpu));
        let (output, most) = (client.page(GTT), if gpu == "gfx1250" { 32 } else { 16 });
        let kernel = client.kernel(move |wave| {
            wave.store(output, wave.dispatch.user_data.as_ref().unwrap().iter().sum())
        });
        let queue = client.aql_queue();
        queue.submit(dispatch(&client, kernel, &Vec::from_iter(1..=most))).completes();
        assert_eq!(read::<u32>(output), most * (most + 1) / 2, "{gpu}");
        queue.submit(dispatch(&client, kernel, &Vec::from_iter(0..=most)));
        client.is_reset(&format!("wants {} user registers", most + 1));
    }
}

/// Writes `engines` to one register, and waits until another has them.
fn write_and_wait(client: &Client, [written, polled]: [u32; 2], engines: u32) -> Packet {
    Packet::pm4(client, &[0xc005_3c00, 1 << 6 | 3, written, polled, engines, engines, 0x20])
}

#[test]
fn the_host_data_path_can_be_flushed() {
    for gpu in FAMILIES {
        let client = Client::new(strict(gpu));
        let queue = client.aql_queue();
        for engines in [1 << 2, u32::MAX] {
            queue
                .submit(write_and_wait(&client, [0xd20 + 0x106, 0xd20 + 0x107], engines))
                .completes();
        }
    }
}

#[test]
fn no_other_register_can_be_waited_on() {
    let client = Client::new(strict("gfx1100"));
    let queue = client.aql_queue();
    queue.submit(write_and_wait(&client, [0x106, 0x107], 1));
    assert_ne!(queue.exceptions(), 0);
    client.is_told(ReportKind::Fault, &["0x3c", "not modelled"]);
}
