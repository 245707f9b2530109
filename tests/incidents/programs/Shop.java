import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.LinkedList;
import java.util.Timer;
import java.util.concurrent.*;
import java.util.concurrent.locks.ReentrantLock;

/** Shop MODE PORT [UPSTREAM]: a server with a known fault, or none. It says "ready". */
public class Shop {
  interface Step {
    void run() throws Exception;
  }

  static class Cache {}

  static final Cache cache = new Cache();
  static final ReentrantLock ledger = new ReentrantLock();
  static final Semaphore connections = new Semaphore(0);
  static final CyclicBarrier both = new CyclicBarrier(2);
  static final ExecutorService orders = Executors.newFixedThreadPool(2);
  static final LinkedList<long[]> kept = new LinkedList<>();
  static volatile Object garbage;
  static int upstream;

  static Runnable unchecked(Step step) {
    return () -> {
      try {
        step.run();
      } catch (Exception error) {
        throw new RuntimeException(error);
      }
    };
  }

  static Thread start(String name, Step step) {
    Thread thread = new Thread(unchecked(step), name);
    thread.start();
    return thread;
  }

  static void fetchPrice() throws Exception {
    try (Socket socket = new Socket("127.0.0.1", upstream)) {
      socket.getOutputStream().write("GET / HTTP/1.0\r\n\r\n".getBytes());
      socket.getInputStream().read();
    }
  }

  static void refreshCache() throws Exception {
    synchronized (cache) {
      both.await();
      fetchPrice();
    }
  }

  static void getItem() {
    synchronized (cache) {
      garbage = new byte[100];
    }
  }

  static void debit() throws Exception {
    synchronized (cache) {
      both.await();
      ledger.lock();
    }
  }

  static void credit() throws Exception {
    ledger.lock();
    both.await();
    getItem();
  }

  static void borrow() throws Exception {
    connections.acquire();
  }

  static void placeOrder() throws Exception {
    both.await();
    orders.submit(Shop::getItem).get();
  }

  static void litter() {
    while (true) {
      try {
        garbage = new byte[2000];
      } catch (OutOfMemoryError error) {
        garbage = null;
      }
    }
  }

  static void fillHeap() {
    // A concurrent collector needs more room to stay alive, and is as busy with it.
    boolean isConcurrent = java.lang.management.ManagementFactory.getGarbageCollectorMXBeans().stream()
        .anyMatch(collector -> collector.getName().endsWith("Cycles"));
    try {
      while (!isConcurrent || kept.size() < 600_000) kept.add(new long[4]);
    } catch (OutOfMemoryError error) {
      for (int i = kept.size() / 25; i > 0; --i) kept.removeLast();
    }
  }

  static class Shape {
    static {
      unchecked(both::await).run();
      new Circle();
    }
  }

  static class Circle {
    static {
      unchecked(both::await).run();
      new Shape();
    }
  }

  static class Slow {
    static {
      unchecked(() -> Thread.sleep(600_000)).run();
    }
  }

  static ExecutorService virtualThreads() throws Exception {
    return (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
  }

  static void serve(int port, ExecutorService threads, Step handle) throws Exception {
    HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", port), 128);
    server.setExecutor(threads);
    server.createContext("/", exchange -> {
      unchecked(handle).run();
      exchange.sendResponseHeaders(200, -1);
      exchange.close();
    });
    server.start();
  }

  public static void main(String[] args) throws Exception {
    upstream = args.length > 2 ? Integer.parseInt(args[2]) : 0;
    Step handle = Shop::getItem;
    ExecutorService threads = args[0].startsWith("virtual") ? virtualThreads() : Executors.newFixedThreadPool(8);
    switch (args[0]) {
      case "monitor" -> {
        start("refresher", Shop::refreshCache);
        both.await();
      }
      case "virtual deadlock" -> {
        threads.execute(unchecked(Shop::debit));
        threads.execute(unchecked(Shop::credit));
      }
      case "pinned" -> virtualThreads().execute(Slow::new);
      case "classes" -> {
        start("reader", Shape::new);
        start("maker", Circle::new);
      }
      case "hook" -> {
        Runtime.getRuntime().addShutdownHook(new Thread(Shop::getItem, "flusher"));
        synchronized (cache) {
          System.out.println("ready");
          System.exit(0);
        }
      }
      case "deadlock", "littered deadlock" -> {
        if (!args[0].equals("deadlock")) start("litter", Shop::litter);
        start("debit", Shop::debit);
        start("credit", Shop::credit);
      }
      case "pool", "virtual pool" -> handle = Shop::borrow;
      case "upstream" -> handle = Shop::fetchPrice;
      case "futures" -> {
        for (int i = 0; i < 2; ++i) orders.execute(unchecked(Shop::placeOrder));
      }
      case "garbage" -> {
        fillHeap();
        for (int i = 0; i < 3; ++i) start("http-" + i, Shop::litter);
      }
      default -> {
        new Timer("sweeper");
        Executors.newScheduledThreadPool(2).scheduleAtFixedRate(Shop::getItem, 0, 1, TimeUnit.SECONDS);
      }
    }
    if (!args[1].equals("0")) serve(Integer.parseInt(args[1]), threads, handle);
    System.out.println("ready");
    new CountDownLatch(1).await();
  }
}
