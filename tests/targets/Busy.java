// One thread computes in compiled and interpreted code, and one sleeps below both.
import java.util.TreeMap;
import java.util.concurrent.locks.LockSupport;

public class Busy {
  static volatile long sink;

  static long fib(int n) {
    return n < 2 ? n : fib(n - 1) + fib(n - 2);
  }

  static void work() {
    TreeMap<String, Long> map = new TreeMap<>();
    for (int i = 0; i < 200; i++) map.put("key" + i, fib(i % 16));
    sink += map.size();
  }

  static void nap(int depth) {
    if (depth > 0) nap(depth - 1);
    else LockSupport.parkNanos(50_000);
  }

  public static void main(String[] args) {
    new Thread(() -> { while (true) nap(5); }, "asleep").start();
    new Thread(() -> {
      for (int turn = 0; ; turn++) {
        work();
        if (turn == 500) System.out.println("ready");
      }
    }, "busy").start();
  }
}
