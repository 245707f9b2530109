// CPython's row: how it is found, and what the functions of its standard library mean.
#include "runtimes/python/reader.h"
#include "runtimes/table.h"

namespace stacksnap {
namespace python {
namespace {

using enum Meaning;
using enum Role;

constexpr NameRule kRules[] = {
    {"*", "_PyEval_EvalFrameDefault", Evaluator},
    {"*", "PyThread_acquire_lock* _PyMutex_LockTimed", Lock},
    {"*", "gc_collect_main gc_collect_with_callback _PyGC_Collect _Py_RunGC PyGC_Collect",
     Collection},
    {"python python2* python3* libpython*", "*", None, Machinery},
    {"*", "Py_* PyEval_* PyObject_* PyRun_* PyThread_* PyVectorcall_* PyImport_* PyGC_* _Py*", None,
     Machinery},
    {"_greenlet.* _gevent_* corecext.*", "*", None, Machinery},
    {"_asyncio.cpython* _queue.cpython* _socket.cpython* _ssl.cpython* select.cpython* "
     "_multiprocessing.cpython*",
     "*", None, Library},
};

// Before 3.11 a name lacks its class.
constexpr NameRule kLibrary[] = {
    {"builtin", "gc.collect", Collection, Library},
    {"gevent/pywsgi.py", "*run_application", Request},
    {"gevent/hub.py", "sleep", Sleep},
    {"gevent/* logging/*", "*", None, Library},
    {"threading.py", "*_bootstrap *_bootstrap_inner run Thread.run", None, ThreadStart},
    {"threading.py", "*join *_shutdown *_wait_for_tstate_lock", End},
    {"threading.py asyncio/locks.py", "*Semaphore.acquire acquire", Permit},
    {"asyncio/locks.py", "Lock.acquire", Lock},
    {"threading.py asyncio/locks.py", "*wait *wait_for", Condition},
    {"queue.py asyncio/queues.py multiprocessing/queues.py", "*get", Condition},
    {"queue.py asyncio/queues.py multiprocessing/queues.py", "*put", Permit},
    {"queue.py asyncio/queues.py multiprocessing/queues.py", "*join", End},
    {"concurrent/futures/_base.py", "*result *result_iterator *exception wait as_completed",
     Future},
    {"multiprocessing/pool.py", "*get *map *apply *next", Future},
    {"concurrent/futures/thread.py", "run _WorkItem.run", Job},
    {"concurrent/futures/* multiprocessing/pool.py",
     "*_worker worker *_handle_* *_ExecutorManagerThread.run", Work},
    {"multiprocessing/queues.py", "*_feed", Condition},
    {"socketserver.py asyncio/base_events.py", "*serve_forever", None, ThreadStart},
    {"http/server.py", "*handle_one_request", Request},
    {"asyncio/events.py", "*_run", Callback},
    {"asyncio/runners.py asyncio/base_events.py",
     "*run *run_until_complete *run_forever *_run_once", None, ThreadStart},
    {"asyncio/tasks.py", "sleep", Sleep},
    {"asyncio/streams.py", "*drain", Write},
    {"threading.py queue.py selectors.py socket.py socketserver.py ssl.py subprocess.py runpy.py "
     "<frozen* asyncio/* concurrent/futures/* multiprocessing/* http/client.py http/server.py "
     "urllib/request.py wsgiref/*",
     "*", None, Library},
};

// Cython's "__pyx_pw_4shop_4Cart_3total" is shop.Cart.total. Each scope has its length in front,
// and a function that Python can call has a number.
std::string cython_name(std::string_view symbol) {
  if (!symbol.starts_with("__pyx_") ||
      !matches_any(symbol, "__pyx_pw_* __pyx_pf_* __pyx_f_* __pyx_gb_*"))
    return {};
  const bool is_numbered = symbol.starts_with("__pyx_pw_") || symbol.starts_with("__pyx_gb_");
  symbol.remove_prefix(symbol.find('_', 6) + 1);
  std::string name;
  while (true) {
    const size_t digits = std::min(symbol.find_first_not_of("0123456789"), symbol.size());
    const size_t end = digits + parse_number<uint16_t>(symbol.substr(0, digits)).value_or(0);
    const bool is_scope =
        end > digits && end + 1 < symbol.size() && symbol[end] == '_' &&
        (std::isdigit(symbol[end + 1]) != 0 ||
         (!is_numbered && (name.empty() || std::islower(symbol[digits]) == 0 ||
                           symbol[digits - 1] % 2 == 1 || symbol.find('_', digits) == end)));
    if (!is_scope) return name.empty() ? "" : name.append(symbol.substr(digits));
    name.append(symbol.substr(digits, end - digits)) += '.';
    symbol.remove_prefix(end + 1);
  }
}

}  // namespace
}  // namespace python

const Runtime kPython{.id = "python",
                      .title = "Python",
                      .labels_with_file = true,
                      .sources = "*.py <*>",
                      .rules = python::kRules,
                      .own = python::kLibrary,
                      .hidden =
                          "Python's frames are not shown, because its runtime was not found; a "
                          "program that links in 3.8 or 3.9 needs -rdynamic",
                      .demangle = python::cython_name,
                      .libraries = "python* libpython* _asyncio.*",
                      .is_interpreter = true,
                      .detect = python::detect,
                      .make_reader = python::make_reader,
                      .task_state = "waiting in asyncio"};

}  // namespace stacksnap
