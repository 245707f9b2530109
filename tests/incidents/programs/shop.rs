// shop MODE: a program with a known fault, or none. It says "ready".
use std::sync::{mpsc, Arc, Barrier, Mutex};
use std::{env, thread, time::Duration};

struct Shop {
    accounts: Mutex<u64>,
    ledger: Mutex<u64>,
    both: Barrier,
}

#[inline(never)]
fn transfer(shop: &Shop) {
    let accounts = shop.accounts.lock().unwrap();
    shop.both.wait();
    *shop.ledger.lock().unwrap() += *accounts;
}

#[inline(never)]
fn refund(shop: &Shop) {
    let ledger = shop.ledger.lock().unwrap();
    shop.both.wait();
    *shop.accounts.lock().unwrap() -= *ledger;
}

#[inline(never)]
fn refresh_cache(shop: &Shop) {
    let mut ledger = shop.ledger.lock().unwrap();
    shop.both.wait();
    thread::sleep(Duration::from_secs(600));
    *ledger = 0;
}

#[inline(never)]
fn get_item(shop: &Shop) {
    *shop.ledger.lock().unwrap() += 1;
}

fn main() {
    let shop = Arc::new(Shop { accounts: Mutex::new(0), ledger: Mutex::new(0), both: Barrier::new(2) });
    let start = |work: fn(&Shop)| {
        let shop = shop.clone();
        thread::spawn(move || work(&shop));
    };
    // The usual pool: its threads take turns at one end of a channel.
    let (_sender, jobs) = mpsc::channel::<u64>();
    let jobs = Arc::new(Mutex::new(jobs));
    let pool: Vec<_> = (0..4)
        .map(|_| {
            let jobs = jobs.clone();
            thread::spawn(move || while jobs.lock().unwrap().recv().is_ok() {})
        })
        .collect();
    match env::args().nth(1).unwrap().as_str() {
        "deadlock" => {
            start(transfer);
            start(refund);
        }
        "held" => {
            start(refresh_cache);
            shop.both.wait();
            (0..4).for_each(|_| start(get_item));
        }
        _ => {}
    }
    println!("ready");
    pool.into_iter().for_each(|worker| worker.join().unwrap());
}
