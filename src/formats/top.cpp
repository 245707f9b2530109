// A table of functions, threads or processes: redrawn on a terminal, and otherwise written once.
#include <algorithm>

#include "formats/format.h"
#include "formats/report_changes.h"
#include "formats/top_screen.h"

namespace stacksnap {
namespace {

struct GroupView {
  char key;
  const char* name;
  Grouping grouping;
};

constexpr char kFunctionsKey = 'f';
constexpr GroupView kThreads{'t', "threads", Grouping::Thread};
constexpr GroupView kPools{'o', "pools", Grouping::Pool};
constexpr GroupView kProcesses{'p', "processes", Grouping::Process};

// The finest that --by names. States are columns already.
const GroupView* view_for(const std::vector<Root>& by) {
  const auto has = [&](Root root) { return std::ranges::count(by, root) > 0; };
  if (has(Root::Thread) || has(Root::ThreadId)) return &kThreads;
  if (has(Root::Pool)) return &kPools;
  if (has(Root::Process) || has(Root::ProcessId) || has(Root::Command)) return &kProcesses;
  return nullptr;
}

class TopWriter : public Writer {
 public:
  explicit TopWriter(const WriterSetup& setup) : setup_(setup), compares_(setup.compares) {
    if (!setup.sink.takes_escapes()) return;
    screen_.emplace(setup.sink, asked_ != nullptr ? asked_->key : kFunctionsKey,
                    setup.may_read_keys && setup.frequency > 0);
  }

  void add(const Sample& sample) override {
    compares_ = compares_ || sample.in_base;
    compares_ ? comparison_.add(sample) : ranking_.add(sample);
  }

  void flush(const RunInfo& run) override {
    comparison_.forget_stacks();
    ranking_.settle();
    if (screen_) screen_->show(views(run));
  }

  void finish(const RunInfo& run) override {
    if (run.has_pair) comparison_.add(ranking_.unsettled());
    compares_ = compares_ || run.has_pair;
    if (screen_) screen_->stop_reading_keys();
    flush(run);
    if (screen_) return;
    const Table table = compares_ ? changes(run)
                        : asked_ != nullptr && ranking_.has_threads()
                            ? plain_groups(ranking_, asked_->grouping, run)
                            : plain_functions(ranking_, run);
    for (const std::string& line : table.head) setup_.sink.write(line + '\n');
    for (const std::string& line : table.rows) setup_.sink.write(line + '\n');
  }

 private:
  Table changes(const RunInfo& run) const {
    return changes_table(comparison_.align(Detail::Functions), run);
  }

  std::vector<TopView> views(const RunInfo& run) {
    if (compares_) return {{kFunctionsKey, "functions", changes(run)}};
    std::vector<TopView> all = {{kFunctionsKey, "functions", live_functions(ranking_, run)}};
    for (const auto& [key, name, grouping] : {kThreads, kPools, kProcesses}) {
      if (!ranking_.has_threads() || (!screen_->reads_keys() && key != screen_->chosen())) continue;
      all.push_back({key, name, live_groups(ranking_, grouping, run)});
    }
    return all;
  }

  WriterSetup setup_;
  const GroupView* asked_ = view_for(setup_.by);
  bool compares_;
  Ranking ranking_{setup_.stacks, setup_.lines};
  Comparison comparison_{setup_.stacks, setup_.lines};
  std::optional<TopScreen> screen_;
};

}  // namespace

std::unique_ptr<Writer> make_top_writer(const WriterSetup& setup) {
  return std::make_unique<TopWriter>(setup);
}

}  // namespace stacksnap
