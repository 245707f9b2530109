// Sleeps below two inlined calls. The tests find the lines by the comments on them.
mod shop {
    extern "C" {
        fn prctl(option: i32, ...) -> i32;
    }

    #[inline(never)]
    fn rest() {
        const PR_SET_PTRACER: i32 = 0x59616d61;
        unsafe { prctl(PR_SET_PTRACER, -1i64) };
        println!("ready");
        std::io::stdin().read_line(&mut String::new()).unwrap();
    }

    #[inline(always)]
    fn count_coins() {
        rest(); // in count_coins
        std::hint::black_box(1);
    }

    #[inline(always)]
    fn add_up() {
        count_coins(); // in add_up
        std::hint::black_box(2);
    }

    #[inline(never)]
    pub fn close() {
        add_up(); // in close
        std::hint::black_box(3);
    }
}

fn main() {
    shop::close(); // in main
    std::hint::black_box(4);
}
