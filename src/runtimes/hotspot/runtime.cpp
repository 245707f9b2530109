// HotSpot's row: how it is found, and what the functions of the JVM and the JDK mean.
#include "runtimes/hotspot/jvm.h"
#include "runtimes/table.h"
#include "symbols/exports.h"

namespace stacksnap {
namespace hotspot {
namespace {

using enum Meaning;
using enum Role;

constexpr NameRule kRules[] = {
    {"*", "JavaCalls::*", Evaluator},
    {"libjvm.so",
     "VM_G1* VM_Gen* VM_Parallel* VM_Serial* VM_Z* VM_X* VM_Shenandoah* VM_CollectFor* "
     "*::alloc_page_stall ShenandoahControl*::handle_alloc_failure ShenandoahPacer::pace_for_alloc",
     Collection},
    {"libjvm.so",
     "SafepointSynchronize::* SafepointMechanism::process* VMThread::execute "
     "VMThread::wait_until_executed VMThread::inner_execute VM_Operation::evaluate Mutex::lock* "
     "Monitor::lock*",
     Safepoint},
    {"libjvm.so",
     "InstanceKlass::initialize_impl InstanceKlass::link_class_impl ObjectMonitor::enter*", Lock},
    {"libjvm.so", "thread_native_entry Thread::call_run", None, ThreadStart},
    {"libjli.so", "*", Service, Machinery},
    {"libjvm.so", "*", None, Machinery},
    {"*", "call_stub", None, Machinery},
    {"libjava.so libnio.so libnet.so", "*", None, Library},
};

constexpr NameRule kLibrary[] = {
    {"*", "java.lang.Thread.run java.lang.Thread.runWith *$$Lambda*", None, ThreadStart},
    {"*",
     "java.lang.VirtualThread.run java.lang.VirtualThread$* jdk.internal.vm.Continuation.enter*",
     None, ThreadStart},
    {"*", "java.lang.VirtualThread.parkOnCarrierThread", Pinned},
    {"*", "monitorenter", Lock, Library},
    {"*", "java.lang.ref.* jdk.internal.ref.*", Service},
    {"*", "java.lang.Thread.sleep* java.util.concurrent.TimeUnit.sleep", Sleep},
    {"*",
     "java.lang.Thread.join java.util.concurrent.CountDownLatch.await *Executor.awaitTermination",
     End},
    {"*", "java.util.concurrent.locks.*Lock.lock* java.util.concurrent.locks.*Lock.*Lock*", Lock},
    {"*",
     "java.util.concurrent.Semaphore.* java.util.concurrent.*Queue.put "
     "java.util.concurrent.*Queue.offer",
     Permit},
    {"*", "java.util.concurrent.*Queue.take java.util.concurrent.*Queue.poll", Condition},
    {"*",
     "java.util.concurrent.FutureTask.get java.util.concurrent.CompletableFuture.get "
     "java.util.concurrent.CompletableFuture.join java.util.concurrent.ForkJoinTask.get "
     "java.util.concurrent.ForkJoinTask.join java.net.http.HttpClient.send",
     Future},
    {"*",
     "java.util.concurrent.ThreadPoolExecutor.getTask java.util.concurrent.ForkJoinPool.awaitWork",
     Work},
    {"*",
     "java.util.concurrent.ThreadPoolExecutor.runWorker java.util.concurrent.ForkJoinTask.doExec",
     Job},
    {"*", "com.sun.net.httpserver.Filter$Chain.doFilter *.servlet.http.HttpServlet.service",
     Request},
    {"*", "java.* javax.* jdk.* sun.* com.sun.net.*", None, Library},
};

std::string_view collector_of(std::string_view function) {
  constexpr std::pair<std::string_view, std::string_view> kCollectors[] = {
      {"VM_G1*", "G1"},
      {"VM_Gen* VM_Serial*", "the serial collector"},
      {"VM_Parallel*", "the parallel collector"},
      {"VM_Z* VM_X* *PageAllocator::alloc_page_stall", "ZGC"},
      {"VM_Shenandoah* Shenandoah*", "Shenandoah"}};
  for (const auto& [patterns, name] : kCollectors) {
    if (matches_any(function, patterns)) return name;
  }
  return {};
}

std::any detect(const ElfImage& /*image*/, const Exports& exports) {
  ExportAddresses addresses{};
  for (size_t i = 0; i < addresses.size(); ++i) {
    addresses[i] = exports.find(kExports[i]).value_or(0);
    if (addresses[i] == 0) return {};
  }
  return addresses;
}

}  // namespace
}  // namespace hotspot

const Runtime kHotspot{.id = "java",
                       .title = "Java",
                       .rules = hotspot::kRules,
                       .own = hotspot::kLibrary,
                       .collector = hotspot::collector_of,
                       .libraries = "libjvm.so*",
                       .detect = hotspot::detect,
                       .make_reader = hotspot::make_reader,
                       .task_noun = "virtual thread"};

}  // namespace stacksnap
